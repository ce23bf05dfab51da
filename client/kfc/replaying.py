"""What a job's log gives again: its replies, a job that is given them, and its requests."""

from typing import Any

import msgspec
from msgspec.structs import replace

from kfc.client import Client
from kfc.handle import JobHandle
from kfc.session import Session
from kfc_schemas.errors import BadInput
from kfc_schemas.events import ModelRequested, ReviewRequested
from kfc_schemas.job import Job
from kfc_schemas.spec import Repair
from kfc_schemas.values import RecordedReply, RecordedReview, Trajectory


def trajectory_of(job: Job) -> Trajectory:
    if not isinstance(job.spec.task, Repair) or not job.steps:
        raise BadInput(f"job {job.id} has no model replies")
    if job.spec.task.traits.has_own_loop:
        raise BadInput(f"job {job.id} was driven by Codex, whose replies our tools cannot run again")
    attempts = (job.attempt(number) for number in range(1, job.spec.task.attempts + 1))
    return Trajectory(
        attempts=tuple(
            tuple(
                RecordedReply(text=turn.reply.text, calls=turn.reply.calls, finish_reason=turn.reply.finish_reason)
                for turn in attempt.turns
            )
            for attempt in attempts
        ),
        reviews=tuple(
            RecordedReview(diff=each.patch.diff.digest, root_cause=each.review.root_cause, objections=each.objections)
            for each in job.submissions
            if each.review and not each.review.problem
        ),
    )


async def rerun(client: Client, job_text: str) -> JobHandle:
    from kfc import launch

    job = await (await client.job(job_text)).state()
    task = job.spec.task
    if isinstance(task, Repair):
        trajectory = await (await client.session()).bus.blobs.put(msgspec.json.encode(trajectory_of(job)))
        task = replace(task, driver="replay", trajectory=trajectory, model=None)
    return await client.start(replace(job.spec, task=await launch.preflight(task, job.spec.target)))


async def request_of(session: Session, job: Job, which: str) -> dict[str, Any]:
    """Of the requests made for that step, the last: the one that was answered."""
    from kfc_agent.conversation import request_body
    from kfc_agent.reviewer import review_body

    events = [record.event async for record in session.bus.log.read(job.id) if record.seq <= job.last_seq]
    for event in reversed(events):
        if isinstance(event, ModelRequested) and which == f"{event.attempt}.{event.step}":
            return request_body(job, event)
        if isinstance(event, ReviewRequested) and which == f"review.{event.attempt}.{event.round}":
            return await review_body(job, event, session.bus.blobs)
    raise BadInput(f"job {job.id} made no request {which}; give ATTEMPT.STEP, such as 1.3, or review.ATTEMPT.ROUND")
