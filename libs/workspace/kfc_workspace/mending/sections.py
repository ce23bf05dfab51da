"""What a patch says of one file, whatever form it said it in."""

from dataclasses import dataclass
from typing import Literal

from kfc_workspace.files import Mode
from kfc_workspace.git import quote


@dataclass(frozen=True)
class Hunk:
    lines: tuple[bytes, ...]
    """Each with its sign, and with its line end if it has one."""
    start: int | None = None
    """How many lines of the old file come before it, if the patch says."""
    anchors: tuple[bytes, ...] = ()
    """Lines that it comes after."""
    at_end: bool = False

    @property
    def old(self) -> list[bytes]:
        return [line[1:] for line in self.lines if not line.startswith(b"+")]

    @property
    def new(self) -> list[bytes]:
        return [line[1:] for line in self.lines if not line.startswith(b"-")]


@dataclass(frozen=True, kw_only=True)
class Section:
    old: str
    new: str
    """Where the patch has no name for one side, it has that of the other."""
    kind: Literal["change", "create", "delete", "rename", "copy"] = "change"
    hunks: tuple[Hunk, ...] | None = ()
    """None for a deletion that does not quote the file."""
    mode: Mode | None = None
    """None keeps the file's."""
    ids: tuple[str, str] | None = None
    """The starts of git's ids for the file, before and after."""
    binary: bytes = b""
    is_from_git: bool = False
    is_placed: bool = False
    """The names are paths in the tree, with no folder to strip."""
    starts_patch: bool = False
    """Other text comes before it, as between the patches of a series."""

    def for_git(self) -> bytes:
        """A binary section, which only git can apply."""
        lines = [b"diff --git %s %s" % (quote(f"a/{self.old}"), quote(f"b/{self.new}"))]
        mode = self.mode or Mode.PLAIN
        if self.kind in ("rename", "copy"):
            kind = self.kind.encode()
            lines += [b"%s from %s" % (kind, quote(self.old)), b"%s to %s" % (kind, quote(self.new))]
        if self.kind in ("create", "delete"):
            lines.append(b"%s file mode %o" % (b"new" if self.kind == "create" else b"deleted", mode))
        elif self.mode:
            lines.append(b"new mode %o" % mode)
        if self.ids:
            lines.append(f"index {'..'.join(self.ids)}".encode())
        return b"".join(line + b"\n" for line in lines) + self.binary
