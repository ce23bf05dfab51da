"""What `replay` does."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from kfc.client import Client
from kfc.handle import JobHandle
from kfc.session import open_session
from kfc_schemas.errors import BadInput
from kfc_schemas.events import ModelRequested, ReviewRequested
from kfc_schemas.fold import evolve
from kfc_schemas.job import Job
from kfc_schemas.spec import Repair
from kfc_schemas.values import RecordedReply, RecordedReview, Trajectory
from kfcctl import reading
from kfcctl.render.events import transcript
from kfcctl.render.terminal import note, say, say_json
from kfcctl.results import Delivery, check_writable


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


async def play(job_text: str, as_json: bool) -> None:
    async with open_session() as session:
        job = await session.find(job_text)
        if not as_json:
            say("\n".join(transcript(job)))
        await reading.show(job.id, as_json)


async def save(job_text: str, file: Path) -> None:
    check_writable(file)
    async with open_session() as session:
        trajectory = trajectory_of(await session.find(job_text))
    file.write_bytes(msgspec.json.format(msgspec.json.encode(trajectory)) + b"\n")
    note(f"Wrote the trajectory to {file}")


async def rerun(job_text: str, as_json: bool) -> int:
    from kfc import launch
    from kfcctl import following

    async def begin(client: Client) -> JobHandle:
        job = await (await client.job(job_text)).state()
        task = job.spec.task
        if isinstance(task, Repair):
            trajectory = await (await client.session()).bus.blobs.put(msgspec.json.encode(trajectory_of(job)))
            task = replace(task, driver="replay", trajectory=trajectory, model=None)
        return await client.start(replace(job.spec, task=await launch.preflight(task, job.spec.target)))

    return await following.see_through(begin, Delivery(json=as_json))


async def print_request(job_text: str, which: str) -> None:
    """Of the requests made for that step, print the last: the one that was answered."""
    from kfc_agent.conversation import request_body
    from kfc_agent.reviewer import review_body

    request: ModelRequested | ReviewRequested | None = None
    async with open_session() as session:
        job_id = (await session.find(job_text)).id
        job: Job | None = None
        async for record in session.bus.log.read(job_id):
            job, event = evolve(job, record), record.event
            if isinstance(event, ModelRequested) and which == f"{event.attempt}.{event.step}":
                request = event
            if isinstance(event, ReviewRequested) and which == f"review.{event.attempt}.{event.round}":
                request = event
        if job is None or request is None:
            raise BadInput(
                f"job {job_id} made no request {which}; give ATTEMPT.STEP, such as 1.3, or review.ATTEMPT.ROUND"
            )
        # The reply says how the request was sent, so this takes the whole log.
        if isinstance(request, ModelRequested):
            say_json(request_body(job, request))
        else:
            say_json(await review_body(job, request, session.bus.blobs))
