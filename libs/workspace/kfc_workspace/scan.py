"""Finding a workspace's changes by reading its upper layer alone, and writing them as a diff."""

import os
import re
import stat
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from kfc_schemas.errors import KfcError
from kfc_schemas.sizes import MAX_CHANGED_BYTES
from kfc_workspace.files import File, folders_of, is_folder, lstat, mode_of, parents
from kfc_workspace.git import clean_environment, create_git_dir, git, quote
from kfc_workspace.ignores import Ignores
from kfc_workspace.layers import Layers, is_opaque
from kfc_workspace.threads import in_thread

_ARTEFACT = re.compile(
    r"\.(o|a|ko|so|pyc|gcno|gcda|orig|rej|swp|mod\.c)$|~$|(^|/)(\.[^/]+\.(cmd|o\.d)$|a\.out$|__pycache__/)"
)
_TOOL_OUTPUT = re.compile(
    r"(^|/)(\.kfc-\w+|node_modules|CMakeFiles|\.deps|\.gradle|\.hypothesis|autom4te\.cache|[^/]+\.egg-info)/"
    r"|(^|/)(CMakeCache\.txt|CTestTestfile\.cmake|cmake_install\.cmake|\.coverage|\.ninja_(log|deps))$"
    r"|(^|/)Testing/Temporary/|\.(class|lo|la|trs)$"
)
_CREDENTIAL = re.compile(r"(^|/)(\.env(\.local)?|\.netrc|\.pypirc|\.git-credentials|id_(rsa|ecdsa|ed25519))$")
# A new folder that holds one of these belongs to a tool, whatever its name.
FOLDER_MARKS = ("CMakeCache.txt", "meson-private", "CACHEDIR.TAG", "pyvenv.cfg", "maven-status", "config.status")
ELF_MAGIC = b"\x7fELF"


class DiffTooLarge(KfcError):
    pass


@dataclass(frozen=True)
class Change:
    path: str
    old: File | None
    new: File | None


class Scan:
    """One pass over the upper layer. `kept` are new files that count whatever their names."""

    def __init__(self, layers: Layers, kept: Collection[str]) -> None:
        self._layers = layers
        self._kept = set(kept)
        self._kept_folders = folders_of(kept)
        self._ignores = Ignores(self._read_rules)
        self._bytes = 0

    def changes(self) -> list[Change]:
        found = []
        for path, in_upper, in_lower in self._candidates():
            if not in_lower and self.leaves_out(path):
                continue
            old = self._load(self._layers.lower / path) if in_lower else None
            new = self._load(self._layers.upper / path) if in_upper else None
            if old != new:
                found.append(Change(path, old, new))
                self._bytes += sum(len(file.data) for file in (old, new) if file)
        return sorted(found, key=lambda change: change.path)

    def leaves_out(self, new_path: str) -> bool:
        if ".git" in new_path.lower().split("/"):
            return True
        if new_path in self._kept:
            return False
        if any(kind.search(new_path) for kind in (_ARTEFACT, _TOOL_OUTPUT, _CREDENTIAL)):
            return True
        if self._ignores.covers_file(new_path) or any(map(self._belongs_to_tool, parents(new_path))):
            return True
        place = self._layers.upper / new_path
        if place.is_symlink():
            return False
        _make_accessible(place)
        with place.open("rb") as file:
            return file.read(len(ELF_MAGIC)) == ELF_MAGIC

    def _candidates(self) -> Iterator[tuple[str, bool, bool]]:
        """Each path that may differ, and whether it is a file in the upper layer and in the lower."""
        pending = [("", True, True, False)]
        while pending:
            folder, has_upper, has_lower, hides_lower = pending.pop()
            upper, lower = self._layers.upper / folder, self._layers.lower / folder
            names = set()
            if has_upper:
                _make_accessible(upper)
                names.update(os.listdir(upper))
            hides_lower = hides_lower or not has_upper or is_opaque(upper)
            if has_lower and hides_lower:
                names.update(os.listdir(lower))
            for name in names - {".git"}:
                path = folder + name
                above = lstat(upper / name) if has_upper else None
                below = lstat(lower / name) if has_lower else None
                files = (bool(above and mode_of(above)), bool(below and mode_of(below)))
                if any(files):
                    yield path, *files
                if is_folder(below) or (is_folder(above) and self._enters(path)):
                    pending.append((f"{path}/", is_folder(above), is_folder(below), hides_lower))

    def _enters(self, new_folder: str) -> bool:
        if new_folder in self._kept_folders:
            return True
        return not (self._ignores.covers_folder(new_folder) or self._belongs_to_tool(new_folder))

    def _belongs_to_tool(self, folder: str) -> bool:
        if os.path.lexists(self._layers.lower / folder):
            return False
        marks = (self._layers.upper / folder / mark for mark in FOLDER_MARKS)
        return bool(_TOOL_OUTPUT.search(f"{folder}/")) or any(map(os.path.lexists, marks))

    def _read_rules(self, path: str) -> bytes:
        places = self._layers.locate(path)
        file = self._load(places[0]) if places else None
        return file.data if file else b""

    def _load(self, place: Path) -> File | None:
        if self._bytes + place.lstat().st_size > MAX_CHANGED_BYTES:
            raise DiffTooLarge(f"the changed files hold more than {MAX_CHANGED_BYTES >> 20} MiB")
        _make_accessible(place)
        return File.load(place)


def _make_accessible(place: Path) -> None:
    """A sandboxed command can take our own permissions away."""
    mode = place.lstat().st_mode
    needed = stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR
    if mode & needed != needed and not stat.S_ISLNK(mode):
        place.chmod(stat.S_IMODE(mode) | needed)


async def render(changes: list[Change], scratch: Path) -> bytes:
    """Git compares two commits that hold only the changed files, so it gets names, modes and binary files right."""
    await in_thread(create_git_dir, scratch)
    env = clean_environment(scratch)
    stream = _commit("old", {c.path: c.old for c in changes}) + _commit("new", {c.path: c.new for c in changes})
    (await git("-c", "core.fsync=none", "fast-import", "--quiet", cwd=scratch, env=env, stdin=stream)).checked()
    options = ("-r", "--patch", "--binary", "--no-renames", "--abbrev=12")
    return (await git("diff-tree", *options, "old", "new", cwd=scratch, env=env)).checked().output


def _commit(branch: str, files: dict[str, File | None]) -> bytes:
    parts = [b"commit refs/heads/%s\ncommitter KFC <> 0 +0000\ndata 0\n" % branch.encode()]
    for path, file in files.items():
        if file:
            parts += [b"M %o inline %s\ndata %d\n" % (file.mode, quote(path), len(file.data)), file.data, b"\n"]
    return b"".join(parts)
