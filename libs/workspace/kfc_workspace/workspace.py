"""A private copy-on-write view of a snapshot."""

import errno
import os
from collections.abc import Mapping
from pathlib import Path

from kfc_workspace.confine import Overlay
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.files import File, Mode, remove_tree
from kfc_workspace.layers import MOUNT_POINT, Layers, OutsideWorkspace, os_error
from kfc_workspace.patching import apply_patch, put_files, require_plain
from kfc_workspace.scan import Change, DiffTooLarge, Scan, render
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import Tree

__all__ = ["MOUNT_POINT", "DiffTooLarge", "OutsideWorkspace", "PatchDoesNotApply", "Workspace"]


class Workspace:
    """Do one thing at a time with it, and none while a command has its overlay mounted.

    Paths are relative to the tree or start with /src. A bad one raises the `OSError` that `open` would; one that
    leads out of the tree, by `..` or by a link, raises `OutsideWorkspace`.
    """

    def __init__(self, tree: Tree, directory: Path) -> None:
        """`directory` is the workspace's own. Changes that it already holds stay."""
        self.tree = tree
        self.directory = directory.absolute()
        self.overlay = Overlay.kept_in(self.directory, tree.path)
        self._layers = Layers(tree.path, self.overlay.upper)
        self._scratch = self.directory / "scratch"
        self._kept_file = self.directory / "kept"
        self._last: tuple[list[Change], bytes] = ([], b"")

    def resolve(self, path: str) -> str:
        """The plain relative path, which is empty for the root."""
        return self._layers.resolve(path)

    def read(self, path: str) -> bytes:
        return self.place(path).read_bytes()

    def place(self, path: str) -> Path:
        """Where on the host a file can be read. It is a plain file, never a link or a pipe."""
        places = self._layers.locate(self.resolve(path))
        if not places:
            raise os_error(errno.ENOENT, path)
        if not places[0].is_file():
            raise os_error(errno.EISDIR if places[0].is_dir() else errno.EINVAL, path)
        return places[0]

    def size(self, path: str) -> int:
        return self.place(path).stat().st_size

    def names(self, folder: str) -> list[str]:
        """What a folder holds, sorted. Folders end in a slash."""
        plain = self.resolve(folder)
        if not self._layers.is_folder(plain):
            raise os_error(errno.ENOTDIR if self._layers.locate(plain) else errno.ENOENT, folder)
        return self._layers.names(plain)

    def write(self, path: str, data: bytes) -> None:
        """Creates missing folders. An existing file keeps its mode."""
        plain = self.resolve(path)
        old = self._layers.get(plain)
        self._layers.put(plain, File(old.mode if old else Mode.PLAIN, data))

    def leaves_out(self, path: str) -> bool:
        """Whether this file is new, and ignored or a build artefact, so that `diff` does not show it."""
        plain = self.resolve(path)
        is_new = self._layers.locate(plain) and not os.path.lexists(self.tree.path / plain)
        return bool(is_new) and self._scan().leaves_out(plain)

    def has(self, path: str) -> bool:
        """Like `get` and `put`, this takes a path as a patch has it: a plain one, in which no link is followed."""
        try:
            require_plain(path)
        except PatchDoesNotApply:
            return False
        return bool(self._layers.locate(path))

    def get(self, path: str) -> File | None:
        require_plain(path)
        return self._layers.get(path)

    def put(self, files: Mapping[str, File | None]) -> None:
        """As `apply`. None deletes a file."""
        self._keep(put_files(self._layers, files))

    async def apply(self, diff: bytes) -> None:
        """All or nothing, for a diff as git writes it. Files that it creates stay in `diff`, even if ignored."""
        self._keep(await apply_patch(self._layers, diff, self._scratch))

    def _keep(self, created: set[str]) -> None:
        if created:
            with self._kept_file.open("ab") as file:
                file.writelines(os.fsencode(path) + b"\0" for path in created)

    async def changes(self) -> list[Change]:
        """Raises `DiffTooLarge` rather than fill the memory, as does `diff`."""
        try:
            return await in_thread(lambda: self._scan().changes())
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                raise DiffTooLarge("a new path is too long") from None
            raise

    async def diff(self) -> bytes:
        changes = await self.changes()
        if not changes:
            return b""
        if changes != self._last[0]:
            await in_thread(remove_tree, self._scratch)
            self._last = (changes, await render(changes, self._scratch))
        return self._last[1]

    async def remove(self) -> None:
        await in_thread(remove_tree, self.directory)

    def _scan(self) -> Scan:
        kept = self._kept_file.read_bytes() if self._kept_file.exists() else b""
        return Scan(self._layers, os.fsdecode(kept).split("\0")[:-1])
