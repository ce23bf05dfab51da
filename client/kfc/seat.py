"""The model's seat, taken by a person or another program. Calls enter the log as a model's replies would."""

import asyncio
import contextlib
import json
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from kfc import starting
from kfc.inputs import read_file
from kfc.session import Session, open_session
from kfc.tasks import alongside
from kfc.wiring import work_on
from kfc_crash.decoding import decode
from kfc_runtime.locks import locked
from kfc_schemas.address import Entry, Queue
from kfc_schemas.errors import BadInput
from kfc_schemas.events import JobFailed, ModelReplied, ModelRequested, ToolResult
from kfc_schemas.job import Job
from kfc_schemas.sizes import MAX_ARGUMENT_BYTES
from kfc_schemas.spec import Repair
from kfc_schemas.values import Call, ToolSpec
from kfc_text.showing import one_line
from kfcctl import exits
from kfcctl.render.outcome import why_unfinished
from kfcctl.render.terminal import note, say, say_json
from kfcctl.results import exit_status, status_of


async def print_brief(job_text: str, attempt: int, as_json: bool) -> None:
    async with open_session() as session:
        job = await external_job(session, job_text, attempt)
        job = await alongside(_stand_in(session, job.id), until(session, job.id, lambda job: job.brief is not None))
    if job.brief is None:
        raise no_seat(job, attempt)
    if as_json:
        say_json({"job": job.id, **msgspec.to_builtins(job.brief)})
        return
    say(f"{job.brief.system.strip()}\n\n{job.brief.task.strip()}\n\nTools, as in: kfcctl tool {job.id} bash command=ls")
    for spec in job.brief.tools:
        parameters = ", ".join(spec.parameters.get("properties", ()))
        say(f"\n{spec.name}({parameters})\n    {one_line(spec.description, 2000)}")


async def call(job_text: str, name: str, words: Sequence[str], attempt: int, thought: str, as_json: bool) -> int:
    if list(words) == ["-"]:
        words = [decode(read_file(Path("-"), "arguments"))]
    async with open_session() as session:
        job_id = (await external_job(session, job_text, attempt)).id
        step = await alongside(_stand_in(session, job_id), take_turn(session, job_id, attempt, name, words, thought))
        job = await session.current(job_id)
    results = job.attempt(attempt).turns[step - 1].results if len(job.attempt(attempt).turns) >= step else ()
    if not results:
        note(f"kfcctl: {no_seat(job, attempt)}")
        return exit_status(job) if isinstance(job.end, JobFailed) else exits.OTHER_VERDICT
    return _report(job, results[0], as_json)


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


async def external_job(session: Session, job_text: str, attempt: int) -> Job:
    if job_text == "last":
        await starting.others_submitted(session.home)
    job = await session.find(job_text)
    task = job.spec.task
    if not isinstance(task, Repair) or task.driver != "external":
        raise BadInput(f"job {job.id} was not started with `fix --driver external`")
    if attempt > task.attempts:
        raise BadInput(f"job {job.id} has no attempt {attempt}")
    if job.baseline is None and job.end is None:
        note("Waiting for the crash to be reproduced...")
    return job


async def _stand_in(session: Session, job_id: str) -> None:
    """Do an embedded job's work if the `kfcctl fix` that started it is gone, or goes while we wait."""
    if session.embedded:
        async with locked(session.owner_lock(job_id)):
            await work_on(session, job_id)


async def take_turn(session: Session, job_id: str, attempt: int, name: str, words: Sequence[str], thought: str) -> int:
    """Answer the attempt's open request, wait until the job is ready for the next call, and return the step."""
    if sum(len(text.encode(errors="backslashreplace")) for text in (*words, thought)) > MAX_ARGUMENT_BYTES:
        raise BadInput(f"a call's arguments may take up to {MAX_ARGUMENT_BYTES >> 10} KiB")

    def settled(job: Job) -> bool:
        return open_request(job, attempt) is not None or _only_waits_for_others(job, attempt)

    while True:
        job = await until(session, job_id, settled)
        request = open_request(job, attempt)
        if request is None or job.brief is None:
            raise no_seat(job, attempt)
        assert isinstance(request.event, ModelRequested)
        spec = next((spec for spec in job.brief.tools if spec.name == name), None)
        # The id tells our reply from that of another caller who raced us to the seat.
        own = Call(name=name, arguments=arguments_from(words, spec), id=f"call_{secrets.token_hex(8)}")
        reply = ModelReplied(attempt=attempt, step=request.event.step, model="external", text=thought, calls=(own,))
        await session.bus.log.append(job_id, Entry(request.address.reply, reply))
        logged = await session.bus.log.at(job_id, request.address.reply)
        if logged and isinstance(logged.event, ModelReplied) and [c.id for c in logged.event.calls] == [own.id]:
            await until(session, job_id, settled)
            return reply.step


def open_request(job: Job, attempt: int) -> Entry | None:
    for entry in () if job.end else job.pending.values():
        if entry.address.queue == Queue.EXTERNAL and getattr(entry.event, "attempt", None) == attempt:
            return entry
    return None


def _only_waits_for_others(job: Job, attempt: int) -> bool:
    """The attempt is over, and the job is not about to end."""
    others_are_open = any(entry.address.queue == Queue.EXTERNAL for entry in job.pending.values())
    return job.attempt(attempt).end_reason is not None and others_are_open


async def until(session: Session, job_id: str, ready: Callable[[Job], bool]) -> Job:
    async with session.bus.log.changes(job_id) as changed:
        while True:
            changed.clear()
            job = await session.current(job_id)
            if job.end or ready(job):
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


def _report(job: Job, result: ToolResult, as_json: bool) -> int:
    here = (result.attempt, result.step)
    judged = next((s.outcome for s in job.submissions if (s.patch.attempt, s.patch.step) == here), None)
    if as_json:
        verdict = {"verdict": judged.verdict, "flags": judged.flags} if judged else {}
        say_json({"job": job.id, "status": job.status, **msgspec.to_builtins(result), **verdict})
    else:
        say(result.output.rstrip("\n"))
        if job.end:
            note(f"Job {job.id} has ended; `kfcctl show {job.id}` prints its result")
    if judged:
        return status_of(judged.verdict, judged.flags)
    return exits.OTHER_VERDICT if result.error else exits.DONE
