"""A tree whose index is up to date. Most queries find it so, and need neither the parser nor an event loop."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from kfc_schemas.errors import InfrastructureError
from kfc_trace.folders import is_as_surveyed
from kfc_trace.graph import Graph
from kfc_trace.store import Store, index_file
from kfc_trace.view import View


@dataclass
class Indexed:
    view: View
    files: int
    parsed: int
    """How many had a content that was new to the index."""
    skipped: dict[str, str]
    """With the reasons."""

    @property
    def graph(self) -> Graph:
        return Graph(self.view)


def if_unchanged(folder: Path, cache: Path) -> Indexed | None:
    """An index that is missing or damaged is left to the indexer."""
    with contextlib.suppress(sqlite3.DatabaseError), contextlib.ExitStack() as closing:
        if (file := index_file(cache)).exists():
            store = closing.enter_context(contextlib.closing(Store(file)))
            if is_as_surveyed(folder, store.survey(os.fsencode(folder))):
                listing = store.listing(os.fsencode(folder))
                closing.pop_all()
                return Indexed(View(store, folder, listing), len(listing), 0, {})
    return None


@contextlib.contextmanager
def naming_damage(cache: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
        raise unusable(index_file(cache), error) from None


def unusable(file: Path, error: Exception) -> InfrastructureError:
    return InfrastructureError(f"cannot use the index {file}: {error}. Deleting its folder loses only time.")
