"""Telling a full disk from other failures, since it must never become a verdict."""

import contextlib
import errno
import io
import os
import re
from pathlib import Path
from typing import Any, TextIO

from kfc_schemas.errors import InfrastructureError
from kfc_schemas.sizes import GIB, MIB
from kfc_text.showing import one_line

_COMPLAINT = re.compile(r"[Nn]o space left on device|[Dd]isk quota exceeded|database or disk is full|Out of diskspace")
# A compiler also quotes source lines, which may hold the same words.
_QUOTED = re.compile(r" *\d* \|")
_FEW_INODES = 16


class DiskFull(InfrastructureError):
    def __init__(self, evidence: str) -> None:
        super().__init__(f"the disk is full ({one_line(evidence, 300)}); `kfcctl gc` makes room in the cache")


class _Forgiving(io.FileIO):
    def write(self, data: Any) -> int:
        with contextlib.suppress(OSError):
            super().write(data)
        return len(data)


def open_for_logging(file: Path) -> TextIO:
    """Lines that do not fit are lost. Raising would break the very code that reports the full disk."""
    return io.TextIOWrapper(_Forgiving(file, "a"), "utf-8", "backslashreplace", line_buffering=True)


def complaint_in(output: str) -> str | None:
    """The line in which a program says that it could not write."""
    for found in _COMPLAINT.finditer(output):
        before = output[max(found.start() - 200, 0) : found.start()].rpartition("\n")[2]
        if not _QUOTED.match(before):
            return before + found[0]
    return None


def is_short_of(folder: Path, wanted: int) -> bool:
    status = os.statvfs(folder)
    # Some file systems count no blocks, or no inodes. Root may use the reserved ones.
    blocks = status.f_bfree if os.geteuid() == 0 else status.f_bavail
    return bool(status.f_blocks and blocks * status.f_frsize < wanted) or bool(
        status.f_files and status.f_favail < _FEW_INODES
    )


def require_room(folder: Path, wanted: int = MIB) -> None:
    if is_short_of(folder, wanted):
        raise DiskFull(f"too little is free in {folder}")


def blame_disk(output: str, folder: Path, *, on_its_word: bool) -> None:
    """For a command that failed while it wrote to `folder`. By now it may have removed what it could not finish.

    A test may be about a full disk, so its word counts only if the disk is nearly full.
    """
    complaint = complaint_in(output)
    if complaint and (on_its_word or is_short_of(folder, GIB)):
        raise DiskFull(complaint)
    require_room(folder)


def as_disk_full(error: BaseException) -> DiskFull | None:
    """Also finds one that was passed on as another kind of failure, as git's and SQLite's are."""
    if isinstance(error, DiskFull):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFull(str(error))
    complaint = complaint_in(str(error))
    return DiskFull(complaint) if complaint else None
