"""A folder's change since a commit, as a patch and the tree that it applies to."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from kfc_schemas.errors import BadInput
from kfc_schemas.values import Source
from kfc_workspace import credentials, lfs, remotes
from kfc_workspace.files import File, Mode, parents
from kfc_workspace.layers import Layers
from kfc_workspace.repository import Repository
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import Progress, TreeStore
from kfc_workspace.workspace import DiffTooLarge, Workspace


@dataclass
class _Commit:
    """The commit's paths, and those of its submodules."""

    paths: set[str] = field(default_factory=set)
    changed: dict[str, File | None] = field(default_factory=dict)
    """As they were committed. None for a file that has been added to the index since."""
    repositories: set[str] = field(default_factory=set)


async def split(
    store: TreeStore, tree: str, scratch: Path, progress: Progress, base: str | None = None
) -> tuple[Source, bytes]:
    """The tree is the working files with the change undone, so it is what the user's own tests ran on before.

    The change is what is uncommitted, and with a `base` also what was committed since HEAD forked from that.
    """
    if remotes.is_url(tree):
        raise BadInput("a git URL has no uncommitted change; give a folder")
    source = await store.snapshot(tree, None, progress)
    folder, now = Path(source.origin), await store.open(source)
    repository = await Repository.around(folder)
    head = await repository.resolve("HEAD") if repository else None
    if not (repository and head):
        raise BadInput(f"{folder} has no git commit to compare with; `kfcctl validate` takes a patch file")
    start = head if base is None else await _fork(repository, base)
    commit = await _read(repository, start)
    present = set(map(os.fsdecode, await in_thread(now.manifest)))
    working = Layers(now.path, scratch / "none")
    # A file that is on disk but not in the snapshot was left out on purpose, and has not been deleted.
    tracked = {
        path: file
        for path, file in commit.changed.items()
        if path in present or not (credentials.is_login(path) or _is_file(folder, path))
    }
    untracked = {path for path in present - commit.paths - tracked.keys() if _is_new(path, commit, folder)}
    before = await store.derive(replace(source, commit=source.commit and start), tracked | dict.fromkeys(untracked))
    workspace = Workspace(await store.open(before), scratch / "workspace")

    def redo() -> None:
        workspace.put({path: working.get(path) for path in tracked})
        # Unlike `put`, this lets the diff leave out what is named like build output.
        layers = Layers(workspace.tree.path, workspace.overlay.upper)
        for path in untracked:
            if file := working.get(path):
                layers.put(path, file)

    await in_thread(redo)
    try:
        diff = await workspace.diff()
    except DiffTooLarge as excess:
        raise BadInput(f"the change is too large: {excess}; have git ignore what is no part of it") from None
    if not diff:
        lack = "uncommitted change to check; --base REV checks a branch" if base is None else f"change since {base}"
        raise BadInput(f"{folder} has no {lack}")
    return before, diff


async def _fork(repository: Repository, base: str) -> str:
    """What the base has gained since is no part of the change."""
    if "\0" in base or not (commit := await repository.resolve(base)):
        raise BadInput(f"the base {base!r} is no commit that holds {repository.folder}; `git fetch` it first")
    found = await repository.ask("merge-base", commit, "HEAD")
    if not found.ok or not await repository.resolve(found.line):
        raise BadInput(f"HEAD shares no commit with {base}; a shallow clone needs `git fetch --unshallow`")
    return found.line


def _is_file(folder: Path, path: str) -> bool:
    is_behind_link = any((folder / above).is_symlink() for above in parents(path))
    return not is_behind_link and ((folder / path).is_symlink() or (folder / path).is_file())


def _is_new(path: str, commit: _Commit, folder: Path) -> bool:
    """Not what a link leads to, nor a file of a repository that merely lies in this one."""
    return not any(
        (above in commit.paths and above not in commit.changed)
        or (above not in commit.repositories and os.path.lexists(folder / above / ".git"))
        for above in parents(path)
    )


async def _read(top: Repository, head: str) -> _Commit:
    found = _Commit()
    async for folder, repository, commit in top.with_submodules(head):
        found.repositories.add(folder.removesuffix("/"))
        modes = {path: mark[:6] for path, mark in (await repository.entries(commit)).items()}
        submodules = {path for path, mode in modes.items() if mode == "160000"}
        checked_out = {path for path in submodules if os.path.lexists(repository.folder / path / ".git")}
        found.paths.update(folder + path for path in modes.keys() - checked_out)
        plainly = await repository.without_filters()
        status = await repository.names(
            *plainly, "status", "--porcelain", "-z", "--no-renames", "-uno", "--ignore-submodules=all", "--", "."
        )
        moved = await repository.names("diff-tree", "-r", "-z", "--name-only", "--relative", commit, "HEAD", "--")
        store = await lfs.store_of(repository, commit)
        for path in {entry[3:].removeprefix(repository.prefix) for entry in status}.union(moved) - submodules:
            found.changed[folder + path] = None
            if path in modes:
                answer = await repository.ask(*plainly, "cat-file", "--filters", f"{commit}:{repository.prefix}{path}")
                if not answer.ok:
                    raise BadInput(f"git cannot read {path} of commit {commit:.12}: {answer.reason}")
                large = store and lfs.place_of(answer.output, store)
                data = large.read_bytes() if large else answer.output
                found.changed[folder + path] = File(Mode.from_git(modes[path]), data)
    return found
