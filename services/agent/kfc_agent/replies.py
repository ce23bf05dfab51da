"""A completion as an event: calls found, ids given, and everything cut to fit in the log."""

import json

import msgspec
from msgspec.structs import replace

from kfc_agent.conversation import call_id
from kfc_agent.history import OVERSIZED, read_arguments
from kfc_agent.text_calls import read_calls
from kfc_llm.replies import TRUNCATED, Completion
from kfc_schemas.events import ModelReplied, ModelRequested
from kfc_schemas.values import Call
from kfc_text.showing import clip

# Sizes as JSON. With names and ids they leave a fifth of the server's 1 MiB free.
TEXT_BYTES = 150_000
CALLS_BYTES = 400_000
MAX_CALLS = 64
NAME_CHARS = 100
EVENT_BYTES = 950_000
"""Sealed reasoning cannot be cut. It gets what the rest leaves of this, or is left out."""


def to_event(request: ModelRequested, completion: Completion) -> ModelReplied:
    calls = [
        replace(call, id=call.id if 0 < len(call.id) <= NAME_CHARS else call_id(request.step, index))
        for index, call in enumerate(completion.calls)
    ] or list(read_calls(completion.text, truncated=completion.finish_reason == TRUNCATED))
    reply = ModelReplied(
        attempt=request.attempt,
        step=request.step,
        model=completion.wire.model,
        text=_fit_text(completion.text),
        reasoning=_fit_text(completion.reasoning.text),
        reasoning_fields=completion.reasoning.fields,
        calls=_fit_calls(calls[:MAX_CALLS]),
        finish_reason=completion.finish_reason and completion.finish_reason[:NAME_CHARS],
        usage=completion.usage,
        wire=completion.wire,
    )
    whole = replace(reply, sealed=dict(completion.reasoning.sealed) or None)
    return whole if _size(whole) <= EVENT_BYTES else reply


def _fit_text(text: str) -> str:
    limit = TEXT_BYTES
    while _size(clip(text, limit)) > TEXT_BYTES:
        limit //= 2
    return clip(text, limit)


def _fit_calls(calls: list[Call]) -> tuple[Call, ...]:
    fitted = []
    room = CALLS_BYTES
    for call in calls:
        call = replace(call, name=call.name.strip()[:NAME_CHARS], arguments=_mended(call.arguments))
        if (size := _size(call)) > room:
            call = replace(call, arguments=OVERSIZED, extra_content=None)
        else:
            room -= size
        fitted.append(call)
    return tuple(fitted)


def _mended(arguments: str) -> str:
    """Put right the slips whose meaning is plain: real tabs and newlines in a string, and JSON encoded twice."""
    if isinstance(read_arguments(arguments), dict):
        return arguments
    try:
        value = json.loads(arguments, strict=False)
        value = json.loads(value, strict=False) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return arguments
    return json.dumps(value or {}, ensure_ascii=False) if isinstance(value, dict | None) else arguments


def _size(value: str | Call | ModelReplied) -> int:
    """An upper bound: this escapes every character that the codec might."""
    return len(json.dumps(msgspec.to_builtins(value)))
