"""What a tool returns, from a job or from a question to `kfcctl`."""

import asyncio
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kfc import JobHandle, Result, seat
from kfc_runtime.process import spawned
from kfc_schemas.events import ModelRequested
from kfc_schemas.spec import Bisect, Reproduce, Validate
from kfc_text.showing import clip, readable
from kfcctl import exits, shortcuts

MAX_ANSWER_CHARS = 60_000
ATTEMPT = 1


@dataclass(frozen=True)
class Answer:
    text: str
    error: bool = False
    facts: dict[str, Any] = field(default_factory=dict)
    """What a program would otherwise have to pick out of the text."""


async def of_job(handle: JobHandle) -> Answer:
    """Once the job wants a call or has ended. One that drives itself is only looked at."""
    task = (await handle.state()).spec.task
    if task.traits.awaits_caller or isinstance(task, Bisect | Validate):
        await handle.ready(ATTEMPT)
    result = await handle.peek()
    job = result.state
    brief = job.brief_of(number := seat.seat_in(job, ATTEMPT))
    if job.end or not (task.traits.awaits_caller and brief):
        return Answer(clip(result.text(), MAX_ANSWER_CHARS), result.status == "failed", _facts(result))
    tools = ", ".join(tool.name for tool in brief.tools)
    parts = [f"Job {job.id} is waiting for your calls. Its tools: {tools}.", brief.system, brief.task]
    for turn in job.attempt(number).turns[-1:]:
        for call, last in zip(turn.reply.calls, turn.results, strict=False):
            parts.append(f"Your last call, in step {last.step}, was {call.name}. It returned:\n{last.output}")
    return Answer("\n\n".join(parts), facts=_facts(result))


def of_call(answer: seat.Answer, result: Result) -> Answer:
    if not (answer.logged or answer.challenge or answer.next_task):
        return Answer(answer.output, error=True)
    facts = _facts(result)
    if answer.judged and not result.state.end:
        facts |= {"verdict": answer.judged.verdict, "flags": list(answer.judged.flags)}
    text = "\n\n".join(filter(None, [answer.output.rstrip("\n"), _what_next(result)]))
    return Answer(text, answer.error and not answer.judged, facts)


def _facts(result: Result) -> dict[str, Any]:
    facts = {"job": result.job, "status": result.state.status, "verdict": result.verdict, "flags": list(result.flags)}
    return facts | ({"commit": result.guilty} if result.state.blame else {})


def _what_next(result: Result) -> str:
    if result.verdict and isinstance(result.state.spec.task, Reproduce):
        return clip(result.text(), MAX_ANSWER_CHARS)
    if result.verdict:
        return f"Job {result.job} has finished as {result.verdict}. The tool `patch` gives its best patch."
    if result.state.end:
        return result.reason
    request = seat.open_request(result.state, ATTEMPT)
    return request.event.notice if request and isinstance(request.event, ModelRequested) else ""


async def ask(command: str, options: Mapping[str, object], *operands: str, stdin: str = "") -> Answer:
    """In a child process, as reading a dump here would stall the protocol. No value can pass for an option."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items()]
    words = [*flags, "--", *operands] if any(map(shortcuts.is_option, operands)) else [*operands, *flags]
    argv = [sys.executable, "-P", "-m", "kfcctl", *command.split(), *words]
    pipe = asyncio.subprocess.PIPE
    async with spawned(argv, stdin=pipe, stdout=pipe, stderr=pipe) as child:
        said = [readable(data).rstrip() for data in await child.communicate(stdin.encode(errors="backslashreplace"))]
    if child.returncode not in (exits.DONE, exits.BAD_INPUT, exits.INFRASTRUCTURE):
        said.append(f"kfcctl {command} was stopped (status {child.returncode})")
    return Answer(clip("\n".join(said).strip(), MAX_ANSWER_CHARS), child.returncode != exits.DONE)
