"""Putting a patch that was judged into the user's folder."""

from functools import partial
from pathlib import Path

from kfc.session import Session
from kfc_runtime.disk import as_disk_full
from kfc_runtime.locks import locked
from kfc_schemas.errors import BadInput
from kfc_schemas.job import Job
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.files import scratch_folder
from kfc_workspace.mending import apply_mended
from kfc_workspace.merging import merged
from kfc_workspace.rewriting import rewrite
from kfc_workspace.screening import unmasked
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import Tree, TreeStore
from kfc_workspace.workspace import Workspace


async def apply(session: Session, job: Job, patch: bytes) -> bool:
    """False if the folder already has the patch."""
    folder = Path(job.spec.source.origin)
    if not folder.is_dir():
        raise BadInput(f"the folder {folder} is gone, so the patch was not applied")
    try:
        async with locked(session.home.state / "owners/apply.lock"):
            with scratch_folder(session.home.cache / "scratch") as scratch:
                workspace = Workspace(await _base(session, job), scratch / "workspace")
                await apply_mended(workspace, patch, str(folder))
                judged = [unmasked(change, folder) for change in await workspace.changes()]
                changes = await merged(judged, folder, scratch)
            await in_thread(partial(rewrite, folder, changes))
    except PatchDoesNotApply as conflict:
        raise BadInput(f"the patch no longer applies to {folder}, which is unchanged: {conflict}") from None
    except OSError as error:
        if full := as_disk_full(error):
            raise full from None
        raise BadInput(f"{folder} is unchanged: cannot write {error.filename}: {error.strerror}") from None
    return bool(changes)


async def _base(session: Session, job: Job) -> Tree:
    """The files that the patch was judged on. If they have left the cache for good, the hunks' context must do."""
    store = TreeStore(session.home.cache)
    try:
        return await store.open(job.spec.source, session.bus.blobs)
    except BadInput:
        return await store.open(await store.snapshot(job.spec.source.origin))
