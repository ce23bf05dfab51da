"""One tree's part of the index."""

import copy
import os
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from kfc_trace.store import Listing, Store
from kfc_trace.units import Key, Unit

Edits = Mapping[str, tuple[int, bytes] | None]
"""The unit and content of each changed file, or None for one that is deleted."""

_CACHED_UNITS = 1000


class View:
    def __init__(self, store: Store, root: Path, listing: Listing) -> None:
        self.store = store
        self._root = root
        self._paths: dict[int, bytes] = {}
        # Few files have the content of another, so most units need no list.
        self._copies: dict[int, list[bytes]] = {}
        for path, (_, number) in listing.items():
            if self._paths.setdefault(number, path) is not path:
                self._copies.setdefault(number, []).append(path)
        self._edits: Edits = {}
        self._load = lru_cache(_CACHED_UNITS)(store.unit)
        self._stored = lru_cache(_CACHED_UNITS)(lambda path: store.unit(listing[os.fsencode(path)][1]))

    def edited(self, edits: Edits) -> "View":
        view = copy.copy(self)
        view._edits = edits
        return view

    def files_with(self, key: Key, name: str) -> list[str]:
        """Sorted. It may hold a file too many."""
        numbers = self.store.units_with(key + name)
        paths = [path for path in map(os.fsdecode, self._paths_of(numbers)) if path not in self._edits]
        return sorted(paths + [path for path, edit in self._edits.items() if edit and edit[0] in numbers])

    def unit(self, path: str) -> Unit:
        return self._load(edit[0]) if (edit := self._edits.get(path)) else self._stored(path)

    def read(self, path: str) -> bytes:
        """Empty if the file has gone since it was indexed."""
        if edit := self._edits.get(path):
            return edit[1]
        try:
            return (self._root / path).read_bytes()
        except OSError:
            return b""

    def _paths_of(self, numbers: list[int]) -> Iterator[bytes]:
        for number in numbers:
            if number in self._paths:
                yield self._paths[number]
                yield from self._copies.get(number, ())
