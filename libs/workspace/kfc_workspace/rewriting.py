"""Changing a user's files: all of them or none, each keeping its owner and permissions."""

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from kfc_workspace.files import File, Mode, is_folder, lstat, parents
from kfc_workspace.scan import Change

_EXECUTE_BITS = 0o111


def rewrite(folder: Path, changes: Sequence[Change]) -> None:
    """Each `old` is the file as it is now. Whatever needs room or permission is done before the first file changes."""
    paths = {change.path for change in changes}
    with contextlib.ExitStack() as leftovers:

        def staged(path: str, side: str, file: File | None, model: str | None) -> Path | None:
            if file is None:
                return None
            draft = _draft_for(folder, path, side, paths)
            leftovers.callback(_remove_draft, draft)
            with _naming(folder / path):
                _write(draft, file, folder / model if model else None)
            return draft

        steps = [
            (
                change.path,
                staged(change.path, "old", change.old, change.path),
                staged(change.path, "new", change.new, _model_for(change, changes)),
            )
            # A file may go where a folder was, or the reverse.
            for change in sorted(changes, key=lambda change: change.new is not None)
        ]
        with contextlib.ExitStack() as undo:
            for path, old, new in steps:
                with _naming(folder / path):
                    _swap(folder, path, new)
                undo.callback(_swap, folder, path, old)
            undo.pop_all()
    for change in changes:
        if change.new is None:
            _prune(folder, change.path)


@contextlib.contextmanager
def _naming(place: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(place)) from None


def _model_for(change: Change, changes: Sequence[Change]) -> str | None:
    """The file whose permissions the new one takes. A diff of ours shows a move as a deletion and a creation."""
    if change.old or not change.new:
        return change.path
    lines = set(change.new.data.splitlines())
    for other in changes:
        if other.old and not other.new:
            theirs = set(other.old.data.splitlines())
            if 3 * len(lines & theirs) >= len(lines | theirs):
                return other.path
    return None


def _draft_for(folder: Path, path: str, side: str, changing: set[str]) -> Path:
    """Beside the file, for the rename. The name is fixed, so that a second try removes what a killed one left."""
    place = folder
    for above in reversed([*parents(path)]):
        if above in changing or not is_folder(lstat(folder / above)):
            break
        place = folder / above
    return place / f".kfc-{side}-{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}"


def _remove_draft(draft: Path) -> None:
    if lstat(draft):
        draft.unlink()


def _write(draft: Path, file: File, model: Path | None) -> None:
    _remove_draft(draft)
    before = lstat(model) if model else None
    if file.mode is Mode.SYMLINK:
        os.symlink(file.data, draft)
        _give_owner(draft, before or draft.parent.stat())
        return
    before = before if before and stat.S_ISREG(before.st_mode) else None
    is_executable = file.mode is Mode.EXECUTABLE
    permissions = 0o600 if before else 0o777 if is_executable else 0o666
    with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, permissions)) as out:
        out.write(file.data)
        out.flush()
        if before or os.geteuid() == 0:
            _give_owner(draft, before or draft.parent.stat())
        if model and before:
            shutil.copystat(model, draft)
            os.utime(draft)
            mode = stat.S_IMODE(before.st_mode)
            if is_executable != bool(mode & stat.S_IXUSR):
                draft.chmod(mode | (mode & 0o444) >> 2 if is_executable else mode & ~_EXECUTE_BITS)
        os.fsync(out.fileno())


def _give_owner(draft: Path, like: os.stat_result) -> None:
    """Only root can give a file away, and others can give it only to a group of theirs."""
    for owner in ((-1, like.st_gid), (like.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.chown(draft, *owner, follow_symlinks=False)


def _swap(folder: Path, path: str, draft: Path | None) -> None:
    place = folder / path
    if draft is None:
        place.unlink()
        _prune(folder, path)
        return
    place.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(place)


def _prune(folder: Path, path: str) -> None:
    """As git does, for the folders that the file leaves empty."""
    for above in parents(path):
        with contextlib.suppress(OSError):
            (folder / above).rmdir()
