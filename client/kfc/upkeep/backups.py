"""Saving the log, its objects, the history and unfinished jobs' snapshots to one file, and loading them again."""

import asyncio
import contextlib
import hashlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from kfc.progress import note
from kfc.session import Session
from kfc.upkeep import archive as archives
from kfc.upkeep import pins, reserves
from kfc.upkeep.archive import EVENTS, HISTORY, Archive, Manifest
from kfc_bus.copying import LogCopier
from kfc_history.presence import FILE_NAME
from kfc_runtime.disk import as_disk_full
from kfc_schemas import codec
from kfc_schemas.errors import BadInput, InfrastructureError, KfcError
from kfc_schemas.events import CrashSubmitted, JobFinished
from kfc_schemas.values import Blob, Source
from kfc_text.showing import one_line
from kfc_workspace import remotes
from kfc_workspace.shipping import uploaded
from kfc_workspace.trees import TreeStore

_OBJECTS_AT_ONCE = 8


async def backup(session: Session, file: Path) -> Manifest:
    if file.exists():
        raise BadInput(f"{file} exists; a backup never replaces a file")
    with _whole(file) as sink, archives.writing(sink) as archive:
        # An object is stored before the event that names it, so copying the log first leaves none out.
        unfinished = await _copy_log(session, archive)
        await _copy_objects(session, archive)
        await _copy_trees(session, archive, unfinished)
        _copy_history(session.home.state / FILE_NAME, archive, file.absolute().parent)
    return archive.manifest


async def restore(session: Session, file: Path) -> Manifest:
    with archives.verified(file) as archive:
        copier = LogCopier(session.bus.client)
        done = await copier.restored_so_far(archive.copies())
        await copier.require_no_workers()
        _restore_history(archive, session.home.state / FILE_NAME)
        for blob in archive.objects:
            await session.bus.blobs.put(await archive.objects.get(blob))
        for job, source in archive.manifest.trees.items():
            await pins.pin(session.home.cache, job, replace(source, parcel=None))
            await TreeStore(session.home.cache).open(source, archive.trees)
            await reserves.keep(session.home, job, replace(source, parcel=None))
        await copier.write(archive.copies(), done)
    return archive.manifest


async def _copy_log(session: Session, archive: Archive) -> dict[str, Source]:
    """Returns the trees of the jobs that have not finished."""
    unfinished = {}
    with archive.open(EVENTS, "w") as lines:
        async for copy in LogCopier(session.bus.client).read():
            lines.write(msgspec.json.encode(copy) + b"\n")
            archive.manifest.events += 1
            job = copy.subject.split(".")[1]
            match codec.decode(copy.payload):
                case CrashSubmitted(source=source):
                    archive.manifest.jobs += 1
                    unfinished[job] = source
                case JobFinished():
                    unfinished.pop(job, None)
    return unfinished


async def _copy_objects(session: Session, archive: Archive) -> None:
    async def copy(blob: Blob) -> None:
        try:
            await archive.objects.put(await session.bus.blobs.get(blob))
        except InfrastructureError as error:
            if error.retryable:
                raise
            # One damaged object must not prevent every later backup. A missing one is a dump that was just collected.
            if await session.bus.blobs.has(blob):
                note(f"Left out of the backup: {error}")
                archive.manifest.damaged.append(blob.digest)

    batch = []
    async for blob in session.bus.blobs.each():
        batch.append(blob)
        if len(batch) == _OBJECTS_AT_ONCE:
            await asyncio.gather(*map(copy, batch))
            batch = []
    await asyncio.gather(*map(copy, batch))
    archive.manifest.objects = sum(1 for _ in archive.objects)


async def _copy_trees(session: Session, archive: Archive, unfinished: dict[str, Source]) -> None:
    cache = session.home.cache
    for job, source in unfinished.items():
        if source.parcel or remotes.is_url(source.origin):
            continue
        try:
            await reserves.recover(session.home, source)
            if not TreeStore(cache).find(source.tree_id):
                raise BadInput("it is not in this cache")
            archive.manifest.trees[job] = await uploaded(cache, source, archive.trees, lambda line: None)
        except (KfcError, OSError, msgspec.DecodeError) as error:
            if full := as_disk_full(error):
                raise full from None
            note(f"The snapshot of job {job} is left out ({error}); the job will need {source.origin} as it was")


def _copy_history(database: Path, archive: Archive, scratch: Path) -> None:
    if not database.exists():
        return
    with tempfile.NamedTemporaryFile(dir=scratch, prefix=".kfc-history-") as copy:
        try:
            with (
                contextlib.closing(sqlite3.connect(database)) as live,
                contextlib.closing(sqlite3.connect(copy.name)) as to,
            ):
                live.backup(to)
                # The copy takes pages as they are, so most damage shows only now.
                if (finding := to.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    raise sqlite3.DatabaseError(finding)
        except sqlite3.Error as error:
            if full := as_disk_full(error):
                raise full from None
            note(f"Left out of the backup: the history in {database} cannot be read ({one_line(str(error))})")
            archive.manifest.damaged.append(HISTORY)
            return
        with archive.open(HISTORY, "w") as member:
            shutil.copyfileobj(copy, member)
    archive.manifest.history = archive.digest(HISTORY)


def _restore_history(archive: Archive, database: Path) -> None:
    if archive.manifest.history is None:
        return
    if database.exists():
        with database.open("rb") as present:
            if hashlib.file_digest(present, "sha256").hexdigest() != archive.manifest.history:
                raise BadInput(f"the backup would replace the history in {database}; move that file away first")
        return
    database.parent.mkdir(parents=True, exist_ok=True)
    with archive.open(HISTORY) as member, _whole(database) as sink:
        shutil.copyfileobj(member, sink)


@contextlib.contextmanager
def _whole(file: Path) -> Iterator[IO[bytes]]:
    """The file appears once it is on the disk, and only its owner can read it."""
    handle, draft = tempfile.mkstemp(dir=file.absolute().parent, prefix=".kfc-", suffix=".part")
    try:
        with os.fdopen(handle, "w+b") as sink:
            yield sink
            sink.flush()
            os.fsync(handle)
        Path(draft).replace(file)
        folder = os.open(file.absolute().parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    finally:
        Path(draft).unlink(missing_ok=True)
