"""Unfinished jobs' snapshots, kept in the state folder too, since the cache may go and the user's tree may change.

Where both are on one file system, a reserve is made of hard links, which take no room and little time.
"""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator
from pathlib import Path

from kfc.progress import note
from kfc.upkeep.policy import DAY
from kfc_bus.service import Log
from kfc_runtime.cache import in_use
from kfc_runtime.home import Home
from kfc_runtime.locks import locked
from kfc_runtime.process import run
from kfc_schemas.address import SUBMISSION, end_of, start_of
from kfc_schemas.errors import BadInput
from kfc_schemas.events import CrashSubmitted, JobFinished
from kfc_schemas.values import Source
from kfc_text.showing import one_line
from kfc_workspace import remotes
from kfc_workspace.files import remove_tree
from kfc_workspace.threads import in_thread, scratch_in, to_the_end
from kfc_workspace.trees import TreeStore

_HEAD_START_SECONDS = 0.5
_UNUSED_DAYS = 30
"""After this long, a job of another log loses its reserve, and so does one whose files git has."""


@contextlib.asynccontextmanager
async def keeping(home: Home, job: str, source: Source) -> AsyncIterator[None]:
    """The job need not wait for a large tree's reserve, but the block does not end without it."""
    await recover(home, source)
    task = asyncio.create_task(keep(home, job, source))
    try:
        await asyncio.wait([task], timeout=_HEAD_START_SECONDS)
        yield
    finally:
        await to_the_end(task)


async def keep(home: Home, job: str, source: Source) -> None:
    if source.parcel or remotes.is_url(source.origin):
        return
    if not (tree := await TreeStore(home.cache).sound(source.tree_id)):
        return
    root = _root(home)
    try:
        async with locked(root / "lock"):
            (root / f"{tree.id}.{job}.job").touch()
        if not (root / tree.id).is_dir():
            async with in_use(home.cache), scratch_in(root / "scratch") as scratch:
                await _copy(tree.path.parent, scratch / "draft")
                (scratch / "draft").rename(root / tree.id)
    except OSError as error:
        # Another job on the same tree may have been quicker.
        if not (root / tree.id).is_dir():
            note(f"Until job {job} has finished, its snapshot is only in the cache: {one_line(str(error))}")


async def recover(home: Home, source: Source) -> None:
    """Put the job's snapshot back into the cache, if it is gone from there or damaged."""
    store, reserve = TreeStore(home.cache), _root(home) / source.tree_id / "files"
    if not (source.tree_id.isalnum() and reserve.is_dir()) or await store.sound(source.tree_id):
        return
    with contextlib.suppress(BadInput):
        if await store.take_back(reserve) == source.tree_id:
            return
    # It is damaged too, and must make way for a new one.
    await in_thread(lambda: remove_tree(reserve.parent))


async def release_finished(home: Home, log: Log) -> None:
    root = _root(home)
    spent = [claim for claim in root.glob("*.job") if await _is_spent(claim, log)]
    if not spent:
        return
    for claim in spent:
        # Removing a link moves a file's ctime, which the cache takes to mean that the file was checked since the boot.
        await TreeStore(home.cache).sound(claim.name.partition(".")[0])
    async with scratch_in(root / "scratch") as scratch, locked(root / "lock"):
        for claim in spent:
            claim.unlink(missing_ok=True)
            tree = root / claim.name.partition(".")[0]
            if tree.is_dir() and not any(root.glob(f"{tree.name}.*.job")):
                tree.rename(scratch / tree.name)


def _root(home: Home) -> Path:
    return home.state / "snapshots"


async def _copy(folder: Path, to: Path) -> None:
    if not (await run(["cp", "--archive", "--link", "--", folder, to])).ok:
        await in_thread(lambda: remove_tree(to))
        if not (copied := await run(["cp", "--archive", "--reflink=auto", "--", folder, to])).ok:
            raise OSError(copied.text)


async def _is_spent(claim: Path, log: Log) -> bool:
    """Reads single events, as a fold of every unfinished job would slow each command's end."""
    job = claim.name.split(".")[1]
    for epoch in itertools.count():
        if (end := await log.at(job, end_of(epoch))) and isinstance(end.event, JobFinished):
            return True
        if not await log.at(job, start_of(epoch + 1)):
            break
    with contextlib.suppress(FileNotFoundError):
        if claim.stat().st_mtime < time.time() - _UNUSED_DAYS * DAY:
            first = await log.at(job, SUBMISSION)
            return not (first and isinstance(first.event, CrashSubmitted)) or first.event.source.from_commit
    return False
