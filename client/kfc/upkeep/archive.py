"""A backup's file: a zip of the log's lines, its objects, and a manifest."""

import contextlib
import hashlib
import zipfile
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Literal, cast

import msgspec

from kfc_bus.copying import Copy
from kfc_bus.service import blob_of
from kfc_schemas.errors import BadInput
from kfc_schemas.sizes import MAX_EVENT_BYTES
from kfc_schemas.values import Blob, Source

FORMAT = 1
EVENTS = "events.jsonl"
HISTORY = "history.db"
OBJECTS = "objects/"
TREES = "trees/"

_MANIFEST = "manifest.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, NotImplementedError, OSError)


class Manifest(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    created: str = ""
    events: int = 0
    jobs: int = 0
    objects: int = 0
    damaged: list[str] = []
    """Objects that the store could not give back whole, and `HISTORY` if that could not be read."""
    history: str | None = None
    """The SHA-256 of the database."""
    trees: dict[str, Source] = {}
    """By unfinished job, the snapshots that only a cache held. Their parcels' pieces are under `TREES`."""


class Folder:
    """The members under one prefix, which are named by their digests."""

    def __init__(self, file: zipfile.ZipFile, prefix: str) -> None:
        self._file = file
        self._prefix = prefix

    def __iter__(self) -> Iterator[Blob]:
        members = (member for member in self._file.infolist() if member.filename.startswith(self._prefix))
        return (Blob(member.filename.removeprefix(self._prefix), member.file_size) for member in members)

    async def has(self, blob: Blob) -> bool:
        return self._prefix + blob.digest in self._file.NameToInfo

    async def put(self, data: bytes) -> Blob:
        if not await self.has(blob := blob_of(data)):
            self._file.writestr(self._prefix + blob.digest, data)
        return blob

    async def get(self, blob: Blob) -> bytes:
        return self._file.read(self._prefix + blob.digest)


class Archive:
    def __init__(self, file: zipfile.ZipFile, manifest: Manifest) -> None:
        self._file = file
        self.manifest = manifest
        self.objects, self.trees = Folder(file, OBJECTS), Folder(file, TREES)

    def open(self, name: str, mode: Literal["r", "w"] = "r") -> IO[bytes]:
        return self._file.open(name, mode, force_zip64=True)

    def copies(self) -> Iterator[Copy]:
        with self.open(EVENTS) as lines:
            while line := lines.readline(2 * MAX_EVENT_BYTES):
                yield msgspec.json.decode(line, type=Copy)

    def digest(self, name: str) -> str:
        with cast(zipfile.ZipExtFile, self.open(name)) as member:
            return hashlib.file_digest(member, "sha256").hexdigest()


@contextlib.contextmanager
def writing(sink: IO[bytes]) -> Iterator[Archive]:
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        yield (archive := Archive(file, Manifest(created=datetime.now(UTC).isoformat(timespec="seconds"))))
        file.writestr(_MANIFEST, msgspec.json.encode(archive.manifest))


@contextlib.contextmanager
def verified(path: Path) -> Iterator[Archive]:
    """Every byte that a restore needs is read once before anything is written."""
    with contextlib.ExitStack() as stack:
        try:
            source = stack.enter_context(path.open("rb"))
        except OSError as error:
            raise BadInput(f"cannot read the backup {path}: {error.strerror}") from None
        try:
            archive = _checked(stack.enter_context(zipfile.ZipFile(source)))
        except (*_DAMAGE, msgspec.DecodeError) as error:
            raise BadInput(f"{path} is damaged, or is not a backup of KFC: {error}") from None
        yield archive


def _checked(file: zipfile.ZipFile) -> Archive:
    described = msgspec.json.decode(file.read(_MANIFEST), type=dict)
    if described["format"] != FORMAT:
        raise BadInput(f"the backup has the format {described['format']}, and this version reads only {FORMAT}")
    archive = Archive(file, manifest := msgspec.convert(described, Manifest))
    if sum(copy.subject.startswith("kfc.") for copy in archive.copies()) != manifest.events:
        raise ValueError("events are missing")
    if sum(1 for _ in archive.objects) != manifest.objects:
        raise ValueError("objects are missing")
    pieces = {piece for source in manifest.trees.values() if source.parcel for piece in source.parcel.pieces}
    digests = {OBJECTS + blob.digest: blob.digest for blob in archive.objects}
    digests |= {TREES + piece.digest: piece.digest for piece in pieces}
    for name, digest in (digests | ({HISTORY: manifest.history} if manifest.history else {})).items():
        if archive.digest(name) != digest:
            raise ValueError(f"{name} has changed")
    if not all(job.replace("-", "").isalnum() for job in manifest.trees):
        raise ValueError("a job's id is not one")
    return archive
