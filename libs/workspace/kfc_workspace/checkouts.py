"""A commit's files as a checkout has them: with what LFS stores, and with the submodules that the user has."""

import os
from functools import partial
from pathlib import Path

from kfc_schemas.errors import BadInput
from kfc_workspace import lfs
from kfc_workspace.files import Mode, lstat, mode_of
from kfc_workspace.intake import Index, chunks_of, take_commit
from kfc_workspace.objects import Meter, Objects
from kfc_workspace.repository import Repository
from kfc_workspace.threads import in_thread


async def take_checkout(repository: Repository, commit: str, known: Index, objects: Objects, meter: Meter) -> Index:
    index: Index = {}
    async for folder, inner, inner_commit in repository.with_submodules(commit):
        taken = await take_commit(inner, inner_commit, known, objects, meter, folder)
        if store := await lfs.store_of(inner, inner_commit):
            await in_thread(partial(_fill, taken, inner, store, inner_commit, objects))
        index |= taken
    return index


def _fill(index: Index, repository: Repository, store: Path, commit: str, objects: Objects) -> None:
    for name, (_, key) in index.items():
        status = lstat(objects.place(key))
        if not status or status.st_size > lfs.MAX_POINTER_BYTES or (mode := mode_of(status)) in (None, Mode.SYMLINK):
            continue
        pointer, path = Path(objects.place(key)).read_bytes(), os.fsdecode(name)
        if not (mode and lfs.is_pointer(pointer)):
            continue
        if place := lfs.place_of(pointer, store):
            # Without a mark, it is never taken for the pointer.
            index[name] = ("", objects.add(path, mode, chunks_of(str(place), mode)))
        else:
            clone = (
                f"go to {repository.folder}, and "
                if repository.has_working_files
                else "clone the repository, give that folder, and "
            )
            raise BadInput(
                f"{path} of commit {commit:.12} is in Git LFS, and has not been fetched; "
                f"{clone}run `git lfs fetch origin {commit:.12}` there"
            )
