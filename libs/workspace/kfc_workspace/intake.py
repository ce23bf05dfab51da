"""Bringing a folder's or a commit's files into the object store, reading only those that are new."""

import asyncio
import os
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from kfc_runtime.process import spawned
from kfc_schemas.errors import BadInput
from kfc_workspace import credentials, kbuild, lfs
from kfc_workspace.files import Mode, chunks_of, lstat, mode_of, parents
from kfc_workspace.git import READ_ONLY, users_environment
from kfc_workspace.objects import Meter, Objects
from kfc_workspace.repository import Repository
from kfc_workspace.threads import in_thread

Index = dict[bytes, tuple[str, str]]
"""For each path, a mark by which the same file is known again without reading it, and its object's key."""

# A file this fresh could change again without its timestamps moving: some file systems count in steps of 2 s.
SETTLE_SECONDS = 2.0

_PIPE_BYTES = 1 << 20
_BATCH_BYTES = 16 << 20
_BATCH_FILES = 500
_MAX_THREADS = 4


@dataclass(frozen=True)
class Intake:
    known: Index
    objects: Objects
    meter: Meter

    async def of_files(self, places: Mapping[str, str]) -> Index:
        """Each path is read from its place."""
        return await in_thread(self._read_files, places, stop=self.meter.stop)

    async def of_checkout(self, repository: Repository, commit: str) -> Index:
        """With what LFS stores, and with the submodules that the user has."""
        index: Index = {}
        async for folder, inner, inner_commit in repository.with_submodules(commit):
            taken = await self.of_commit(inner, inner_commit, folder)
            if store := await lfs.store_of(inner, inner_commit):
                await in_thread(self._fill_pointers, taken, inner, store, inner_commit)
            index |= taken
        return index

    async def of_commit(self, repository: Repository, commit: str, folder: str = "") -> Index:
        """Files come as they are stored: no attribute or filter has a say. `folder` goes before their paths."""
        blobs = await asyncio.to_thread(_blob_marks, await repository.entries(commit))
        marks = {folder + path: mark for path, mark in blobs.items()}
        index: Index = {}
        missing = [path for path, mark in marks.items() if not self._recognises(path, mark, index)]

        def store(batch: dict[str, bytes]) -> None:
            for path, data in batch.items():
                self.meter.tick("Reading", len(index), len(marks))
                key = self.objects.add(path, Mode.from_git(marks[path][:6]), iter([data]))
                index[os.fsencode(path)] = (marks[path], key)

        pipe = asyncio.subprocess.PIPE
        options = {"stdin": pipe, "stdout": pipe, "stderr": asyncio.subprocess.DEVNULL, "limit": _PIPE_BYTES}
        argv = ["git", *READ_ONLY, "cat-file", "--batch", "--buffer"]
        async with spawned(argv, cwd=repository.folder, env=users_environment(), **options) as process:
            assert process.stdin and process.stdout
            process.stdin.write("".join(f"{marks[path].split()[2]}\n" for path in missing).encode())
            process.stdin.close()
            batch, size = {}, 0
            for path in missing:
                data = await _next_blob(process.stdout)
                if data is None:
                    remedy = f"in a partial clone, `git archive {commit:.12} >/dev/null` fetches the commit's files"
                    raise BadInput(f"{repository.folder} lacks {path} of commit {commit:.12}; {remedy}")
                batch[path] = data
                size += len(data)
                if size > _BATCH_BYTES or len(batch) == _BATCH_FILES:
                    await in_thread(store, batch, stop=self.meter.stop)
                    batch, size = {}, 0
            await in_thread(store, batch, stop=self.meter.stop)
        return index

    def _recognises(self, path: str, mark: str, index: Index) -> bool:
        """A file that is as it was goes into the index."""
        if (entry := self.known.get(name := os.fsencode(path))) and entry[0] == mark:
            index[name] = entry
        return name in index

    def _read_files(self, places: Mapping[str, str]) -> Index:
        settled = time.time() - SETTLE_SECONDS
        index: Index = {}
        new = []
        for done, path in enumerate(sorted(places)):
            if done % _BATCH_FILES == _BATCH_FILES - 1:
                self.meter.tick("Checking", done, len(places))
            try:
                status = os.lstat(places[path])
            except OSError as error:
                _refuse_unless_gone(places[path], error)
                continue
            mark = f"{status.st_ino} {status.st_mode} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            if not self._recognises(path, mark, index) and (mode := mode_of(status)):
                new.append((path, mode, mark if max(status.st_mtime, status.st_ctime) < settled else ""))

        def read(start: int) -> None:
            for done, (path, mode, mark) in enumerate(new[start : start + _BATCH_FILES], start):
                self.meter.tick("Reading", done, len(new))
                try:
                    index[os.fsencode(path)] = (mark, self.objects.add(path, mode, chunks_of(places[path], mode)))
                except OSError as error:
                    if error.filename != places[path]:
                        raise
                    _refuse_unless_gone(places[path], error)

        # Hashing and system calls release the interpreter's lock, and are most of the work.
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MAX_THREADS)) as pool:
            list(pool.map(read, range(0, len(new), _BATCH_FILES)))
        return index

    def _fill_pointers(self, index: Index, repository: Repository, store: Path, commit: str) -> None:
        for name, (_, key) in index.items():
            status = lstat(self.objects.place(key))
            mode = mode_of(status) if status and status.st_size <= lfs.MAX_POINTER_BYTES else None
            if mode is None or mode is Mode.SYMLINK:
                continue
            pointer, path = Path(self.objects.place(key)).read_bytes(), os.fsdecode(name)
            if place := lfs.place_of(pointer, store):
                # Without a mark, it is never taken for the pointer.
                index[name] = ("", self.objects.add(path, mode, chunks_of(str(place), mode)))
            elif lfs.POINTER.fullmatch(pointer):
                go = (
                    f"go to {repository.folder}"
                    if repository.has_working_files
                    else "clone the repository, give that folder"
                )
                remedy = f"{go}, and run `git lfs fetch origin {commit:.12}` there"
                raise BadInput(f"{path} of commit {commit:.12} is in Git LFS, and has not been fetched; {remedy}")


def _refuse_unless_gone(place: str, error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise BadInput(f"cannot read {place}: {error.strerror}") from None


def _blob_marks(entries: dict[str, str]) -> dict[str, str]:
    marks = {path: mark for path, mark in entries.items() if " blob " in mark}
    links = {path for path, mark in marks.items() if mark.startswith("120000")}
    for path in marks:
        if not {"", ".", "..", ".git"}.isdisjoint(path.split("/")) or not links.isdisjoint(parents(path)):
            raise BadInput(f"the commit holds a path that cannot be checked out: {path!r}")
    outputs = kbuild.outputs(marks)
    return {path: mark for path, mark in marks.items() if path not in outputs and not credentials.is_login(path)}


async def _next_blob(stream: asyncio.StreamReader) -> bytes | None:
    try:
        size = int((await stream.readline()).split()[2])
        return (await stream.readexactly(size + 1))[:-1]
    except (IndexError, asyncio.IncompleteReadError):
        return None
