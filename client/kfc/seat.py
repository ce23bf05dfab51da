"""The model's seat, taken by a person or another program. Calls enter the log as a model's replies would."""

import asyncio
import contextlib
import json
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from kfc.progress import note
from kfc.session import Session, why_unfinished
from kfc_schemas.address import Entry, Queue
from kfc_schemas.errors import BadInput
from kfc_schemas.events import BriefReady, ModelReplied, ModelRequested, ToolResult, ValidationDone
from kfc_schemas.job import Job, Submission
from kfc_schemas.sizes import MAX_ARGUMENT_BYTES
from kfc_schemas.values import SEARCH, Call, ToolSpec


@dataclass(frozen=True)
class Answer:
    output: str
    error: bool
    state: Job
    """The job, once it was ready for the next call or had ended."""
    logged: ToolResult | None = None
    """None if the job or the attempt ended before the call was answered, or if it waits for a challenge."""
    judged: ValidationDone | None = None
    """The verdict and flags of the patch that the call submitted, or whose challenge it ended."""
    challenge: BriefReady | None = None
    """Set if the patch that it submitted has passed so far, and the seat is now its challenger's."""
    next_task: BriefReady | None = None
    """Set if it ended the search for a reproducer, and the seat is now that of the patch's author."""

    @classmethod
    def of(cls, job: Job, attempt: int, step: int) -> Self:
        result, challenged = _result(job, attempt, step), job.challenged(attempt)
        if challenged and (verdict := _result(job, challenged.patch.attempt, challenged.patch.step)):
            said = result.output if result else f"The challenge is over: {challenged.challenge_end}"
            output = f"{said}\n\nThe patch's author is told:\n{verdict.output}"
            return cls(output, False, job, result or verdict, _judgement(challenged))
        if attempt == SEARCH and job.attempt(SEARCH).end_reason and (brief := job.brief):
            heading = f"This seat now writes the patch, with the tools {', '.join(tool.name for tool in brief.tools)}."
            said = result.output if result else f"The search is over: {job.attempt(SEARCH).end_reason}"
            return cls("\n\n".join([said, heading, brief.system, brief.task]), False, job, result, next_task=brief)
        if result is None and (seat := seat_in(job, attempt)) < 0 and (brief := job.brief_of(seat)):
            tools = ", ".join(tool.name for tool in brief.tools)
            heading = f"The patch has passed so far. This seat is now its challenger's, with the tools {tools}."
            return cls("\n\n".join([heading, brief.system, brief.task]), False, job, challenge=brief)
        if result is None:
            return cls(str(no_seat(job, attempt)), True, job)
        own = next((s for s in job.submissions if (s.patch.attempt, s.patch.step) == (attempt, step)), None)
        return cls(result.output, result.error, job, result, _judgement(own) if own else None)


def _result(job: Job, attempt: int, step: int) -> ToolResult | None:
    return next((each for turn in job.attempt(attempt).turns[step - 1 : step] for each in turn.results), None)


def _judgement(submission: Submission) -> ValidationDone:
    return replace(submission.outcome, flags=submission.flags)


def arguments_from(words: Sequence[str], spec: ToolSpec | None) -> str:
    """JSON is passed on as it is, so that a mistake in it is answered and logged like a model's."""
    if len(words) == 1 and words[0].lstrip().startswith("{"):
        return words[0]
    properties = spec.parameters.get("properties", {}) if spec else {}
    arguments = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or not key.isidentifier():
            raise BadInput(f"tool arguments are a JSON object or KEY=VALUE pairs, not {word!r}")
        schema = properties.get(key, {"type": "string"})
        arguments[key] = value
        if all(option.get("type") != "string" for option in schema.get("anyOf", [schema])):
            with contextlib.suppress(ValueError):
                arguments[key] = json.loads(value)
    return json.dumps(arguments)


def require_seat(job: Job, attempt: int) -> None:
    if not job.spec.task.traits.awaits_caller:
        raise BadInput(f"job {job.id} was not started with `--driver external`")
    if not 1 <= attempt <= getattr(job.spec.task, "attempts", 0):
        raise BadInput(f"job {job.id} has no attempt {attempt}")
    if job.baseline is None and job.end is None:
        note(f"Waiting for the {'kernel to be built' if job.is_searching else 'crash to be reproduced'}...")


async def take_turn(
    session: Session, job_id: str, attempt: int, name: str, words: Sequence[str], thought: str
) -> ModelReplied:
    """Answer the attempt's open request, wait until the job is ready for the next call, and return the reply."""
    if sum(len(text.encode(errors="backslashreplace")) for text in (*words, thought)) > MAX_ARGUMENT_BYTES:
        raise BadInput(f"a call's arguments may take up to {MAX_ARGUMENT_BYTES >> 10} KiB")

    def settled(job: Job) -> bool:
        return open_request(job, attempt) is not None or _only_waits_for_others(job, attempt)

    while True:
        job = await until(session, job_id, settled)
        request = open_request(job, attempt)
        if request is None or (brief := job.brief_of(seat := seat_in(job, attempt))) is None:
            raise no_seat(job, attempt)
        assert isinstance(request.event, ModelRequested)
        spec = next((spec for spec in brief.tools if spec.name == name), None)
        # The id tells our reply from that of another caller who raced us to the seat.
        own = Call(name=name, arguments=arguments_from(words, spec), id=f"call_{secrets.token_hex(8)}")
        reply = ModelReplied(attempt=seat, step=request.event.step, model="external", text=thought, calls=(own,))
        await session.bus.log.append(job_id, Entry(request.address.reply, reply))
        logged = await session.bus.log.at(job_id, request.address.reply)
        if logged and isinstance(logged.event, ModelReplied) and [c.id for c in logged.event.calls] == [own.id]:
            await until(session, job_id, settled)
            return reply


def open_request(job: Job, attempt: int) -> Entry | None:
    seat = seat_in(job, attempt)
    for entry in () if job.end else job.pending.values():
        if entry.address.queue == Queue.EXTERNAL and getattr(entry.event, "attempt", None) == seat:
            return entry
    return None


def seat_in(job: Job, attempt: int) -> int:
    """While the attempt's patch is challenged, its caller has the challenger's seat. The first also searches."""
    if attempt == 1 and job.is_searching:
        return SEARCH
    for number, challenge in job.challenges.items():
        if challenge.end_reason is None and (patch := job.challenged(number)) and patch.patch.attempt == attempt:
            return number
    return attempt


def _only_waits_for_others(job: Job, attempt: int) -> bool:
    """The attempt is over, and the job is not about to end."""
    others_are_open = any(entry.address.queue == Queue.EXTERNAL for entry in job.pending.values())
    return job.attempt(attempt).end_reason is not None and others_are_open


async def until(session: Session, job_id: str, ready: Callable[[Job], object], *, past_end: bool = False) -> Job:
    async with session.bus.log.changes(job_id) as changed:
        while True:
            changed.clear()
            job = await session.current(job_id)
            if (job.end and not past_end) or ready(job):
                return job
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(2):
                    await changed.wait()


def no_seat(job: Job, attempt: int) -> BadInput:
    if job.status == "finished":
        return BadInput(f"job {job.id} has finished; `kfcctl show {job.id}` prints its result")
    if job.end:
        return BadInput(why_unfinished(job, job.status))
    return BadInput(f"attempt {attempt} of job {job.id} has ended: {job.attempt(attempt).end_reason}")
