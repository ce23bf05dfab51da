"""Trees as tar archives in pieces, for machines that share no disk."""

import contextlib
import gzip
import hashlib
import io
import os
import tarfile
import zlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import IO, Protocol

import msgspec

from kfc_runtime.tasks import together
from kfc_schemas.errors import BadInput
from kfc_schemas.sizes import MAX_TREE_BYTES, MAX_TREE_FILES, MIB, in_units
from kfc_schemas.values import Blob
from kfc_workspace.files import Mode, chunks_of, mode_of, parents
from kfc_workspace.intake import Index, Intake
from kfc_workspace.links import stays_inside
from kfc_workspace.objects import Manifest, Meter
from kfc_workspace.threads import in_thread

_FILES_PER_GROUP = 512
_PIECE_BYTES = 8 * MIB
_CHUNK_BYTES = 1 * MIB
_GROUPS_AT_ONCE = 4
_HEADER_BYTES = 64 << 10
# Leaves room for the cache's own path within Linux's 4096 bytes.
_MAX_PATH_BYTES = 3000
_MAX_NAME_BYTES = 255
_MAX_LINK_BYTES = 4095
_MAX_ALL_PATHS_BYTES = 64 * MIB


class Pieces(Protocol):
    async def get(self, blob: Blob) -> bytes: ...


class Sink(Protocol):
    async def has(self, blob: Blob) -> bool: ...

    async def put(self, data: bytes) -> Blob: ...


async def pack(root: Path, files: Manifest, sink: Sink, receipts: Path, meter: Meter) -> tuple[Blob, ...]:
    """Each group of files gives the same pieces on every machine, so a sink gets only those of changed groups."""
    await in_thread(_require_sendable, root, files)
    receipts.mkdir(exist_ok=True)
    groups = list(_groups(files))
    packed: list[list[Blob]] = [[] for _ in groups]
    waiting = iter(enumerate(groups))

    async def work() -> None:
        for number, paths in waiting:
            meter.report(f"Uploading the source tree: part {number + 1} of {len(groups)}")
            receipt = receipts / hashlib.sha256("".join(files[path] for path in paths).encode()).hexdigest()
            packed[number] = await _sent_before(receipt, sink) or await _send(root, paths, receipt, sink)

    await together(work() for _ in range(_GROUPS_AT_ONCE))
    return tuple(piece for pieces in packed for piece in pieces)


def _require_sendable(root: Path, files: Manifest) -> None:
    prefix = os.fsencode(f"{root}/")
    _require_within_limits(len(files), sum(os.lstat(prefix + path).st_size for path in files))


def _require_within_limits(files: int, size: int) -> None:
    if files > MAX_TREE_FILES or size > MAX_TREE_BYTES:
        raise BadInput(f"an uploaded tree may hold up to {MAX_TREE_FILES:,} files and {in_units(MAX_TREE_BYTES)}")


def _groups(files: Manifest) -> Iterator[list[bytes]]:
    """A path alone says whether it ends a group, so a new file does not shift the later groups."""
    group = []
    for path in sorted(files):
        group.append(path)
        if zlib.crc32(path) % _FILES_PER_GROUP == 0:
            yield group
            group = []
    if group:
        yield group


async def _sent_before(receipt: Path, sink: Sink) -> list[Blob] | None:
    try:
        pieces = msgspec.json.decode(receipt.read_bytes(), type=list[Blob])
    except (OSError, msgspec.DecodeError):
        return None
    return pieces if all([await sink.has(piece) for piece in pieces]) else None


async def _send(root: Path, paths: list[bytes], receipt: Path, sink: Sink) -> list[Blob]:
    pieces = []
    with contextlib.closing(_compressed(_tar(root, paths))) as stream:
        while data := await in_thread(lambda: next(stream, b"")):
            pieces.append(await sink.put(data))
    receipt.write_bytes(msgspec.json.encode(pieces))
    return pieces


def _tar(root: Path, paths: list[bytes]) -> Iterator[bytes]:
    for path in map(os.fsdecode, paths):
        place = f"{root}/{path}"
        status = os.lstat(place)
        member = tarfile.TarInfo(path)
        if (mode := mode_of(status)) is Mode.SYMLINK:
            member.type, member.linkname = tarfile.SYMTYPE, os.readlink(place)
            yield member.tobuf(tarfile.GNU_FORMAT)
            continue
        member.size, member.mode = status.st_size, 0o755 if mode is Mode.EXECUTABLE else 0o644
        yield member.tobuf(tarfile.GNU_FORMAT)
        yield from chunks_of(place, Mode.PLAIN)
        yield bytes(-member.size % tarfile.BLOCKSIZE)


def _compressed(chunks: Iterator[bytes]) -> Generator[bytes, None, None]:
    """Members of gzip, which can be joined."""
    piece = bytearray()
    for chunk in chunks:
        piece += chunk
        if len(piece) >= _PIECE_BYTES:
            yield gzip.compress(piece, 1, mtime=0)
            piece.clear()
    if piece:
        yield gzip.compress(piece, 1, mtime=0)


def unpack(archive: Path, intake: Intake) -> Index:
    """Nothing is created under a name that the archive gives: contents go to the object store, by their digests."""
    index: Index = {}
    size = names = 0
    for count, (member, chunks) in enumerate(_members(archive), 1):
        size, names = size + member.size, names + len(member.name)
        intake.meter.tick("Unpacking", count, None)
        _require_within_limits(count, size)
        if names > _MAX_ALL_PATHS_BYTES:
            raise _refusal(f"its paths take more than {in_units(_MAX_ALL_PATHS_BYTES)}")
        if member.isdir():
            continue
        path, mode = _plain_path(member.name), _mode_of(member)
        if ".git" in path.split("/"):
            continue
        if os.fsencode(path) in index:
            raise _refusal(f"it holds {path!r} twice")
        index[os.fsencode(path)] = ("", intake.objects.add(path, mode, chunks))
    return index


def require_plain_layout(index: Index) -> None:
    """A file below a link would be written wherever the link leads."""
    leaves = {os.fsdecode(path).rpartition("/")[0] for path in index}
    folders: set[str] = set()
    for leaf in leaves:
        folders.update((leaf, *parents(leaf)))
        _require_within_limits(len(folders), 0)
    if clash := next((folder for folder in folders if os.fsencode(folder) in index), None):
        raise _refusal(f"{clash!r} is both a folder and a file or link")


def require_closed(root: Path, files: Manifest) -> None:
    """For a tree from outside: whoever reads one of its files must not get one of this machine's."""
    for path in map(os.fsdecode, files):
        if os.path.islink(f"{root}/{path}") and not stays_inside(root, path):
            raise BadInput(f"the link {path!r} leads out of the tree, which a job from the intake may not do")


class _Rationed(io.RawIOBase):
    """`tarfile` reads a header of any size into memory. It also takes a short read for the archive's end."""

    def __init__(self, file: IO[bytes] | gzip.GzipFile) -> None:
        self._file = file
        self.ration = _HEADER_BYTES

    def read(self, size: int = -1) -> bytes:
        self.ration -= size
        if size < 0 or self.ration < 0:
            raise tarfile.TarError("a header is too long")
        data = self._file.read(size)
        if 0 < len(data) < size:
            raise EOFError("it is cut short")
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if offset < self.tell():
            raise tarfile.TarError("a size is negative")
        return self._file.seek(offset)

    def tell(self) -> int:
        return self._file.tell()


class _StrictHeader(tarfile.TarInfo):
    """`tarfile` takes a damaged header for the archive's end, which would lose the rest in silence."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_StrictHeader":
        try:
            return super().fromtarfile(archive)
        except tarfile.InvalidHeaderError as error:  # type: ignore[attr-defined]
            raise tarfile.TarError(str(error)) from None


def _members(archive: Path) -> Iterator[tuple[tarfile.TarInfo, Iterator[bytes]]]:
    def contents(member: tarfile.TarInfo) -> Iterator[bytes]:
        if member.issym():
            yield os.fsencode(member.linkname)
            return
        with _naming_damage():
            for start in range(0, member.size, _CHUNK_BYTES):
                stream.ration = min(member.size - start, _CHUNK_BYTES)
                if not (chunk := stream.read(stream.ration)):
                    raise EOFError("it is cut short")
                yield chunk

    with archive.open("rb") as file, _naming_damage():
        stream = _Rationed(gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file)
        with tarfile.TarFile(fileobj=stream, tarinfo=_StrictHeader) as tar:
            while member := tar.next():
                yield member, contents(member)
                # Both would grow with the archive.
                tar.members.clear()  # type: ignore[attr-defined]
                tar.pax_headers = {}
                stream.ration = _HEADER_BYTES


@contextlib.contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError) as error:
        raise _refusal(f"it is not a whole tar archive, plain or in gzip ({error})") from None


def _plain_path(name: str) -> str:
    parts = [part for part in name.split("/") if part != "."]
    path = "/".join(parts)
    if not parts or "" in parts or ".." in parts or "\0" in path:
        raise _refusal(f"the path {name!r:.200} is not inside the tree")
    if len(os.fsencode(path)) > _MAX_PATH_BYTES or max(len(os.fsencode(part)) for part in parts) > _MAX_NAME_BYTES:
        raise _refusal(f"the path {name!r:.200} is too long")
    return path


def _mode_of(member: tarfile.TarInfo) -> Mode:
    if member.issym() and 0 < len(os.fsencode(member.linkname)) <= _MAX_LINK_BYTES and "\0" not in member.linkname:
        return Mode.SYMLINK
    if not member.isreg() or member.issparse() or member.size < 0:
        raise _refusal(f"{member.name!r:.200} is neither a plain file nor a symbolic link")
    return Mode.EXECUTABLE if member.mode & 0o100 else Mode.PLAIN


def _refusal(problem: str) -> BadInput:
    return BadInput(f"cannot unpack the uploaded tree: {problem}")
