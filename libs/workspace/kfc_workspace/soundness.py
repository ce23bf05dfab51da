"""Noticing that a cached file is no longer what its key says, as after a power cut."""

import contextlib
import os
import stat
import time
from pathlib import Path

from kfc_workspace.files import Mode, chunks_of, lstat, mode_of, walk
from kfc_workspace.objects import FIXED_MTIME, Manifest, key_digest

_SMALL_TREE_FILES = 2000
_SMALL_FILE_BYTES = 1 << 20


class Inspector:
    """Reading all of Linux takes seconds, so in a large tree a file is read once after each boot, or if it was written.

    A write moves a file's mtime. What was lost with the power shows in no timestamp, but is older than the boot.
    """

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._always_read = _SMALL_FILE_BYTES if len(manifest) <= _SMALL_TREE_FILES else 0
        self._boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)

    def flaws(self, root: Path) -> set[bytes]:
        """The paths of a snapshot that are damaged, missing, or not its own."""
        places = {os.fsencode(path): entry.path for path, entry in walk(root)}
        damaged = {path for path in places if path not in self._manifest or not self.is_sound(path, places[path])}
        return damaged | (self._manifest.keys() - places.keys())

    def is_sound(self, path: bytes, place: str) -> bool:
        status = lstat(place)
        if not status or not (mode := mode_of(status)):
            return False
        is_recent = status.st_mtime == FIXED_MTIME and status.st_ctime > self._boot
        if is_recent and status.st_size > self._always_read:
            return True
        try:
            if _key_of(path, mode, place) != self._manifest[path]:
                return False
        except OSError:
            return False
        if not is_recent:
            with contextlib.suppress(OSError):
                os.utime(place, (FIXED_MTIME, FIXED_MTIME), follow_symlinks=False)
        return mode is Mode.SYMLINK or stat.S_IMODE(status.st_mode) == stat.S_IMODE(mode)


def _key_of(path: bytes, mode: Mode, place: str) -> str:
    digest = key_digest(path, mode)
    for chunk in chunks_of(place, mode):
        digest.update(chunk)
    return digest.hexdigest()
