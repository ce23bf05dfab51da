"""From a finished job to its mail."""

from kfc.mail.composing import Draft, compose
from kfc.session import Session, why_unfinished
from kfc_runtime.cache import in_use
from kfc_schemas.errors import BadInput
from kfc_schemas.events import JobFinished
from kfc_schemas.job import Job
from kfc_workspace.threads import scratch_in
from kfc_workspace.trees import TreeStore


async def draft_of(session: Session, job: Job) -> Draft:
    if not isinstance(job.end, JobFinished):
        raise BadInput(f"there is no patch to mail yet: {why_unfinished(job, session.status(job.id, job.status))}")
    if not (job.chosen and (patch := await session.patch_of(job))):
        raise BadInput(f"job {job.id} has no patch to mail; it ended as {job.end.verdict}: {job.end.reason}")
    cache, blobs = session.home.cache, session.bus.blobs
    async with in_use(cache), scratch_in(cache / "mails") as scratch:
        tree = await TreeStore(cache).open(job.spec.source, blobs)
        return await compose(job, job.chosen, patch, tree, blobs, scratch)
