"""Having a model word a lesson."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files

from kfc_llm.client import ModelClient
from kfc_llm.prompts import Prompt, question
from kfc_llm.replies import Refused, objects_in
from kfc_llm.settings import ModelSettings
from kfc_memory.recall import tokens
from kfc_schemas.errors import KfcError
from kfc_schemas.events import JobFinished
from kfc_schemas.job import Job
from kfc_schemas.spec import Repair
from kfc_schemas.values import Blob, Usage
from kfc_text.showing import clip, one_line

REPLY_TOKENS = 500
"""Allowed for when the request is held against the job's caps."""
_CALLS = 40
_PATCHES = 4
_PARTS = ("experience", "technique")

Diffs = Mapping[Blob, str]


@dataclass(frozen=True)
class Reflection:
    text: str = ""
    usage: Usage = field(default_factory=Usage)
    problem: str = ""


async def reflect(job: Job, task: Repair, end: JobFinished, diffs: Diffs) -> Reflection:
    prompt = prompt_for(job, end, diffs)
    if cap := _cap_in_the_way(job, task, tokens(prompt.system + prompt.messages[0].text)):
        return Reflection(problem=f"the job's {cap} cap leaves no room to ask the model")
    try:
        settings = ModelSettings.of(task)
        # A user may be waiting for the verdict, and the log's facts must still make the deadline.
        async with ModelClient(settings.model_copy(update={"model_retries": min(settings.model_retries, 1)})) as client:
            reply = await client.complete(prompt, job.wire, price=task.price, timeout=task.aids.model_seconds / 2)
    except KfcError as error:
        return Reflection(problem=one_line(str(error)))
    if isinstance(reply, Refused):
        return Reflection(problem=one_line(f"the model gave no reply: {reply.message}"))
    text = read_reply(reply.text)
    return Reflection(text, reply.usage, "" if text else "the model's reply held no lesson")


def prompt_for(job: Job, end: JobFinished, diffs: Diffs) -> Prompt:
    """It follows from the log alone, like every other request."""
    attempt = job.attempts.get(end.attempt or 0) or max(job.attempts.values(), key=lambda each: len(each.turns))
    record = {
        "title": job.title,
        "failure": clip(job.baseline.detail, 3000) if job.baseline else "",
        "calls": [
            {"tool": call.name, "arguments": one_line(call.arguments, 160), "output": one_line(result.output, 120)}
            for call, _, result in attempt.answered_calls()[-_CALLS:]
        ],
        "patches": [
            {
                "subject": one_line(each.patch.subject),
                "explanation": one_line(each.patch.explanation, 600),
                "diff": clip(diffs[each.patch.diff], 1500),
                "verdict": each.outcome.verdict,
                "reason": one_line(each.outcome.reason),
                "flags": each.flags[:5],
            }
            for each in sorted(job.submissions, key=lambda each: each.patch.diff == end.patch)[-_PATCHES:]
        ],
        "verdict": end.verdict,
        "reason": one_line(end.reason),
    }
    system = files("kfc_memory").joinpath("prompt.md").read_text()
    return question(system, json.dumps(record))


def read_reply(text: str) -> str:
    told = (" ".join(filter(None, (_as_text(found.get(part)) for part in _PARTS))) for found in objects_in(text))
    return next(filter(None, told), "")


def _as_text(value: object) -> str:
    parts = value if isinstance(value, list) else [value]
    return "; ".join(part.strip() for part in parts if isinstance(part, str) and any(map(str.isalnum, part)))


def _cap_in_the_way(job: Job, task: Repair, input_tokens: int) -> str | None:
    needed = input_tokens + REPLY_TOKENS
    if job.usage.tokens + needed > task.limits.tokens:
        return "token"
    if task.price:
        expected = (input_tokens * task.price.input + REPLY_TOKENS * task.price.output) / 1e6
    else:
        # The job's own requests hold the same failure and calls, in full.
        expected = max(
            (turn.reply.usage.dollars or 0 for each in job.attempts.values() for turn in each.turns), default=0
        )
    return "cost" if round(job.known_dollars + expected, 9) > task.limits.dollars else None
