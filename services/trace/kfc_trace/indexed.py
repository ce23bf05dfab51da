"""A tree whose index is up to date. Most queries find it so, and need neither the parser nor an event loop."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from kfc_schemas.errors import InfrastructureError
from kfc_trace.folders import Sources
from kfc_trace.graph import Graph
from kfc_trace.store import Listing, Store, index_file
from kfc_trace.view import View


@dataclass
class Indexed:
    view: View
    files: int
    parsed: int
    """How many had a content that was new to the index."""
    skipped: dict[str, str]
    """With the reasons."""

    @classmethod
    def of(cls, store: Store, root: Path, listing: Listing, sources: Sources, parsed: int = 0) -> "Indexed":
        skipped = {os.fsdecode(path): reason for path, reason in sorted(sources.skipped.items())}
        return cls(View(store, root, listing), len(listing), parsed, skipped)

    @property
    def graph(self) -> Graph:
        return Graph(self.view)


def if_unchanged(folder: Path, sources: Sources, cache: Path) -> Indexed | None:
    """An index that is missing or damaged is left to the indexer."""
    with contextlib.suppress(sqlite3.DatabaseError), contextlib.ExitStack() as closing:
        if (file := index_file(cache)).exists():
            store = closing.enter_context(contextlib.closing(Store(file)))
            known, marks = store.listing(os.fsencode(folder)), sources.marks
            if all(marks.values()) and marks == {path: mark for path, (mark, _) in known.items()}:
                closing.pop_all()
                return Indexed.of(store, folder, known, sources)
    return None


@contextlib.contextmanager
def naming_damage(cache: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
        raise unusable(index_file(cache), error) from None


def unusable(file: Path, error: Exception) -> InfrastructureError:
    return InfrastructureError(f"cannot use the index {file}: {error}. Deleting its folder loses only time.")
