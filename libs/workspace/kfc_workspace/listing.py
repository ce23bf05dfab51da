"""Which of a folder's files belong in its snapshot."""

import asyncio
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from kfc_runtime.keys import holds_any, own_keys
from kfc_schemas.errors import BadInput
from kfc_workspace import kbuild
from kfc_workspace.files import folders_of, walk
from kfc_workspace.ignores import Ignores, compile_rules, has_blanket
from kfc_workspace.repository import Repository

_SETTINGS_NAME = re.compile(r"(^|/)\.env[^/]*$|\.env$")
_SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class Listing:
    paths: set[str]
    """Some may be gone from the disk, as a tracked file can be. None lies beyond a link."""
    commit: str | None
    tracked: set[str] = field(default_factory=set)


async def list_folder(folder: Path, cache: Path) -> Listing:
    """`cache` is left out, should it lie in the folder."""
    repository = await Repository.around(folder)
    if repository and not repository.has_working_files:
        raise BadInput(f"{folder} is a git repository without working files; name a commit with --commit")
    tracked = await _tracked(repository) if repository else set()
    # An archive that was unpacked in some repository, or on which `git init` ran to no effect, is a plain folder.
    if repository is None or (repository.prefix and not tracked) or _is_untracked_kernel(folder, tracked):
        paths = await asyncio.to_thread(_list_plain, folder, cache)
        return Listing(paths - _holding_keys(folder, paths), None)
    paths = await _list_repository(repository, tracked, cache)
    paths -= await asyncio.to_thread(kbuild.outputs, paths)
    secret = _holding_keys(folder, paths)
    # A sandbox gets the history too, and could read the file from there.
    committed = [(await repository.ask("cat-file", "blob", f"HEAD:./{path}")).output for path in secret & tracked]
    is_clean = not any(holds_any(data, own_keys()) for data in committed)
    paths = await asyncio.to_thread(_before_links, folder, paths - secret)
    return Listing(paths, await repository.resolve("HEAD") if is_clean else None, tracked)


def _before_links(folder: Path, paths: set[str]) -> set[str]:
    """Git still lists the files of a folder that a symbolic link has replaced."""
    linked = tuple(f"{path}/" for path in folders_of(paths) if os.path.islink(f"{folder}/{path}"))
    return {path for path in paths if not path.startswith(linked)}


def _holding_keys(folder: Path, paths: set[str]) -> set[str]:
    """Settings files with a key of KFC's own, at any depth, tracked or not. A project's other ones may be needed."""
    named = [path for path in paths if "env" in path and _SETTINGS_NAME.search(path)]
    keys = own_keys() if named else set()
    return {path for path in named if keys and os.path.isfile(folder / path) and holds_any(_read(folder / path), keys)}


def _is_untracked_kernel(folder: Path, tracked: set[str]) -> bool:
    return not kbuild.is_kernel(tracked) and kbuild.is_kernel({entry.name for entry in folder.iterdir()})


async def _tracked(repository: Repository) -> set[str]:
    """Submodules end in a slash, as nested repositories do in git's list of untracked files."""
    # In a submodule that is not checked out, the outer repository lists that very folder.
    entries = [entry for entry in await repository.names("ls-files", "-z", "--stage") if not entry.endswith("\t./")]
    return {entry.partition("\t")[2] + ("/" if entry.startswith(_SUBMODULE_MODE) else "") for entry in entries}


async def _list_repository(repository: Repository, tracked: set[str], cache: Path) -> set[str]:
    """Adds to `tracked` what nested repositories track."""
    folder = repository.folder
    rules = _lift_blanket(repository)
    if cache.is_relative_to(folder):
        rules.append(f"--exclude=/{_literal(f'{repository.prefix}{cache.relative_to(folder)}')}")
    untracked = await repository.names("ls-files", "-z", "--others", "--exclude-standard", *rules)
    paths = tracked | set(untracked)
    for nested in [path for path in paths if path.endswith("/")]:
        paths.remove(nested)
        if (folder / nested).is_dir() and not (folder / nested).is_symlink():
            inner = await list_folder(folder / nested, cache)
            paths.update(nested + path for path in inner.paths)
            tracked.update(nested + path for path in inner.tracked)
    return paths


def _lift_blanket(repository: Repository) -> list[str]:
    """Options that take back the blanket rule, for each top-level name that no other rule ignores."""
    text = _read(repository.folder / ".gitignore")
    if not has_blanket(text):
        return []
    rules = compile_rules(_read(repository.common_dir / "info/exclude") + b"\n" + text)
    return [
        f"--exclude=!/{_literal(repository.prefix + entry.name)}"
        for entry in repository.folder.iterdir()
        if not rules.match_file(entry.name + ("/" if entry.is_dir() else ""))
    ]


def _literal(path: str) -> str:
    return re.sub(r"[\\*?\[ ]", r"\\\g<0>", path)


def _list_plain(root: Path, cache: Path) -> set[str]:
    try:
        found = walk(root, lambda folder: folder.name != ".git" and folder.path != str(cache))
        paths = {path for path, entry in found if entry.name != ".git"}
    except OSError as error:
        raise BadInput(f"cannot read {error.filename}: {error.strerror}") from None
    return paths - kbuild.outputs(paths, Ignores(lambda path: _read(root / path)).covers_file)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""
