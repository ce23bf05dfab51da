"""The files of all snapshots, each stored once. A snapshot is a folder of hard links to them."""

import asyncio
import hashlib
import itertools
import os
import stat
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from kfc_runtime.masking import Mask
from kfc_workspace.files import Mode, folders_of, is_folder, lstat, remove_tree

FIXED_MTIME = 946684800
"""Older than any build, so that make rebuilds only what a patch touches."""

_BUFFER_BYTES = 8192

Manifest = dict[bytes, str]
"""Each path of a tree, with the key of its object."""


def tree_id(manifest: Manifest) -> str:
    return hashlib.sha256("".join(sorted(manifest.values())).encode()).hexdigest()


def key_digest(path: bytes, mode: Mode) -> "hashlib._Hash":
    """With a file's content added, this gives its key."""
    return hashlib.sha256(b"%o %s\0" % (mode, path))


class Meter:
    """Reports how far a loop over files is, and ends the loop when its caller is cancelled."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self.stop = threading.Event()
        self.report = report
        self._loop = asyncio.get_running_loop()

    def tick(self, doing: str, done: int, total: int | None) -> None:
        if self.stop.is_set():
            raise InterruptedError
        if done % 2000 == 1999:
            count = f"{done + 1} of {total}" if total else done + 1
            self._loop.call_soon_threadsafe(self.report, f"{doing} the source tree: {count} files")


class Objects:
    """Paths are plain strings here: with 80,000 files, `pathlib` would take longer than the system calls."""

    def __init__(self, folder: Path, scratch: Path, mask: Mask | None = None) -> None:
        self._mask = mask
        self._folder = str(folder)
        self._scratch = str(scratch)

    def add(self, path: str, mode: Mode, chunks: Iterator[bytes]) -> str:
        """Returns the key. It covers the path, so that no two files of one tree share an inode."""
        chunks = self._mask.stream(chunks) if self._mask and self._mask.secrets else chunks
        digest = key_digest(os.fsencode(path), mode)
        draft = f"{self._scratch}/object-{threading.get_ident()}"
        first = next(chunks, b"")
        digest.update(first)
        second = next(chunks, b"")
        if not second and os.access(self.place(key := digest.hexdigest()), os.F_OK, follow_symlinks=False):
            return key
        if mode is Mode.SYMLINK:
            os.symlink(first, draft)
        else:
            with open(draft, "xb", _BUFFER_BYTES) as file:
                os.fchmod(file.fileno(), stat.S_IMODE(mode))
                file.write(first)
                for chunk in itertools.chain([second], chunks):
                    digest.update(chunk)
                    file.write(chunk)
        self._keep(draft, key := digest.hexdigest(), may_exist=bool(second))
        return key

    def link(self, manifest: Mapping[bytes, str], root: Path, meter: Meter) -> None:
        paths = {os.fsdecode(path): key for path, key in manifest.items()}
        folders = [f"{root}/{folder}" for folder in ("", *sorted(folders_of(paths)))]
        for folder in folders:
            os.mkdir(folder)
        for done, (path, key) in enumerate(paths.items()):
            meter.tick("Linking", done, len(paths))
            os.link(self.place(key), f"{root}/{path}", follow_symlinks=False)
        for folder in folders:
            os.chmod(folder, 0o755)
            os.utime(folder, (FIXED_MTIME, FIXED_MTIME))

    def relink(self, manifest: Manifest, root: Path, paths: Collection[bytes]) -> None:
        """Mends a snapshot where it is, since other jobs may have it mounted."""
        for path in sorted(paths, key=lambda path: path in manifest):
            place = root / os.fsdecode(path)
            if is_folder(lstat(place)):
                remove_tree(place)
            if path not in manifest:
                place.unlink(missing_ok=True)
                continue
            place.parent.mkdir(parents=True, exist_ok=True)
            os.link(self.place(manifest[path]), draft := f"{self._scratch}/link", follow_symlinks=False)
            os.rename(draft, place)
            Path(draft).unlink(missing_ok=True)

    def place(self, key: str) -> str:
        return f"{self._folder}/{key[:2]}/{key[2:]}"

    def _keep(self, draft: str, key: str, *, may_exist: bool) -> None:
        place = self.place(key)
        if may_exist and os.path.lexists(place):
            os.unlink(draft)
            return
        os.utime(draft, (FIXED_MTIME, FIXED_MTIME), follow_symlinks=False)
        try:
            os.rename(draft, place)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(place), exist_ok=True)
            os.rename(draft, place)
