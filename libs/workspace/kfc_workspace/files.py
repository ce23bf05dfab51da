"""Small file operations that snapshots and workspaces share."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from kfc_runtime.locks import try_lock

# Well short of the 4096 bytes at which Linux refuses a path.
_DEEP_PATH_BYTES = 3000
_CHUNK_BYTES = 1 << 20


class Mode(IntEnum):
    """The kinds of file that a patch can tell apart, by git's numbers."""

    PLAIN = 0o100644
    EXECUTABLE = 0o100755
    SYMLINK = 0o120000

    @classmethod
    def from_git(cls, digits: str) -> "Mode":
        return cls.SYMLINK if digits.startswith("12") else cls.EXECUTABLE if int(digits, 8) & 0o100 else cls.PLAIN


def mode_of(status: os.stat_result) -> Mode | None:
    """None for folders, devices, sockets and pipes."""
    if stat.S_ISREG(status.st_mode):
        return Mode.EXECUTABLE if status.st_mode & stat.S_IXUSR else Mode.PLAIN
    return Mode.SYMLINK if stat.S_ISLNK(status.st_mode) else None


@dataclass(frozen=True)
class File:
    mode: Mode
    data: bytes
    """For a symbolic link, its target."""

    @classmethod
    def load(cls, path: Path) -> "File | None":
        status = lstat(path)
        mode = mode_of(status) if status else None
        if mode is None:
            return None
        return cls(mode, os.fsencode(os.readlink(path)) if mode is Mode.SYMLINK else path.read_bytes())

    def create(self, path: Path) -> None:
        if self.mode is Mode.SYMLINK:
            os.symlink(self.data, path)
            return
        with path.open("xb") as file:
            file.write(self.data)
            os.fchmod(file.fileno(), stat.S_IMODE(self.mode))


def lstat(path: Path | str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_folder(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def can_enter(folder: Path) -> bool:
    """For a path from another machine or user, where `Path.is_dir` may raise."""
    return folder.is_absolute() and os.path.isdir(folder) and os.access(folder, os.R_OK | os.X_OK)


def parents(path: str) -> Iterator[str]:
    """The folders above a relative path, innermost first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def folders_of(paths: Iterable[str]) -> set[str]:
    """All that are above these files, without the root."""
    leaves = {path.rpartition("/")[0] for path in paths} - {""}
    return leaves.union(*map(parents, leaves))


def walk(
    root: Path, enters: Callable[[os.DirEntry[str]], bool] = lambda _: True
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """All but the folders, each with its relative path. No link is followed, and a folder that has gone is empty."""
    pending = [""]
    while pending:
        folder = pending.pop()
        with contextlib.suppress(FileNotFoundError), os.scandir(f"{root}/{folder}") as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield folder + entry.name, entry
                elif enters(entry):
                    pending.append(f"{folder}{entry.name}/")


def chunks_of(place: str, mode: Mode) -> Iterator[bytes]:
    if mode is Mode.SYMLINK:
        yield os.fsencode(os.readlink(place))
        return
    handle = os.open(place, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        while chunk := os.read(handle, _CHUNK_BYTES):
            yield chunk
    finally:
        os.close(handle)


def remove_tree(folder: Path) -> None:
    """Unlike `shutil.rmtree`, this copes with what overlayfs and commands leave: folders of mode 0, and any depth."""
    pending = [str(folder)]
    opened = set()
    failures = []
    while pending:
        path = pending.pop()
        try:
            if not _removed_if_empty(path, last_try=path in opened):
                opened.add(path)
                inner = _remove_files(path)
                pending += [path, *(_lifted(p, folder) if len(os.fsencode(p)) > _DEEP_PATH_BYTES else p for p in inner)]
        except OSError as error:
            failures.append(error)
    if failures:
        raise failures[0]


def _removed_if_empty(folder: str, *, last_try: bool) -> bool:
    try:
        os.rmdir(folder)
    except FileNotFoundError:
        pass
    except OSError:
        if last_try:
            raise
        return False
    return True


def _lifted(path: str, top: Path) -> str:
    os.chmod(path, stat.S_IRWXU)
    os.rename(path, nearer := tempfile.mkdtemp(dir=top))
    return nearer


def _remove_files(folder: str) -> list[str]:
    """Returns the folders that are left."""
    inner = []
    with contextlib.suppress(FileNotFoundError):
        os.chmod(folder, stat.S_IRWXU)
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False):
                inner.append(entry.path)
            else:
                os.unlink(entry.path)
    return inner


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder that goes when the block ends. If its process is killed, the next user of `parent` removes it."""
    parent.mkdir(parents=True, exist_ok=True)
    _sweep(parent)
    while True:
        handle, name = tempfile.mkstemp(dir=parent, suffix=".lock")
        os.close(handle)
        lock = try_lock(Path(name))
        if lock and os.fstat(lock.fileno()).st_nlink:
            break
        # Another process swept the file in the instant before we held it.
    folder = Path(name).with_suffix("")
    with lock:
        try:
            folder.mkdir()
            yield folder
        finally:
            remove_tree(folder)
            Path(name).unlink(missing_ok=True)


def _sweep(parent: Path) -> None:
    for path in parent.glob("*.lock"):
        if lock := try_lock(path):
            with lock, contextlib.suppress(OSError):
                remove_tree(path.with_suffix(""))
                path.unlink()
