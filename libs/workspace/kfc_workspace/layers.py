"""An overlay's merged view, read and written from the host while it is not mounted."""

import errno
import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kfc_workspace.files import File, is_folder, lstat, parents, remove_tree

MOUNT_POINT = "/src"

_MAX_LINKS = 40


class OutsideWorkspace(PermissionError):
    def __init__(self, path: str) -> None:
        super().__init__(errno.EACCES, f"Outside the source tree at {MOUNT_POINT}", path)


def os_error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


def is_whiteout(status: os.stat_result) -> bool:
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == 0


def is_opaque(folder: Path) -> bool:
    try:
        return os.getxattr(folder, "user.overlay.opaque", follow_symlinks=False) == b"y"
    except OSError:
        return False


@dataclass(frozen=True)
class Layers:
    """Except for `resolve`, the methods take plain relative paths and never follow a symbolic link."""

    lower: Path
    upper: Path

    def resolve(self, path: str) -> str:
        """Follow `..` and links as the sandbox would. The result need not exist."""
        if "\0" in path:
            raise os_error(errno.EINVAL, path)
        root = [MOUNT_POINT.lstrip("/")]
        here = [] if path.startswith("/") else list(root)
        pending = path.split("/")[::-1]
        links = 0
        while pending:
            name = pending.pop()
            if name == "..":
                del here[-1:]
            elif name not in ("", "."):
                here.append(name)
                if here[:1] != root:
                    raise OutsideWorkspace(path)
                places = self.locate("/".join(here[1:]))
                if places and places[0].is_symlink():
                    if (links := links + 1) > _MAX_LINKS:
                        raise os_error(errno.ELOOP, path)
                    target = os.readlink(places[0])
                    here = [] if target.startswith("/") else here[:-1]
                    pending += target.split("/")[::-1]
        if not here:
            raise OutsideWorkspace(path)
        return "/".join(here[1:])

    def locate(self, path: str) -> list[Path]:
        """Where on the host the path is, topmost first. Only a folder can be in both layers."""
        places = [self.upper, self.lower]
        for name in path.split("/") if path else ():
            folders, places = [place for place in places if is_folder(lstat(place))], []
            for folder in folders:
                status = lstat(folder / name)
                if status is None:
                    continue
                if not is_folder(status):
                    places = places if places or is_whiteout(status) else [folder / name]
                    break
                places.append(folder / name)
                if is_opaque(folder / name):
                    break
        return places

    def get(self, path: str) -> File | None:
        places = self.locate(path)
        return File.load(places[0]) if places else None

    def is_folder(self, path: str) -> bool:
        places = self.locate(path)
        return bool(places) and is_folder(lstat(places[0]))

    def names(self, folder: str) -> list[str]:
        """Folders end in a slash."""
        found = {entry.name: entry.lstat() for place in reversed(self.locate(folder)) for entry in place.iterdir()}
        return sorted(name + "/" * is_folder(status) for name, status in found.items() if not is_whiteout(status))

    def put(self, path: str, file: File) -> None:
        if self.is_folder(path):
            raise os_error(errno.EISDIR, path)
        self._create_parents(path)
        draft = self.upper.with_name("draft")
        draft.unlink(missing_ok=True)
        file.create(draft)
        draft.replace(self.upper / path)

    def update(self, files: Mapping[str, File | None]) -> set[str]:
        """Deletes those that are None, and any folder in a file's way. Returns the paths that are new."""
        before = {path: self.get(path) for path in files}
        for path, file in files.items():
            if before[path] and not file:
                self.delete(path)
        for path, file in files.items():
            if file and file != before[path]:
                if self.is_folder(path):
                    self.delete(path)
                self.put(path, file)
        return {path for path, file in files.items() if file and not before[path]}

    def delete(self, path: str) -> None:
        self._create_parents(path)
        place = self.upper / path
        if is_folder(lstat(place)):
            remove_tree(place)
        place.unlink(missing_ok=True)
        if self.locate(path):
            _create_whiteout(place)

    def _create_parents(self, path: str) -> None:
        for folder in reversed(list(parents(path))):
            place = self.upper / folder
            status = lstat(place)
            if is_folder(status):
                continue
            if self.locate(folder) and not self.is_folder(folder):
                raise os_error(errno.ENOTDIR, path)
            place.unlink(missing_ok=True)
            place.mkdir()
            if status is not None:
                # The folder had been deleted, and its old files must not come back with it.
                for name in self.names(folder):
                    _create_whiteout(place / name)


def _create_whiteout(place: Path) -> None:
    os.mknod(place, stat.S_IFCHR, 0)
