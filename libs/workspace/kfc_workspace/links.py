"""Symbolic links that lead out of a tree. No build can follow one, since a sandbox sees only the snapshot."""

import os
from pathlib import Path

from kfc_text.showing import listed, readable
from kfc_workspace.confine import is_system
from kfc_workspace.files import walk

SETTING = "KFC_LINKED_FOLDERS"

_MAX_LINKS = 40
_MAX_NAMED = 5


def stays_inside(root: Path, link: str) -> bool:
    """At every step of the way, since the tree is mounted and copied to other places."""
    at: list[str] = []
    ahead = link.split("/")
    followed = 0
    while ahead and followed <= _MAX_LINKS:
        part = ahead.pop(0)
        if part == "..":
            if not at:
                return False
            at.pop()
        elif part not in ("", "."):
            if not os.path.islink(place := "/".join([str(root), *at, part])):
                at.append(part)
            elif (target := os.readlink(place)).startswith("/"):
                return False
            else:
                ahead[:0] = target.split("/")
                followed += 1
    return followed <= _MAX_LINKS


def out_of_reach(snapshot: Path) -> str | None:
    """Names the links that a build cannot follow, with the remedy. Blocks for a moment, and reads nothing outside."""
    leaving = sorted(path for path, entry in walk(snapshot) if entry.is_symlink() and not stays_inside(snapshot, path))
    targets = {path: os.readlink(snapshot / path) for path in leaving}
    broken = [f"{path} -> {to}" for path, to in targets.items() if not is_system(Path(os.path.normpath(to)))]
    if not broken:
        return None
    named = listed([readable(os.fsencode(link)) for link in broken], _MAX_NAMED)
    remedy = f"copy in what it needs, or name the folders that they lead to in {SETTING}"
    return f"a build cannot follow links that leave the tree ({named}); {remedy}"
