"""Putting a patch that was judged into the user's folder."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path

from kfc.session import Session
from kfc_runtime.disk import as_disk_full
from kfc_runtime.locks import locked
from kfc_schemas.errors import BadInput
from kfc_schemas.job import Job
from kfc_text.showing import listed
from kfc_workspace import remotes
from kfc_workspace.committing import Committer
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.files import File, scratch_folder
from kfc_workspace.mending import apply_mended
from kfc_workspace.merging import merged
from kfc_workspace.repository import Repository
from kfc_workspace.rewriting import rewrite
from kfc_workspace.scan import Change
from kfc_workspace.screening import unmasked
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import Tree, TreeStore
from kfc_workspace.workspace import Workspace


async def apply(session: Session, job: Job, patch: bytes, *, merge: bool) -> bool:
    """False if the folder already has the patch."""
    async with _prepared(session, job, patch, merge) as (folder, _, changes):
        await in_thread(partial(rewrite, folder, changes))
    return bool(changes)


async def commit(session: Session, job: Job, patch: bytes, *, merge: bool) -> str | None:
    async with _prepared(session, job, patch, merge) as (folder, judged, changes):
        return await _commit(session, job, folder, judged, changes)


@contextlib.asynccontextmanager
async def _prepared(
    session: Session, job: Job, patch: bytes, merge: bool
) -> AsyncIterator[tuple[Path, list[Change], list[Change]]]:
    """The folder, the changes that were judged, and what is left to do of them."""
    folder = Path(job.spec.source.origin)
    if remotes.is_url(job.spec.source.origin):
        raise BadInput(f"job {job.id} is of a git URL; in a clone, give its mail from `kfcctl export` to `git am`")
    if not folder.is_dir():
        raise BadInput(f"the folder {folder} is gone, so the patch was not applied")
    try:
        async with locked(session.home.state / "owners/apply.lock"):
            with scratch_folder(session.home.cache / "scratch") as scratch:
                workspace = Workspace(await _base(session, job), scratch / "workspace")
                await apply_mended(workspace, patch, str(folder))
                judged = [unmasked(change, folder) for change in await workspace.changes()]
                changes = await merged(judged, folder, scratch)
            if changes and not merge:
                await _require_unmoved(job, folder, judged, changes)
            yield folder, judged, changes
    except PatchDoesNotApply as conflict:
        raise BadInput(f"the patch no longer applies to {folder}, which is unchanged: {conflict}") from None
    except OSError as error:
        if full := as_disk_full(error):
            raise full from None
        raise BadInput(f"{folder} is unchanged: cannot write {error.filename}: {error.strerror}") from None


async def _base(session: Session, job: Job) -> Tree:
    """The files that the patch was judged on. If they have left the cache for good, the hunks' context must do."""
    store = TreeStore(session.home.cache)
    try:
        return await store.open(job.spec.source, session.bus.blobs)
    except BadInput:
        return await store.open(await store.snapshot(job.spec.source.origin))


async def _require_unmoved(job: Job, folder: Path, judged: Sequence[Change], changes: Sequence[Change]) -> None:
    """The verdict is of the patch on the tree as it was."""
    before = {change.path: _lines(change.old) for change in judged}
    edited = [change.path for change in changes if _lines(change.old) != before[change.path]]
    then = job.spec.source.commit
    repository = await Repository.around(folder) if then else None
    now = await repository.resolve("HEAD") if repository else then
    if edited or now != then:
        how = f"you have changed {listed(edited)}" if edited else f"HEAD is no longer {then:.12}"
        raise BadInput(
            f"{folder} has moved on since the patch was judged, and is unchanged: {how}. "
            "Judge the patch again with `kfcctl validate`, or give --merge to apply it all the same"
        )


def _lines(file: File | None) -> bytes | None:
    """A checkout may have CRLF where the commit has LF."""
    return file.data.replace(b"\r\n", b"\n") if file else None


async def _commit(session: Session, job: Job, folder: Path, judged: list[Change], changes: list[Change]) -> str | None:
    from kfc.mail.exporting import draft_of

    repository = await Repository.around(folder)
    if not (repository and await repository.resolve("HEAD")):
        raise BadInput(f"{folder} is not in a git commit, so there is nothing to commit on; leave out --commit")
    committer, draft = Committer(repository, judged), await draft_of(session, job)

    async def both() -> str | None:
        await in_thread(partial(rewrite, folder, changes))
        try:
            return await committer.commit(draft.message, draft.author, [change.path for change in changes])
        except Exception:
            await in_thread(partial(rewrite, folder, _undoing(folder, changes)))
            raise

    try:
        await committer.check()
        # Git that is killed midway leaves its index locked, so an interruption waits for it.
        work = asyncio.ensure_future(both())
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            return await work
    except BadInput as refusal:
        raise BadInput(f"nothing was applied or committed in {folder}: {refusal}") from None


def _undoing(folder: Path, changes: Sequence[Change]) -> list[Change]:
    """A hook may have rewritten the files, or removed them."""
    undoing = (Change(change.path, File.load(folder / change.path), change.old) for change in changes)
    return [change for change in undoing if change.old != change.new]
