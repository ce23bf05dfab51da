"""An attempt's calls, as the log holds them."""

from typing import Any, NamedTuple

import msgspec

from kfc_schemas.events import ToolResult
from kfc_schemas.job import Attempt
from kfc_schemas.values import Blob, Call

OVERSIZED = "[left out: too long]"
"""Stands in for arguments that would not fit in an event."""


class PastCall(NamedTuple):
    call: Call
    diff: Blob | None
    """The workspace that it ran in."""
    result: ToolResult


def past_calls(attempt: Attempt) -> list[PastCall]:
    past = []
    diff = None
    for turn in attempt.turns:
        if turn.reply.codex:
            diff = turn.reply.codex.diff
        for call, result in zip(turn.reply.calls, turn.results, strict=False):
            past.append(PastCall(call, diff, result))
            if result.diff is not None:
                diff = result.diff if result.diff.size else None
    return past


def read_arguments(arguments: str) -> dict[str, Any] | str:
    """The JSON object, or what is wrong with it."""
    try:
        return msgspec.json.decode(arguments.strip() or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        # The decoder calls all unfinished JSON "truncated", which would blame the output limit for the model's slip.
        return str(error).replace("Input data was truncated", "a bracket or quote is not closed")
