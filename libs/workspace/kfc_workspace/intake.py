"""Bringing a folder's or a commit's files into the object store, reading only those that are new."""

import asyncio
import os
import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from kfc_runtime.process import spawned
from kfc_schemas.errors import BadInput
from kfc_workspace import credentials, kbuild
from kfc_workspace.files import Mode, mode_of, parents
from kfc_workspace.git import READ_ONLY, users_environment
from kfc_workspace.objects import Meter, Objects
from kfc_workspace.repository import Repository
from kfc_workspace.threads import in_thread

Index = dict[bytes, tuple[str, str]]
"""For each path, a mark by which the same file is known again without reading it, and its object's key."""

# A file this fresh could change again without its timestamps moving: some file systems count in steps of 2 s.
SETTLE_SECONDS = 2.0

_CHUNK_BYTES = 1 << 20
_BATCH_BYTES = 16 << 20
_BATCH_FILES = 500
_MAX_THREADS = 4


def take_folder(
    folder: Path, paths: set[str], elsewhere: Mapping[str, str], known: Index, objects: Objects, meter: Meter
) -> Index:
    """`elsewhere` has the place of each path that is not read from the folder."""
    skipped = _linked_folders(folder, paths - elsewhere.keys())
    wanted = (path for path in sorted(paths) if path in elsewhere or not path.startswith(skipped))
    places = {path: elsewhere.get(path) or f"{folder}/{path}" for path in wanted}
    index, new = _recognise(places, known, meter)

    def read(start: int) -> None:
        for done, (path, mode, mark) in enumerate(new[start : start + _BATCH_FILES], start):
            meter.tick("Reading", done, len(new))
            place = places[path]
            try:
                index[os.fsencode(path)] = (mark, objects.add(path, mode, chunks_of(place, mode)))
            except OSError as error:
                if error.filename != place:
                    raise
                _refuse_unless_gone(place, error)

    # Hashing and system calls release the interpreter's lock, and are most of the work.
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MAX_THREADS)) as pool:
        list(pool.map(read, range(0, len(new), _BATCH_FILES)))
    return index


def _recognise(places: Mapping[str, str], known: Index, meter: Meter) -> tuple[Index, list[tuple[str, Mode, str]]]:
    """The files that are as they were, and the path, mode and mark of each other one."""
    settled = time.time() - SETTLE_SECONDS
    index: Index = {}
    new = []
    for done, (path, place) in enumerate(places.items()):
        if done % _BATCH_FILES == _BATCH_FILES - 1:
            meter.tick("Checking", done, len(places))
        name = os.fsencode(path)
        try:
            status = os.lstat(place)
        except OSError as error:
            _refuse_unless_gone(place, error)
            continue
        mark = f"{status.st_ino} {status.st_mode} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if (entry := known.get(name)) and entry[0] == mark:
            index[name] = entry
        elif mode := mode_of(status):
            new.append((path, mode, mark if max(status.st_mtime, status.st_ctime) < settled else ""))
    return index, new


def _refuse_unless_gone(place: str, error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise BadInput(f"cannot read {place}: {error.strerror}") from None


def _linked_folders(folder: Path, paths: Collection[str]) -> tuple[str, ...]:
    """Git still lists the files of a folder that a symbolic link has replaced."""
    leaves = {path.rpartition("/")[0] for path in paths} - {""}
    return tuple(f"{path}/" for path in leaves.union(*map(parents, leaves)) if os.path.islink(f"{folder}/{path}"))


def chunks_of(place: str, mode: Mode) -> Iterator[bytes]:
    if mode is Mode.SYMLINK:
        yield os.fsencode(os.readlink(place))
        return
    handle = os.open(place, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        while chunk := os.read(handle, _CHUNK_BYTES):
            yield chunk
    finally:
        os.close(handle)


async def take_commit(
    repository: Repository, commit: str, known: Index, objects: Objects, meter: Meter, folder: str = ""
) -> Index:
    """Files come as they are stored: no attribute or filter has a say. `folder` goes before their paths."""
    entries = await repository.names("ls-tree", "-r", "-z", "--full-tree", f"{commit}:{repository.prefix}")
    marks = {folder + path: mark for path, mark in (await asyncio.to_thread(_blob_marks, entries)).items()}
    index: Index = {}
    missing = []
    for path, mark in marks.items():
        if (entry := known.get(name := os.fsencode(path))) and entry[0] == mark:
            index[name] = entry
        else:
            missing.append(path)

    def store(batch: dict[str, bytes]) -> None:
        for path, data in batch.items():
            meter.tick("Reading", len(index), len(marks))
            mode = {"120000": Mode.SYMLINK, "100755": Mode.EXECUTABLE}.get(marks[path][:6], Mode.PLAIN)
            index[os.fsencode(path)] = (marks[path], objects.add(path, mode, iter([data])))

    pipe = asyncio.subprocess.PIPE
    options = {"stdin": pipe, "stdout": pipe, "stderr": asyncio.subprocess.DEVNULL, "limit": _CHUNK_BYTES}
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
                await in_thread(partial(store, batch), meter.stop)
                batch, size = {}, 0
        await in_thread(partial(store, batch), meter.stop)
    return index


def _blob_marks(entries: list[str]) -> dict[str, str]:
    marks = {path: mark for mark, _, path in (entry.partition("\t") for entry in entries) if " blob " in mark}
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
