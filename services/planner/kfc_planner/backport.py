"""Carrying a past fix over to a job's tree."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from kfc_history.cases import Fix
from kfc_planner.hunks import Misfit, patched
from kfc_text.diffs import NO_FILE
from kfc_workspace.diffs import PatchDoesNotApply, changes
from kfc_workspace.git import Answer
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import Tree
from kfc_workspace.workspace import DiffTooLarge, Workspace

_HASH = re.compile(r"[0-9a-fA-F]{7,64}")
_NOT_BUILT = ("Documentation/", "tools/", "MAINTAINERS")
"""These parts of a fix do nothing for the crash, and are the likeliest not to fit."""


async def backport(series: Sequence[Fix], tree: Tree, scratch: Path) -> bytes:
    """The diff, which is empty if the tree has the fix. Raises `Misfit` for a fix that cannot be carried over.

    The files decide whether the tree has a fix, as a commit may have been reverted. Git decides if they cannot.
    """
    workspace = Workspace(tree, scratch / "workspace")
    for fix in series:
        try:
            await apply_loosely(await _diff_of(fix, tree, scratch), workspace, _NOT_BUILT)
        except (Misfit, PatchDoesNotApply) as refusal:
            merged = await _ask_git(fix, tree, scratch, "merge-base", "--is-ancestor", fix.commit, "HEAD")
            if not (merged and merged.ok):
                raise Misfit(str(refusal)) from None
    try:
        return await workspace.diff()
    except DiffTooLarge as excess:
        raise Misfit(str(excess)) from None


async def _diff_of(fix: Fix, tree: Tree, scratch: Path) -> bytes:
    if fix.diff.strip():
        return fix.diff.encode(errors="backslashreplace")
    shown = await _ask_git(fix, tree, scratch, "show", "--format=", "--no-renames", f"{fix.commit}^{{commit}}", "--")
    if not (shown and shown.ok):
        raise Misfit("neither the history nor the tree's repository has its diff")
    return shown.output


async def _ask_git(fix: Fix, tree: Tree, scratch: Path, *arguments: str) -> Answer | None:
    """A stable tree's repository often holds mainline's commits too."""
    if tree.history is None or not _HASH.fullmatch(fix.commit):
        return None
    return await tree.history.lend_to(scratch / "git")(*arguments)


async def apply_loosely(diff: bytes, workspace: Workspace, left_out: tuple[str, ...] = ()) -> None:
    """Makes the changes that the files lack, even among other lines. Raises `Misfit` or `PatchDoesNotApply`."""
    texts = await in_thread(partial(_fitted, diff, workspace, left_out))
    if texts is None:
        await workspace.apply(diff)
    for path, text in (texts or {}).items():
        workspace.write(path, text.encode(errors="surrogateescape"))


def _fitted(diff: bytes, workspace: Workspace, left_out: tuple[str, ...]) -> dict[str, str] | None:
    """The new text of each file. None for a fix that renames or deletes files, which git must apply as it is."""
    files = [file for file in changes(diff) if not file.path.startswith(left_out)]
    if not files:
        raise Misfit("its diff changes no kernel source")
    if any(not file or file.target_file == NO_FILE or file.is_rename for file in files):
        return None
    texts: dict[str, str] = {}
    for file in files:
        old = texts.get(file.path) or _read(workspace, file.path)
        if old is None and file.source_file != NO_FILE:
            raise Misfit(f"this tree has no {file.path}")
        try:
            texts[file.path] = patched(old or "", file)
        except Misfit as misfit:
            raise Misfit(f"in {file.path}, {misfit}") from None
    return texts


def _read(workspace: Workspace, path: str) -> str | None:
    try:
        return workspace.read(path).decode(errors="surrogateescape")
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise Misfit(f"{path} cannot be read ({error})") from None
