"""How a command says that it has failed: in a line for a person, and under `--json` in its last object too."""

import sys
from collections.abc import Sequence
from typing import Any

from kfc_runtime.disk import as_disk_full
from kfc_schemas.errors import BadInput, KfcError
from kfcctl import exits
from kfcctl.render.terminal import answer, discard, note, say_json

INTERRUPTED = "interrupted"


def described(error: BaseException) -> tuple[int, str]:
    """Its exit status and its cause. Python's own status for an exception is 1, which here would read as a verdict."""
    if not isinstance(error, Exception):
        return exits.INTERRUPTED, INTERRUPTED
    named = as_disk_full(error) or error
    if isinstance(named, KfcError | OSError):
        return exits.BAD_INPUT if isinstance(named, BadInput) else exits.INFRASTRUCTURE, str(named)
    return exits.INFRASTRUCTURE, f"unexpected {type(error).__name__}: {error} (KFC_DEBUG=1 shows where)"


def error_fields(status: int, cause: str) -> dict[str, Any]:
    """To print alone, or to add to what the command has to show all the same. Without a cause, there are none."""
    return {"error": cause, "exit_status": status} if cause else {}


def concluded(as_json: bool, facts: dict[str, Any], lines: Sequence[str], status: int, cause: str) -> int:
    """Answer, for a command that may have failed in part. It has if there is a cause."""
    answer(as_json, facts | error_fields(status, cause), *lines)
    return failed(status, cause, as_json=False) if cause else exits.DONE


def failed(status: int, cause: str, as_json: bool) -> int:
    note(f"kfcctl: {cause}")
    if as_json:
        print_error(status, cause)
    return status


def print_error(status: int, cause: str) -> None:
    try:
        say_json(error_fields(status, cause))
    except OSError:
        discard(sys.stdout)
