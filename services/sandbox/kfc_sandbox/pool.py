"""The workspaces that this replica has at hand. They are a cache: a tree and a diff rebuild any of them."""

import itertools
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from kfc_bus.service import Blobs, Work, blob_of
from kfc_runtime.disk import is_short_of
from kfc_runtime.limits import RESERVE_BYTES
from kfc_schemas.sizes import MIB
from kfc_schemas.values import Blob
from kfc_workspace.threads import scratch_in
from kfc_workspace.trees import Tree
from kfc_workspace.workspace import DiffTooLarge, Workspace

MAX_IDLE = 32

_NO_DIFF = blob_of(b"")


@dataclass
class Lease:
    workspace: Workspace
    diff: Blob
    state: Path
    """Where a private server keeps the log, and with it every diff."""

    async def record(self, blobs: Blobs) -> Blob | None:
        """Stores the whole diff and returns it, if it has changed."""
        diff = await self.workspace.diff()
        if blob_of(diff) == self.diff:
            return None
        if len(diff) > MIB and is_short_of(self.state, min(RESERVE_BYTES, 8 * len(diff)) + len(diff)):
            raise DiffTooLarge("the disk has too little room to record it")
        self.diff = await blobs.put(diff)
        return self.diff


class Pool:
    def __init__(self, folder: Path, state: Path) -> None:
        self._state = state
        self._parent = folder
        self._folder: Path | None = None
        self._cleanup = AsyncExitStack()
        self._numbers = itertools.count()
        self._idle: dict[tuple[str, int], Lease] = {}

    @asynccontextmanager
    async def lease(self, work: Work, attempt: int, tree: Tree, diff: Blob | None) -> AsyncIterator[Lease]:
        """A block that does not end well leaves files in an unknown state, so its workspace is thrown away."""
        key = work.job.id, attempt
        lease = self._idle.pop(key, None)
        if lease and lease.diff != (diff or _NO_DIFF):
            await lease.workspace.remove()
            lease = None
        lease = lease or Lease(Workspace(tree, await self._new_folder()), _NO_DIFF, self._state)
        try:
            if diff and lease.diff != diff:
                await lease.workspace.apply(await work.blobs.get(diff))
                lease.diff = diff
            yield lease
        except BaseException:
            await lease.workspace.remove()
            raise
        rival = self._idle.pop(key, None)
        self._idle[key] = lease
        if rival:
            await rival.workspace.remove()
        while len(self._idle) > MAX_IDLE:
            await self._idle.pop(next(iter(self._idle))).workspace.remove()

    async def close(self) -> None:
        self._idle.clear()
        self._folder = None
        await self._cleanup.aclose()

    async def _new_folder(self) -> Path:
        if self._folder is None:
            self._folder = await self._cleanup.enter_async_context(scratch_in(self._parent))
        return self._folder / str(next(self._numbers))
