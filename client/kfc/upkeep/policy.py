"""What to remove, given sizes and times."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from kfc_runtime.limits import Size
from kfc_runtime.settings import Settings
from kfc_schemas.sizes import GIB

DAY = 86_400


class Caps(Settings):
    max_cache: Size = 100 * GIB
    max_dumps: Size = 20 * GIB


class Removable(Protocol):
    @property
    def size(self) -> int: ...

    @property
    def used_at(self) -> float: ...


T = TypeVar("T", bound=Removable)


@dataclass(frozen=True)
class Policy:
    max_bytes: int
    unused_days: float | None = None
    dry_run: bool = False

    def choose(self, items: Sequence[T], busy: Collection[T]) -> list[T]:
        """`items` come least recently used first."""
        excess = sum(item.size for item in items) - self.max_bytes
        stale = -1 if self.unused_days is None else time.time() - self.unused_days * DAY
        chosen = []
        for item in items:
            if item not in busy and (excess > 0 or item.used_at <= stale):
                chosen.append(item)
                excess -= item.size
        return chosen


@dataclass(frozen=True)
class Entry:
    kind: str
    name: str
    size: int


@dataclass(frozen=True)
class Outcome:
    removed: list[Entry]
    kept_bytes: int
    needed_bytes: int
    """The part of what is kept that unfinished jobs need."""
