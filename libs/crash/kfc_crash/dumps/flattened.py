"""makedumpfile's flattened form: a list of writes to the real dump, ended by a negative offset."""

import io
import os
import struct
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, NamedTuple

from kfc_schemas.errors import BadInput

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_FILE_HEADER = 4096
_WRITE = struct.Struct(">qq")


class _Write(NamedTuple):
    offset: int
    size: int
    data_at: int


def unflatten(flat: IO[bytes], whole: IO[bytes]) -> None:
    for write in _writes(flat):
        flat.seek(write.data_at)
        whole.seek(write.offset)
        whole.write(flat.read(write.size))


class Unflattened(io.RawIOBase):
    """The real dump, read in place, as a copy would take gigabytes. Each read goes over all writes: make few."""

    def __init__(self, flat: IO[bytes]) -> None:
        self._flat = flat
        self._writes = list(_writes(flat))
        self._size = max((write.offset + write.size for write in self._writes), default=0)
        self._at = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._at, os.SEEK_END: self._size}[whence]
        return self._at

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view, start = memoryview(buffer), self._at
        self._at = end = max(start, min(start + len(view), self._size))
        view[: end - start] = bytes(end - start)
        for offset, size, data_at in self._writes:
            if (first := max(start, offset)) < (last := min(end, offset + size)):
                self._flat.seek(data_at + first - offset)
                view[first - start : last - start] = self._flat.read(last - first)
        return end - start


def _writes(flat: IO[bytes]) -> Iterator[_Write]:
    at, end = _FILE_HEADER, flat.seek(0, os.SEEK_END)
    while at + _WRITE.size <= end:
        flat.seek(at)
        offset, size = _WRITE.unpack(flat.read(_WRITE.size))
        if offset < 0:
            return
        if size < 0 or offset + size >= 1 << 62:
            raise BadInput(f"the dump is damaged at byte {at:,}")
        at += _WRITE.size + size
        if at <= end:
            yield _Write(offset, size, at - size)
    raise BadInput("the dump is truncated: its last record is missing")
