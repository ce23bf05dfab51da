"""Printing. Reports, tool output and model replies are untrusted, and must not be able to steer a terminal."""

import json
import os
import sys
from typing import Any, TextIO

from kfc_text.showing import plain as plain


def say(text: str = "") -> None:
    print(plain(text), flush=True)


def note(text: str) -> None:
    """Progress and errors go to standard error, which leaves standard output to the result."""
    try:
        print(plain(text), file=sys.stderr, flush=True)
    except OSError:
        # A job is not stopped because nobody reads its progress.
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """For a stream that has failed. Python would flush it again as it exits, and then change the exit status."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, stream.fileno())
    os.close(nowhere)


def say_json(value: Any) -> None:
    print(json.dumps(value), flush=True)


def answer(as_json: bool, facts: Any, *lines: str) -> None:
    """A command's result: the facts for a program, or the lines for a person."""
    if as_json:
        say_json(facts)
    elif lines:
        say("\n".join(lines))
