"""Telling a dump by its content, and what can be learned from it without debug info."""

import io
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

from kfc_crash.dumps.flattened import Unflattened
from kfc_crash.vmlinux import BANNER, is_elf_core
from kfc_schemas.errors import BadInput

Format = Literal["elf", "kdump", "flattened"]

_VMCOREINFO = re.compile(rb"OSRELEASE=(\d[!-~]*)[\n -~]*")
_CHUNK = 8 << 20
_OVERLAP = 1 << 16
_KDUMP_HEADER = struct.Struct("<424xIiiI")
_INCOMPLETE = 8
_PAGE_ENTRY = struct.Struct("<QI12x")
_ENTRIES_CHECKED = 1 << 18


def format_of(path: Path) -> Format | None:
    """None for anything else, such as a pipe, which a look at its first bytes would use up."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            head = file.read(32)
    except OSError:
        return None
    if head.startswith(b"makedumpfile") and not head[12:16].strip(b"\0"):
        return "flattened"
    if head.startswith((b"KDUMP   ", b"DISKDUMP")) and b"\0" in head:
        return "kdump"
    return "elf" if is_elf_core(head) else None


def require_readable_format(path: Path) -> None:
    found = format_of(path)
    if found is None and not (path.is_file() and os.access(path, os.R_OK)):
        raise BadInput("it is not a file that can be read" if path.exists() else "there is no such file")
    if found is None:
        raise BadInput("it is neither an ELF core nor a compressed kdump file")


def require_whole(path: Path) -> None:
    from elftools.common.exceptions import ELFError

    with opened(path) as file:
        size = file.seek(0, os.SEEK_END)
        try:
            needed = _elf_end(file) if is_elf(file) else _kdump_end(file, size)
        except (ELFError, EOFError, struct.error):
            raise BadInput(f"the dump is truncated: it ends within its headers, after {size:,} bytes") from None
    if size < needed:
        raise BadInput(f"the dump is truncated: it has {size:,} bytes of at least {needed:,}")


def vmcoreinfo(path: Path) -> bytes | None:
    """A hypervisor's dump may lack the note, and still hold the kernel's own copy of it."""
    found = _search(path, _VMCOREINFO)
    return found[0] if found else None


def release(path: Path) -> str | None:
    found = _search(path, _VMCOREINFO) or _search(path, BANNER)
    return found[1].decode() if found else None


def is_elf(file: IO[bytes]) -> bool:
    file.seek(0)
    return is_elf_core(file.read(32))


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """A flattened dump reads as the one that it stands for."""
    with path.open("rb") as file:
        yield io.BufferedReader(Unflattened(file)) if format_of(path) == "flattened" else file


def _search(path: Path, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
    """Past its headers, a compressed dump has nothing to find."""
    with opened(path) as file:
        end = min(file.seek(0, os.SEEK_END), path.stat().st_size) if is_elf(file) else _CHUNK
        for start in range(0, end, _CHUNK):
            file.seek(start)
            found = pattern.search(file.read(_CHUNK + _OVERLAP))
            if found and found.start() < _CHUNK:
                return found
    return None


def _elf_end(file: IO[bytes]) -> int:
    from elftools.elf.elffile import ELFFile

    elf = ELFFile(file)
    if elf["e_phoff"] > elf.stream_len:
        raise EOFError
    return max((each["p_offset"] + each["p_filesz"] for each in elf.iter_segments() if each["p_filesz"]), default=0)


def _kdump_end(file: IO[bytes], size: int) -> int:
    """After the headers come two bitmaps, an entry for each page in the second, and the pages in that order."""
    file.seek(0)
    status, block, header_blocks, bitmap_blocks = _KDUMP_HEADER.unpack(file.read(_KDUMP_HEADER.size))
    if block not in (1 << 12, 1 << 14, 1 << 16) or header_blocks < 0:
        return 0  # The layout of a 32-bit or big-endian machine, which is left to drgn.
    if status & _INCOMPLETE:
        raise BadInput("the dump is truncated: makedumpfile marked it incomplete, as it does when the disk is full")
    entries: int = (1 + header_blocks + bitmap_blocks) * block
    if entries > size:
        return entries
    file.seek(entries - bitmap_blocks * block // 2)
    pages = int.from_bytes(file.read(bitmap_blocks * block // 2)).bit_count()
    end = entries + pages * _PAGE_ENTRY.size
    if end > size:
        return end
    checked = min(pages, _ENTRIES_CHECKED) * _PAGE_ENTRY.size
    file.seek(end - checked)
    return max((offset + length for offset, length in _PAGE_ENTRY.iter_unpack(file.read(checked))), default=end)
