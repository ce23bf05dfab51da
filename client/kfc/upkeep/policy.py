"""What to remove, given sizes and times."""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from kfc_runtime.limits import Size
from kfc_runtime.settings import Settings
from kfc_schemas.sizes import GIB

DAY = 86_400


class Caps(Settings):
    max_cache: Size = 100 * GIB
    max_dumps: Size = 20 * GIB


@dataclass(frozen=True)
class Entry:
    """Something that could be removed."""

    kind: str
    name: str
    size: int
    used_at: float


T = TypeVar("T", bound=Entry)


def total(entries: Iterable[Entry]) -> int:
    return sum(entry.size for entry in entries)


@dataclass(frozen=True)
class Policy:
    max_bytes: int
    unused_days: float | None = None
    dry_run: bool = False

    def choose(self, items: Sequence[T], busy: Collection[T]) -> list[T]:
        """`items` come least recently used first."""
        excess = total(items) - self.max_bytes
        stale = -1 if self.unused_days is None else time.time() - self.unused_days * DAY
        chosen = []
        for item in items:
            if item not in busy and (excess > 0 or item.used_at <= stale):
                chosen.append(item)
                excess -= item.size
        return chosen


@dataclass(frozen=True)
class Outcome:
    removed: Sequence[Entry]
    kept_bytes: int
    needed_bytes: int
    """The part of what is kept that unfinished jobs need."""
