"""QEMU's compressed dump of an arm64 guest, made into an ELF core.

QEMU cuts it into blocks of 64 KiB whatever the guest's pages are, and drgn takes the two sizes for one.
"""

import itertools
import struct
import zlib
from typing import IO

_BLOCK = 1 << 16
_HEADER = struct.Struct("<428xiiI")
_NOTES = struct.Struct("<48xQQ")
_ENTRY = struct.Struct("<QII8x")
_ZLIB = 1
_ELF_HEADER = struct.Struct("<16sHHIQQQIHHH6x")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_CORE, _AARCH64, _LOAD, _NOTE = 4, 183, 1, 4


def is_coarse(kdump: IO[bytes]) -> bool:
    kdump.seek(0)
    return len(head := kdump.read(_HEADER.size)) == _HEADER.size and _HEADER.unpack(head)[0] == _BLOCK


def to_elf(kdump: IO[bytes], core: IO[bytes]) -> None:
    """Blocks of zeros become holes."""

    def read(at: int, size: int) -> bytes:
        kdump.seek(at)
        return kdump.read(size)

    _, header_blocks, bitmap_blocks = _HEADER.unpack(read(0, _HEADER.size))
    notes = read(*_NOTES.unpack(read(_BLOCK, _NOTES.size)))
    entries, bitmap_size = (1 + header_blocks + bitmap_blocks) * _BLOCK, bitmap_blocks * _BLOCK // 2
    bitmap = read(entries - bitmap_size, bitmap_size)
    blocks = [8 * at + bit for at, byte in enumerate(bitmap) if byte for bit in range(8) if byte >> bit & 1]
    start = _write_headers(core, notes, blocks)
    zeros = bytes(_BLOCK)
    for number, (at, size, flags) in enumerate(_ENTRY.iter_unpack(read(entries, len(blocks) * _ENTRY.size))):
        if (data := zlib.decompress(read(at, size)) if flags & _ZLIB else read(at, size)) != zeros:
            core.seek(start + number * _BLOCK)
            core.write(data)
    core.truncate(start + len(blocks) * _BLOCK)


def _write_headers(core: IO[bytes], notes: bytes, blocks: list[int]) -> int:
    """Returns where the first block goes."""
    runs = [list(run) for _, run in itertools.groupby(enumerate(blocks), lambda each: each[1] - each[0])]
    notes_at = _ELF_HEADER.size + (1 + len(runs)) * _SEGMENT.size
    start = -(-(notes_at + len(notes)) // _BLOCK) * _BLOCK
    sizes = _ELF_HEADER.size, _SEGMENT.size, 1 + len(runs)
    core.write(_ELF_HEADER.pack(b"\x7fELF\2\1\1", _CORE, _AARCH64, 1, 0, _ELF_HEADER.size, 0, 0, *sizes))
    core.write(_SEGMENT.pack(_NOTE, 0, notes_at, 0, 0, len(notes), len(notes), 0))
    for run in runs:
        (number, block), size = run[0], len(run) * _BLOCK
        core.write(_SEGMENT.pack(_LOAD, 0, start + number * _BLOCK, block * _BLOCK, block * _BLOCK, size, size, 0))
    core.write(notes)
    return start
