"""Applying a patch: git works on a copy of just the files that the patch names."""

import os
from collections.abc import Mapping
from pathlib import Path

from kfc_runtime.disk import blame_disk
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.files import File, folders_of, is_folder, lstat, parents, remove_tree
from kfc_workspace.git import Answer, clean_environment, git
from kfc_workspace.layers import Layers
from kfc_workspace.threads import in_thread

_MAX_PATH_BYTES = 3500


async def apply_patch(layers: Layers, diff: bytes, scratch: Path) -> set[str]:
    """Applies all of a patch in git's form or none of it, and returns the paths of the files that it creates."""
    if not diff.strip():
        return set()
    await in_thread(remove_tree, scratch)
    scratch.mkdir()
    paths = await _paths_in(diff, scratch)
    await in_thread(_copy_out, layers, paths, scratch)
    await _git_apply(diff, scratch)
    return await in_thread(lambda: put_files(layers, {path: _left_at(scratch, path) for path in paths}))


def put_files(layers: Layers, files: Mapping[str, File | None]) -> set[str]:
    """Writes all of the files or none, deletes those that are None, and returns the paths that are new."""
    gone = {path for path, file in files.items() if file is None}
    for path in files:
        require_plain(path)
    for path in files.keys() - gone:
        for above in parents(path):
            if files[above] if above in files else layers.get(above):
                raise PatchDoesNotApply(f"{path}: {above} is a file or a link, not a folder")
        if layers.is_folder(path) and not _files_below(layers, path) <= gone:
            raise PatchDoesNotApply(f"{path}: is a folder")
    return layers.update(files)


def require_plain(path: str) -> None:
    names = path.split("/")
    too_long = len(os.fsencode(path)) > _MAX_PATH_BYTES or any(len(os.fsencode(name)) > 255 for name in names)
    if too_long or "\0" in path or not {"", ".", "..", ".git"}.isdisjoint(map(str.lower, names)):
        raise PatchDoesNotApply(f"invalid path {path[:200]!r}")


async def _git_apply(patch: bytes, folder: Path, *options: str) -> Answer:
    # With no repository there, git patches the current folder even if that lies inside someone's checkout.
    env = clean_environment(Path("/nonexistent"))
    answer = await git("apply", "--whitespace=nowarn", *options, cwd=folder, env=env, stdin=patch)
    if not answer.ok:
        blame_disk(answer.errors, folder, on_its_word=False)
        raise PatchDoesNotApply(answer.reason.replace(' (allow with "--allow-empty")', ""))
    return answer


async def _paths_in(patch: bytes, folder: Path) -> set[str]:
    paths = set()
    # Git lists only the new name of a renamed or copied file; the reversed patch gives the old one.
    for direction in ((), ("--reverse",)) if b"\nrename " in patch or b"\ncopy " in patch else ((),):
        listing = await _git_apply(patch, folder, "--numstat", "-z", *direction)
        paths |= {entry.split("\t", 2)[2] for entry in listing.names}
    for path in paths:
        require_plain(path)
    return paths


def _copy_out(layers: Layers, paths: set[str], folder: Path) -> None:
    """Files and links in the way of a path are copied too, so that git sees the conflict."""
    for path in paths | folders_of(paths):
        if file := layers.get(path):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            file.create(folder / path)
        elif path in paths and layers.is_folder(path) and not _files_below(layers, path) <= paths:
            raise PatchDoesNotApply(f"{path}: is a folder")


def _files_below(layers: Layers, folder: str) -> set[str]:
    paths = [f"{folder}/{name}" for name in layers.names(folder)]
    return set().union(*(_files_below(layers, path[:-1]) if path.endswith("/") else {path} for path in paths))


def _left_at(folder: Path, path: str) -> File | None:
    return File.load(folder / path) if all(is_folder(lstat(folder / above)) for above in parents(path)) else None
