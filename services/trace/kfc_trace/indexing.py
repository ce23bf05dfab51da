"""Bringing the index up to date with a tree."""

import asyncio
import hashlib
import os
import sqlite3
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec

from kfc_runtime.locks import locked
from kfc_runtime.process import require_program, spawned
from kfc_runtime.tasks import together
from kfc_schemas.errors import InfrastructureError
from kfc_text.showing import one_line, readable
from kfc_trace.folders import Sources, existing_folder, list_sources
from kfc_trace.indexed import Indexed, unusable
from kfc_trace.store import Store, index_file
from kfc_trace.view import View
from kfc_trace.worker import Outcome, Task, add_contents, read_files
from kfc_workspace.threads import in_thread

Progress = Callable[[str], None]

# Fewer files than this are not worth starting Python again.
_FILES_PER_WORKER = 200
# Each takes up to 150 MB.
_MAX_WORKERS = 12
_PROGRESS_SECONDS = 2


async def open_store(cache: Path) -> Store:
    """A file that is no database is replaced."""
    file = index_file(cache)
    async with locked(file.with_suffix(".lock")):
        try:
            return await in_thread(partial(Store.create, file))
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.OperationalError):
                raise unusable(file, error) from None
            for suffix in ("", "-wal", "-shm"):
                Path(f"{file}{suffix}").unlink(missing_ok=True)
            return await in_thread(partial(Store.create, file))


async def index_folder(tree: Path, cache: Path, progress: Progress) -> Indexed:
    folder = existing_folder(tree)
    return await index_tree(os.fsencode(folder), folder, partial(list_sources, folder, cache), cache, progress)


async def index_tree(
    name: bytes, root: Path, sources: Callable[[], Sources], cache: Path, progress: Progress, *, gives_way: bool = False
) -> Indexed:
    """Reads the files whose marks differ from those that the tree of this `name` had the last time."""
    store = await open_store(cache)
    lock = store.file.parent / "locks" / hashlib.sha256(name).hexdigest()[:32]
    async with locked(lock, on_wait=lambda: progress("Waiting for another process to index the tree")):
        found, known = await in_thread(lambda: (sources(), store.listing(name)))
        marks = found.marks
        listing = {path: entry for path, entry in known.items() if entry[0] and marks.get(path) == entry[0]}
        new = sorted(marks.keys() - listing.keys())
        meter = _Meter(progress, len(new))

        def take(paths: list[bytes], outcome: Outcome) -> None:
            listing.update((paths[place], (marks[paths[place]], unit)) for place, unit in outcome.units.items())
            found.skipped.update((paths[place], reason) for place, reason in outcome.skipped.items())
            meter.add(outcome)

        try:
            await _read(store, os.fsencode(root), new, take, gives_way)
        except asyncio.CancelledError:
            # Whoever goes on need not even read these files.
            await in_thread(partial(store.keep_listing, name, listing))
            raise
        if new or len(listing) != len(known):
            await in_thread(partial(store.keep_listing, name, listing))
        if found.survey and not found.skipped:
            await in_thread(partial(store.keep_survey, name, found.survey))
    skipped = {os.fsdecode(path): reason for path, reason in sorted(found.skipped.items())}
    return Indexed(View(store, root, listing), len(listing), meter.parsed, skipped)


async def _read(
    store: Store, root: bytes, paths: list[bytes], take: Callable[[list[bytes], Outcome], None], gives_way: bool
) -> None:
    if len(paths) < _FILES_PER_WORKER:
        for outcome in await in_thread(lambda: list(add_contents(store, read_files(root, paths)))):
            take(paths, outcome)
        return
    require_program("cflow")
    count = min(len(os.sched_getaffinity(0)), _MAX_WORKERS, len(paths) // _FILES_PER_WORKER)
    shares = [paths[start::count] for start in range(count)]
    tasks = [Task(os.fsencode(store.file), root, share, gives_way) for share in shares]
    await together(_run_worker(task, partial(take, task.paths)) for task in tasks)


async def _run_worker(task: Task, take: Callable[[Outcome], None]) -> None:
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    # -P, since the current folder may be the user's tree.
    async with spawned([sys.executable, "-P", "-m", "kfc_trace.worker"], limit=1 << 26, **pipes) as process:
        assert process.stdin and process.stdout and process.stderr
        process.stdin.write(msgspec.msgpack.encode(task))
        process.stdin.close()
        while (line := await process.stdout.readline()).endswith(b"\n"):
            outcome = msgspec.json.decode(line, type=Outcome)
            if outcome.failure:
                raise InfrastructureError(f"cannot index the tree: {outcome.failure}")
            take(outcome)
        complaint = readable(await process.stderr.read()).strip().rpartition("\n")[2]
        if status := await process.wait():
            raise InfrastructureError(f"the indexer ended with status {status}. {one_line(complaint)}".strip())


class _Meter:
    def __init__(self, progress: Progress, total: int) -> None:
        self.parsed = 0
        self._progress = progress
        self._total = total
        self._done = 0
        self._due = time.monotonic() + _PROGRESS_SECONDS

    def add(self, outcome: Outcome) -> None:
        self.parsed += outcome.parsed
        self._done += outcome.done
        if time.monotonic() >= self._due and self._done < self._total:
            self._due = time.monotonic() + _PROGRESS_SECONDS
            self._progress(f"Indexing the tree: {self._done} of {self._total} files")
