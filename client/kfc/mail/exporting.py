"""What `export --format mail` does."""

import sys
from pathlib import Path

from kfc.mail import notes, wire
from kfc.mail.composing import NOBODY, Draft, compose
from kfc.session import Session, open_session
from kfc_runtime.cache import in_use
from kfc_schemas.errors import BadInput
from kfc_schemas.events import JobFinished
from kfc_schemas.job import Job, Submission
from kfc_workspace.files import scratch_folder
from kfc_workspace.threads import entered_in_thread
from kfc_workspace.trees import TreeStore
from kfcctl.render.outcome import why_unfinished
from kfcctl.render.terminal import note, say, say_json
from kfcctl.results import Delivery, chosen_patch


async def export_mail(job_text: str, file: Path | None, as_json: bool) -> None:
    to_stdout = str(file) == "-"
    if to_stdout and as_json:
        raise BadInput("--json and --output - both need standard output")
    async with open_session() as session:
        job = await session.find(job_text)
        file = file or Path(f"kfc-{job.id}.patch")
        if not to_stdout:
            Delivery(output=file).check(job.spec.source.origin, job.spec.target)
        chosen, draft = await draft_of(session, job)
    if to_stdout:
        sys.stdout.buffer.write(wire.as_bytes(draft.mail))
    else:
        file.write_bytes(wire.as_bytes(draft.mail))
    cautions = [*notes.warnings(chosen), *draft.omissions]
    if draft.mail.author == NOBODY:
        cautions.append("No author: set git's user.name and user.email, or KFC_MAIL_FROM.")
    note("\n".join([*cautions, "Nothing was sent. Read the patch, and sign it off yourself if you stand behind it."]))
    if as_json:
        outcome = {"verdict": chosen.outcome.verdict, "flags": chosen.flags, "notes": cautions}
        say_json({"job": job.id, "format": "mail", "output": str(file), **outcome})
    elif not to_stdout:
        say(str(file))


async def draft_of(session: Session, job: Job) -> tuple[Submission, Draft]:
    if not isinstance(job.end, JobFinished):
        raise BadInput(f"there is no patch to mail yet: {why_unfinished(job, session.status(job.id, job.status))}")
    chosen, patch = job.submission(job.end.attempt, job.end.round), await chosen_patch(session, job)
    if not (chosen and patch):
        raise BadInput(f"job {job.id} has no patch to mail; it ended as {job.end.verdict}: {job.end.reason}")
    cache, blobs = session.home.cache, session.bus.blobs
    async with in_use(cache), entered_in_thread(scratch_folder(cache / "mails")) as scratch:
        tree = await TreeStore(cache).open(job.spec.source, blobs)
        return chosen, await compose(job, chosen, patch, tree, blobs, scratch)
