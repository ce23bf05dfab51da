"""Symbolic links that lead out of a tree. No build can follow one, since a sandbox sees only the snapshot."""

import os
from collections.abc import Iterator
from pathlib import Path

from kfc_text.showing import one_line, readable
from kfc_workspace.confine import hidden_paths, system_paths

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
    targets = {path: os.readlink(snapshot / path) for path in _links_in(snapshot) if not stays_inside(snapshot, path)}
    broken = [f"{path} -> {target}" for path, target in sorted(targets.items()) if not _is_in_sandbox(target)]
    if not broken:
        return None
    more = f" and {len(broken) - _MAX_NAMED} more" if broken[_MAX_NAMED:] else ""
    named = ", ".join(one_line(readable(os.fsencode(link)), 120) for link in broken[:_MAX_NAMED])
    remedy = f"copy in what it needs, or name the folders that they lead to in {SETTING}"
    return f"a build cannot follow links that leave the tree ({named}{more}); {remedy}"


def _links_in(root: Path) -> Iterator[str]:
    pending = [""]
    while pending:
        folder = pending.pop()
        for entry in list(os.scandir(root / folder)):
            if entry.is_symlink():
                yield folder + entry.name
            elif entry.is_dir():
                pending.append(f"{folder}{entry.name}/")


def _is_in_sandbox(target: str) -> bool:
    place = Path(os.path.normpath(target))
    return any(map(place.is_relative_to, system_paths())) and not any(map(place.is_relative_to, hidden_paths()))
