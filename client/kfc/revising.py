"""From a job and the review of its patch to the job that makes the next version."""

from collections.abc import Sequence
from dataclasses import replace

from kfc import launch, originals
from kfc.arguments import Kernel, Project, Repair
from kfc.handle import JobHandle, Starter
from kfc.inputs import File, as_file, read_file
from kfc.mail import message, reviews
from kfc.progress import note
from kfc_schemas.drivers import DRIVERS
from kfc_schemas.earlier import Comment, Revision
from kfc_schemas.errors import BadInput


async def submit(
    client: Starter,
    job_text: str,
    review: Sequence[File],
    target: Kernel | Project | None = None,
    task: Repair | None = None,
    in_reply_to: str | None = None,
) -> JobHandle:
    given = [(str(as_file(file)), read_file(file, "review")) for file in review]
    session, task = await client.session(), task or Repair()
    job = await session.find(job_text)
    files = await originals.inherited(session, job, target)
    original = await originals.of_job(session, job, files)
    found = reviews.read(given, message.of_patch_file(files.contents[original.mail]))
    for line in found.notes:
        note(f"Note: {line}")
    if not found.comments:
        task = replace(task, driver="history", trajectory=None)
    elif (traits := DRIVERS.get(task.driver)) and (traits.has_own_loop or not traits.makes_attempts):
        raise BadInput(f"--driver {task.driver} cannot answer a review")
    revision = Revision(
        original=original,
        start=original.diff,
        version=found.version + 1,
        comments=tuple(
            Comment(
                text=files.keep(each.body.encode()),
                author=each.author,
                subject=each.subject,
                id=each.id,
                ancestors=each.ancestors,
                recipients=each.recipients,
            )
            for each in found.comments
        ),
        tags=found.tags,
        in_reply_to=reviews.message_id(in_reply_to) if in_reply_to else found.answered,
    )
    repair = await launch.sequel(task, files, revision)
    await files.store(session.bus.blobs)
    return await client.start(files.submission(job.spec.source, repair))
