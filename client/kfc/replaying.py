"""What a job's log gives again: its replies, a job that is given them, and its requests."""

from typing import Any

import msgspec
from msgspec.structs import replace

from kfc.client import Client
from kfc.handle import JobHandle
from kfc.session import Session
from kfc_schemas.errors import BadInput
from kfc_schemas.events import ModelRequested, ReviewRequested
from kfc_schemas.job import Attempt, Job
from kfc_schemas.spec import Repair
from kfc_schemas.values import SEARCH, RecordedChallenge, RecordedReply, RecordedReview, Trajectory


def trajectory_of(job: Job) -> Trajectory:
    if not isinstance(job.spec.task, Repair) or not job.steps:
        raise BadInput(f"job {job.id} has no model replies")
    if job.spec.task.traits.has_own_loop:
        raise BadInput(f"job {job.id} was driven by Codex, whose replies our tools cannot run again")
    attempts = (job.attempt(number) for number in range(1, job.spec.task.attempts + 1))
    return Trajectory(
        attempts=tuple(map(_replies, attempts)),
        reviews=tuple(
            RecordedReview(diff=each.patch.diff.digest, root_cause=review.root_cause, objections=review.objections)
            for each in job.submissions
            if (review := each.review) and not review.problem
        ),
        challenges=tuple(
            RecordedChallenge(diff=each.challenge.diff.digest, replies=_replies(each))
            for each in job.conversations
            if each.challenge
        ),
        search=_replies(job.attempt(SEARCH)),
    )


def _replies(attempt: Attempt) -> tuple[RecordedReply, ...]:
    replies = (turn.reply for turn in attempt.turns)
    return tuple(RecordedReply(text=each.text, calls=each.calls, finish_reason=each.finish_reason) for each in replies)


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
    numbered = which.replace("challenge.", "-").replace("search", str(SEARCH))
    for event in reversed(events):
        if isinstance(event, ModelRequested) and numbered == f"{event.attempt}.{event.step}":
            return request_body(job, event)
        if isinstance(event, ReviewRequested) and which == f"review.{event.attempt}.{event.round}":
            return await review_body(job, event, session.bus.blobs)
    forms = "ATTEMPT.STEP, such as 1.3, search.STEP, review.ATTEMPT.ROUND or challenge.NUMBER.STEP"
    raise BadInput(f"job {job.id} made no request {which}; give {forms}")
