"""Bringing a patch's changes into a folder that may have moved on since its snapshot."""

import re
from collections.abc import Sequence
from pathlib import Path

from kfc_runtime.disk import blame_disk
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.files import File, Mode, lstat, parents
from kfc_workspace.git import clean_environment, git
from kfc_workspace.scan import Change


async def merged(changes: Sequence[Change], folder: Path, scratch: Path) -> list[Change]:
    """What is left to do to the folder's files.

    A merge with the snapshot, unlike a search for a hunk's context, knows the place of each change and whether it has
    been made. Raises `PatchDoesNotApply`.
    """
    removed = {change.path for change in changes if change.new is None}
    left = []
    for change in changes:
        blocker = next((above for above in reversed([*parents(change.path)]) if File.load(folder / above)), None)
        if blocker and change.new and blocker not in removed:
            raise PatchDoesNotApply(f"{change.path}: {blocker} is a file or a link, not a folder")
        now = None if blocker else File.load(folder / change.path)
        is_taken = not (now or blocker) and lstat(folder / change.path)
        if change.new and is_taken and not _empties(folder, change, removed):
            raise PatchDoesNotApply(f"{change.path} is in the way, and is no file")
        if (wanted := await _merged_file(change, now, scratch)) != now:
            left.append(Change(change.path, now, wanted))
    return left


def _empties(folder: Path, change: Change, removed: set[str]) -> bool:
    inside = [path for path in (folder / change.path).rglob("*") if path.is_symlink() or not path.is_dir()]
    return bool(inside) and all(str(path.relative_to(folder)) in removed for path in inside)


async def _merged_file(change: Change, now: File | None, scratch: Path) -> File | None:
    old, new = change.old, change.new
    if now and old and now != new and b"\r\n" not in old.data and 0 < now.data.count(b"\r\n") == now.data.count(b"\n"):
        # The snapshot is of a commit, and git gave the working file other line ends.
        old, new = (file and File(file.mode, re.sub(rb"\r?\n", b"\r\n", file.data)) for file in (old, new))
    if now in (old, new):
        return new
    if not (old and new and now) or Mode.SYMLINK in (old.mode, new.mode, now.mode):
        raise PatchDoesNotApply(f"{change.path} has {'changed' if now else 'gone'} since the job began")
    mode = now.mode if old.mode == new.mode else new.mode
    if now.data in (old.data, new.data) or old.data == new.data:
        return File(mode, now.data if old.data == new.data else new.data)
    for name, file in (("now", now), ("old", old), ("new", new)):
        (scratch / name).write_bytes(file.data)
    env = clean_environment(Path("/nonexistent"))
    answer = await git("merge-file", "--stdout", "now", "old", "new", cwd=scratch, env=env)
    if not answer.ok:
        blame_disk(answer.errors, scratch, on_its_word=False)
        raise PatchDoesNotApply(f"{change.path} has changed since the job began, where the patch changes it")
    return File(mode, answer.output)
