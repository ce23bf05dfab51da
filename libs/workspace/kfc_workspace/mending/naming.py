"""Which files a patch's names mean. That is settled by which files exist, never by where the hunks happen to fit."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.layers import MOUNT_POINT
from kfc_workspace.mending.sections import Section
from kfc_workspace.workspace import Workspace


@dataclass(frozen=True)
class _Reading:
    strip: int
    folder: str = ""
    """Where the tree is in what the names start from."""

    def path(self, name: str) -> str:
        """Empty if this reading has none for the name."""
        path = "/".join(_parts(name)[self.strip :])
        return path.removeprefix(self.folder) if path.startswith(self.folder) else ""


def placed(sections: list[Section], workspace: Workspace, origin: str, actions: list[str]) -> list[Section]:
    """The sections, with paths in the tree for names."""
    if not sections:
        return []
    names = _Names(sections, workspace, origin)
    reading = names.reading()
    if reading.folder or reading.strip > 1:
        dropped = reading.folder or "/".join(_parts(sections[0].new)[: reading.strip]) + "/"
        actions.append(f"took {dropped} off the paths")
    found = [names.resolved(section, reading) for section in sections]
    if folder := names.subfolder_for(found):
        actions.append(f"took the paths to start at {folder}")
        found = [replace(section, old=folder + section.old, new=folder + section.new) for section in found]
    return found


def _parts(name: str) -> list[str]:
    return [part for part in name.split("/") if part not in ("", ".")]


def _needing_a_file(sections: list[Section]) -> list[Section]:
    """A series may go on to change a file that it has made."""
    made, found = set(), []
    for section in sections:
        if section.kind != "create" and tuple(_parts(section.old)[-1:]) not in made:
            found.append(section)
        if section.kind in ("create", "rename", "copy"):
            made.add(tuple(_parts(section.new)[-1:]))
    return found


class _Names:
    def __init__(self, sections: list[Section], workspace: Workspace, origin: str) -> None:
        self._sections = sections
        self._needy = _needing_a_file(sections)
        self._workspace = workspace
        self._origin = _parts(origin)

    def reading(self) -> _Reading:
        first = next((section for section in self._sections if section.old != section.new), self._sections[0])
        old, new = _parts(first.old), _parts(first.new)
        has_prefix = min(len(old), len(new)) > 1 and (old[0] != new[0] or old[0] in ("a", "b"))
        starts_at_top = first.is_from_git or (has_prefix and {old[0], new[0]} <= {"a", "b"})
        shorter, longer = sorted(("/".join(old[1:]), "/".join(new[1:])), key=len)
        likely = _Reading(int(has_prefix and not first.is_placed and (starts_at_top or longer.startswith(shorter))))
        for reading in self._from_above(likely.strip):
            fits = self._finds(reading) == len(self._needy) if self._needy else not self._has(reading.folder)
            if fits and not self._finds(likely):
                return reading
        if self._finds(likely) or not self._needy:
            return likely
        if not (first.is_from_git and old[:1] != new[:1]) and self._finds(other := _Reading(1 - likely.strip)):
            return other
        # `diff` names files as they were typed. Git's names start at the top, so theirs are of another project.
        deeper = () if starts_at_top or first.is_placed else map(_Reading, range(2, max(len(old), len(new))))
        return next((reading for reading in deeper if self._finds(reading) == len(self._needy)), likely)

    def _from_above(self, strip: int) -> Iterator[_Reading]:
        """The tree may be a folder of the repository in which the patch was made."""
        folders = ["/".join(self._origin[start:]) + "/" for start in range(len(self._origin))]
        for folder in [*folders, f"{MOUNT_POINT[1:]}/"] if self._sections[0].new.startswith("/") else folders:
            if any(_Reading(strip, folder).path(section.new) for section in self._sections):
                yield _Reading(strip, folder)

    def _has(self, path: str) -> bool:
        return bool(path) and self._workspace.has(path.removesuffix("/"))

    def _finds(self, reading: _Reading) -> int:
        """How many files are there. One outside the reading's folder cannot be, and is refused later by name."""
        paths = [(reading.path(section.old), reading.path(section.new)) for section in self._needy]
        found = sum(any(map(self._has, pair)) for pair in paths)
        return found + sum(not any(pair) for pair in paths) if found and reading.folder else found

    def resolved(self, section: Section, reading: _Reading) -> Section:
        old, new = reading.path(section.old), reading.path(section.new)
        if section.kind not in ("rename", "copy"):
            # As for patch(1), `x.c.orig` and `x.c`, or `x.c` and `/tmp/new.c`, are one file.
            names = [old, new] if section.kind == "delete" or new.startswith(old) else [new, old]
            names = [new] if section.kind == "create" else names
            old = new = next(filter(self._has, names), next(filter(None, names), ""))
        if not (old and new):
            name = "/".join(_parts(section.new if old else section.old)[reading.strip :]) or section.new
            raise PatchDoesNotApply(f"{name} is outside the tree, which is the patch's {reading.folder or 'top'}")
        return replace(section, old=old, new=new)

    def subfolder_for(self, sections: list[Section]) -> str:
        """For a patch that was made in a folder of the tree, if only one has all of its files."""
        paths = [section.old for section in _needing_a_file(sections)]
        if not paths or any(map(self._has, paths)):
            return ""
        ending = os.fsencode(f"/{paths[0]}")
        files = self._workspace.tree.manifest()
        starts = [os.fsdecode(path[: 1 - len(ending)]) for path in files if path.endswith(ending)]
        folders = sorted(folder for folder in starts if all(self._has(folder + path) for path in paths))
        if len(folders) > 1:
            raise PatchDoesNotApply(f"{paths[0]}: no such file; it could be that in {', '.join(folders[:5])}")
        return folders[0] if folders else ""
