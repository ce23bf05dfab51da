"""A call's arguments, as the log holds them."""

from typing import Any

import msgspec

OVERSIZED = "[left out: too long]"
"""Stands in for arguments that would not fit in an event."""


def read_arguments(arguments: str) -> dict[str, Any] | str:
    """The JSON object, or what is wrong with it."""
    try:
        return msgspec.json.decode(arguments.strip() or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        # The decoder calls all unfinished JSON "truncated", which would blame the output limit for the model's slip.
        return str(error).replace("Input data was truncated", "a bracket or quote is not closed")
