"""The graphs of jobs' workspaces: a snapshot's index, with an attempt's diff laid over it."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from kfc_bus.service import Work
from kfc_runtime import telemetry
from kfc_runtime.tasks import ended
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.values import Blob, Source
from kfc_trace.extraction import Content
from kfc_trace.folders import SUFFIXES, Sources
from kfc_trace.graph import Graph
from kfc_trace.indexed import naming_damage
from kfc_trace.indexing import Progress, index_tree
from kfc_trace.view import View
from kfc_trace.worker import add_contents
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.files import Mode
from kfc_workspace.layers import Layers
from kfc_workspace.patching import apply_patch
from kfc_workspace.scan import Change, Scan
from kfc_workspace.threads import in_thread, scratch_in
from kfc_workspace.trees import Tree, TreeStore

# A kernel's view takes some 40 MB.
_KEPT_TREES = 3
_KEPT_DIFFS = 4


@dataclass
class _Snapshot:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    view: View | None = None
    preparing: asyncio.Task[None] | None = None
    graphs: dict[Blob | None, Graph] = field(default_factory=dict)


class Graphs:
    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._trees = TreeStore(cache)
        self._snapshots: dict[str | Source, _Snapshot] = {}
        self._preparing: set[asyncio.Task[None]] = set()

    def prepare(self, work: Work) -> None:
        """Starts to index the job's tree, at a low priority."""
        snapshot = self._snapshot(work.job.spec.source)
        if not (snapshot.view or snapshot.lock.locked() or snapshot.preparing):
            snapshot.preparing = asyncio.create_task(self._prepare(snapshot, work))
            self._preparing.add(snapshot.preparing)
            snapshot.preparing.add_done_callback(self._preparing.discard)

    async def close(self) -> None:
        await ended(*self._preparing)

    @asynccontextmanager
    async def of(self, work: Work, diff: Blob | None) -> AsyncIterator[Graph]:
        """A snapshot serves one call at a time, since its graphs share a connection."""
        diff = diff if diff and diff.size else None
        snapshot = self._snapshot(work.job.spec.source)
        async with snapshot.lock:
            if snapshot.preparing:
                # A process cannot get its priority back, so new ones go on from what those have stored.
                await ended(snapshot.preparing)
            with naming_damage(self._cache):
                graph = snapshot.graphs.pop(diff, None)
                if graph is None:
                    tree = await self._trees.open(work.job.spec.source, work.blobs)
                    snapshot.view = snapshot.view or await self._index(tree, work, work.progress)
                    changes = await self._changes(tree, await work.blobs.get(diff)) if diff else []
                    graph = Graph(await in_thread(partial(_edited, snapshot.view, changes)))
                snapshot.graphs[diff] = graph
                if len(snapshot.graphs) > _KEPT_DIFFS:
                    del snapshot.graphs[next(iter(snapshot.graphs))]
                yield graph

    def _snapshot(self, source: Source) -> _Snapshot:
        key = source.tree_id or source
        snapshot = self._snapshots[key] = self._snapshots.pop(key, _Snapshot())
        if len(self._snapshots) > _KEPT_TREES and (old := self._snapshots.pop(next(iter(self._snapshots)))).preparing:
            old.preparing.cancel()
        return snapshot

    async def _prepare(self, snapshot: _Snapshot, work: Work) -> None:
        try:
            tree = await self._trees.open(work.job.spec.source, work.blobs)
            snapshot.view = await self._index(tree, work, lambda line: None, gives_way=True)
        except Exception as error:
            # The first call tries again, and has somebody to tell.
            telemetry.log.info("the tree was not indexed in advance", reason=str(error))

    async def _index(self, tree: Tree, work: Work, progress: Progress, *, gives_way: bool = False) -> View:
        name, sources = b"snapshot of " + os.fsencode(work.job.spec.source.origin), partial(_sources, tree)
        return (await index_tree(name, tree.path, sources, self._cache, progress, gives_way=gives_way)).view

    async def _changes(self, tree: Tree, diff: bytes) -> list[Change]:
        async with scratch_in(self._cache / "trace" / "scratch") as scratch:
            layers = Layers(tree.path, scratch / "upper")
            layers.upper.mkdir()
            try:
                created = await apply_patch(layers, diff, scratch / "patching")
            except PatchDoesNotApply as refusal:
                raise InfrastructureError(f"the attempt's diff does not apply: {refusal}", retryable=False) from None
            return await in_thread(Scan(layers, created).changes)


def _sources(tree: Tree) -> Sources:
    """No link is followed: it could lead to any file of the host."""
    root = os.fsencode(tree.path) + b"/"
    named = ((path, key) for path, key in tree.manifest().items() if path.endswith(SUFFIXES))
    return Sources({path: key for path, key in named if not os.path.islink(root + path)})


def _edited(view: View, changes: list[Change]) -> View:
    files = {change.path: change.new for change in changes if os.fsencode(change.path).endswith(SUFFIXES)}
    present = [(path, file.data) for path, file in files.items() if file and file.mode is not Mode.SYMLINK]
    edits: dict[str, tuple[int, bytes] | None] = dict.fromkeys(files)
    for outcome in add_contents(view.store, (Content.of(path, data) for path, data in present)):
        edits.update((present[place][0], (unit, present[place][1])) for place, unit in outcome.units.items())
    return view.edited(edits)
