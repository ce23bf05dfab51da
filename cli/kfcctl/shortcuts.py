"""The commands that people run most and wait for least, when they have no option but `--json` and trace's `--tree`.

These need no parser, and loading typer, with the pydantic that it loads, would be over a third of their time.
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from kfcctl import exits
from kfcctl.render.terminal import discard

if TYPE_CHECKING:
    from kfc_trace.queries import Direction

_CLOSED_PIPE = 1
"""As typer exits."""


def run(words: list[str], as_json: bool) -> int | None:
    """The exit status, or None for any other command line."""
    plain = words[:1] + [word for word in words[1:] if word != "--json"]
    if plain[3:] and plain[-1].startswith("--tree="):
        plain[-1:] = plain[-1].split("=", 1)
    if any(is_option(word) for at, word in enumerate(plain) if (plain[0], at, word) != ("trace", 3, "--tree")):
        return None
    try:
        return _run(plain, as_json)
    except BrokenPipeError:
        discard(sys.stdout)
        return _CLOSED_PIPE


def is_option(word: str) -> bool:
    return word.startswith("-") and word != "-"


def _run(words: list[str], as_json: bool) -> int | None:
    match words:
        case ["jobs"]:
            from kfcctl import reading, running

            return running.status_after(reading.list_jobs(None, as_json))
        case ["show" | "log" as command, job]:
            from kfcctl import reading, running

            return running.status_after((reading.show if command == "show" else reading.print_log)(job, as_json))
        case ["triage", *files]:
            from kfcctl import triaging

            return triaging.triage(list(map(Path, files)), as_json=as_json)
        case ["history", "search", *files] if files:
            from kfcctl import searching

            return searching.search(list(map(Path, files)), as_json=as_json)
        case ["trace", "callers" | "callees" as direction, symbol, *rest] if rest == [] or rest[:-1] == ["--tree"]:
            from kfcctl import tracing

            way: Direction = "callers" if direction == "callers" else "callees"
            tracing.neighbours(way, symbol, Path(*rest[1:]), "json" if as_json else "text")
            return exits.DONE
    return None
