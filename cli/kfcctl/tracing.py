"""What the `trace` commands share, and what `callers` and `callees` do."""

import contextlib
import gc
from collections.abc import Iterator
from pathlib import Path

from kfc_runtime.home import Home
from kfc_trace import queries
from kfc_trace.folders import existing_folder
from kfc_trace.indexed import Indexed, if_unchanged, naming_damage
from kfcctl.render.terminal import note
from kfcctl.render.trace import Form, note_omissions, print_neighbours


def neighbours(
    direction: queries.Direction, symbol: str, tree: Path, form: Form, depth: int = 1, *, direct: bool = False
) -> None:
    with indexed(tree) as index:
        found = queries.neighbourhood(index.graph, direction, symbol, depth, possible=not direct)
    print_neighbours(found, symbol, depth, form)


@contextlib.contextmanager
def indexed(tree: Path) -> Iterator[Indexed]:
    # The command is short and makes no cycles, but a great many tuples.
    gc.disable()
    cache, folder = Home.from_settings().cache, existing_folder(tree)
    with naming_damage(cache):
        if (index := if_unchanged(folder, cache)) is None:
            import asyncio

            from kfc_trace.indexing import index_folder

            index = asyncio.run(index_folder(folder, cache, note))
        with contextlib.closing(index.view.store):
            note_omissions(index, tree)
            yield index
