"""Reading what a user points at: a file, standard input, a pstore folder or a folder of logs."""

import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from kfc_crash.decoding import MAX_BYTES, decode, read_lines, too_large
from kfc_crash.documents import MAX_DOCUMENT
from kfc_crash.dumps.formats import format_of
from kfc_crash.parser import crashes_or_notices
from kfc_crash.report import Report
from kfc_crash.rules import OTHER_SYSTEM
from kfc_schemas.errors import BadInput

STANDARD_INPUT = Path("-")


@dataclass(frozen=True)
class Source:
    path: Path
    pieces: tuple[Path, ...] = ()
    """The files of a pstore folder, which together are one log."""
    stream: IO[bytes] | None = None
    """Read in place of the path, which is then only a name."""

    @property
    def is_dump(self) -> bool:
        return not self.stream and format_of(self.path) is not None

    def reports(self) -> Iterator[Report]:
        """Raises `BadInput`, perhaps after yielding some reports. Its message does not repeat the path."""
        with naming_read_errors():
            for report in crashes_or_notices(self._lines()):
                if report.kind == OTHER_SYSTEM:
                    raise BadInput(f"it holds a {report.title} panic, and only Linux is supported")
                yield report

    def _lines(self) -> Iterator[str]:
        if self.stream:
            yield from read_lines(self.stream)
        elif self.pieces:
            for piece in self.pieces:
                yield from _inflated(piece) if piece.name.endswith(".enc.z") else _file_lines(piece)
        elif self.path.is_dir():
            raise BadInput("it is a folder with no files")
        else:
            yield from _file_lines(self.path)


@contextmanager
def naming_read_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"it cannot be read ({error.strerror or error})") from None


def only_source(log: Path | bytes) -> Source:
    if isinstance(log, bytes):
        return Source(Path("the log"), stream=io.BytesIO(log))
    first, *others = sources(Path(log))
    if others:
        raise BadInput(f"{log} is a folder of {1 + len(others)} logs; pass one at a time")
    return first


def sources(path: Path) -> list[Source]:
    if path == STANDARD_INPUT:
        return [Source(path, stream=sys.stdin.buffer)]
    # Unlike `Path.is_dir`, this leaves a path that cannot be looked at for its reader to name.
    if not os.path.isdir(path):  # noqa: PTH112
        return [Source(path)]
    found = []
    files = sorted(each for each in path.rglob("*") if each.is_file() and not _is_hidden(each.relative_to(path)))
    folders: dict[Path, list[Path]] = {}
    for file in files:
        folders.setdefault(file.parent, []).append(file)
    for folder, members in folders.items():
        # The other files of a pstore folder repeat the same crash.
        if pieces := tuple(each for each in members if _is_pstore_piece(each.name)):
            found.append(Source(folder, pieces))
        else:
            found += map(Source, members)
    return found or [Source(path)]


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _is_pstore_piece(name: str) -> bool:
    """fs/pstore/inode.c names a record `dmesg-<backend>-<id>`."""
    kind, _, rest = name.removesuffix(".enc.z").partition("-")
    backend, _, number = rest.rpartition("-")
    return kind == "dmesg" and backend[:1].isalpha() and number.isdigit()


def _file_lines(path: Path) -> Iterator[str]:
    if path.stat().st_size > MAX_BYTES:
        raise too_large()
    with path.open("rb") as file:
        yield from read_lines(file)


def _inflated(path: Path) -> list[str]:
    """pstore leaves a record as raw deflate data when it cannot unpack all of it."""
    with path.open("rb") as file:
        try:
            return decode(zlib.decompressobj(wbits=-15).decompress(file.read(MAX_DOCUMENT), MAX_DOCUMENT)).split("\n")
        except zlib.error as error:
            raise BadInput(f"its record {path.name} cannot be unpacked ({error})") from None
