"""A workspace's files as a patch leaves them, one section after another."""

import hashlib

from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.files import File, Mode
from kfc_workspace.mending import fitting
from kfc_workspace.mending.sections import Section
from kfc_workspace.workspace import Workspace

_APPLIED = "the patch is reversed, or already applied"


class Draft:
    def __init__(self, workspace: Workspace, actions: list[str]) -> None:
        self._workspace = workspace
        self._actions = actions
        self._files: dict[str, File | None] = {}
        self._before_patch: dict[str, File | None] = {}
        """What the patch at hand has changed, as it was. Git makes a copy from that."""

    def save(self) -> None:
        self._workspace.put(self._files)
        self._files = {}

    def apply(self, section: Section) -> None:
        if section.starts_patch:
            self._before_patch = {}
        old = self._get(section.old)
        if section.kind == "copy":
            old = self._before_patch.get(section.old, old)
        try:
            new = self._patched(section, old)
        except fitting.Misfit as misfit:
            raise PatchDoesNotApply(f"{section.old}: {misfit}") from None
        if section.kind == "rename":
            self._set(section.old, None)
        if section.kind in ("rename", "copy") and self._get(section.new):
            raise PatchDoesNotApply(f"{section.new}: already exists")
        self._set(section.new, new)

    def _get(self, path: str) -> File | None:
        return self._files[path] if path in self._files else self._workspace.get(path)

    def _set(self, path: str, file: File | None) -> None:
        self._before_patch.setdefault(path, self._get(path))
        self._files[path] = file

    def _patched(self, section: Section, old: File | None) -> File | None:
        hunks = section.hunks or ()
        is_all_new = bool(hunks) and all(not hunk.start and not hunk.old for hunk in hunks)
        if section.kind == "create" or (old is None and is_all_new and not (section.is_from_git or section.is_placed)):
            data = fitting.patched(b"", hunks, self._actions)
            if old:
                raise fitting.Misfit(_APPLIED if old.data == data else "already exists")
            # Where a patch has no modes, a file that it deletes and writes anew keeps its own.
            replaced = self._before_patch.get(section.new)
            kept = replaced.mode if replaced and replaced.mode is not Mode.SYMLINK else Mode.PLAIN
            return File(section.mode or kept, data)
        if old is None:
            is_done = section.kind == "delete" or (section.kind == "rename" and self._get(section.new))
            raise fitting.Misfit("no such file" + f"; perhaps {_APPLIED}" * bool(is_done))
        if section.hunks is None:
            if section.ids and not _has_id(old, section.ids[0]):
                raise fitting.Misfit("it is not the file that the patch deletes")
            return None
        data = self._text(section, old)
        if section.kind == "delete" and data:
            raise fitting.Misfit("it holds more than the patch deletes")
        return None if section.kind == "delete" else File(section.mode or old.mode, data)

    def _text(self, section: Section, old: File) -> bytes:
        hunks = section.hunks or ()
        if old.mode is Mode.SYMLINK and hunks and not section.is_from_git:
            raise fitting.Misfit("it is a symbolic link; patch the file that it leads to")
        if section.ids and not _has_id(old, section.ids[0]):
            # Its context may fit a second time, further on.
            if _has_id(old, section.ids[1]) and fitting.is_applied(old.data, hunks):
                raise fitting.Misfit(_APPLIED)
            if hunks and not any(hunk.old for hunk in hunks):
                raise fitting.Misfit("the patch has no context, and was made from another version of the file")
        try:
            return fitting.patched(old.data, hunks, self._actions)
        except fitting.Misfit:
            if fitting.is_applied(old.data, hunks):
                raise fitting.Misfit(_APPLIED) from None
            raise


def _has_id(file: File, start: str) -> bool:
    """Git may store a file with other line ends than it has on disk."""
    blobs = (b"blob %d\0%s" % (len(data), data) for data in (file.data, file.data.replace(b"\r\n", b"\n")))
    return any(hashlib.new(name, blob).hexdigest().startswith(start) for blob in blobs for name in ("sha1", "sha256"))
