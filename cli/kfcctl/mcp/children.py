"""`kfcctl` as a child process. It checks input as it does for a person, and its work cannot stall the protocol."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import Callable, Mapping, Sequence

from kfc_runtime.process import spawned
from kfc_text.showing import clip, readable
from kfcctl import exits
from kfcctl.mcp.answers import Answer

MAX_ANSWER_CHARS = 60_000

_STOP_SECONDS = 1.5
"""Clients kill a server soon after they hang up. A job loses nothing if it is killed."""
_LONGEST_LINE = 1 << 24


def command(words: str, options: Mapping[str, object], *operands: str) -> list[str]:
    """No value can pass for an option."""
    argv = words.split()
    for name, value in options.items():
        for each in value if isinstance(value, list) else [value]:
            if each is not None and each is not False:
                argv.append(f"--{name.replace('_', '-')}" + ("" if each is True else f"={each}"))
    return [*argv, "--", *operands]


async def kfcctl(argv: Sequence[str], stdin: str = "", on_note: Callable[[str], None] | None = None) -> Answer:
    """Standard error goes to `on_note` if that is given, and otherwise into the answer."""
    pipe = asyncio.subprocess.PIPE
    program = [sys.executable, "-P", "-m", "kfcctl", *argv]
    notes: list[str] = []
    async with spawned(program, stdin=pipe, stdout=pipe, stderr=pipe, limit=_LONGEST_LINE) as child:
        assert child.stdin and child.stdout and child.stderr
        child.stdin.write(stdin.encode(errors="backslashreplace"))
        child.stdin.close()
        output = asyncio.ensure_future(child.stdout.read())
        try:
            async for line in child.stderr:
                notes.append(readable(line).rstrip())
                if on_note:
                    on_note(notes[-1])
                    del notes[:-1]
            status, text = await child.wait(), readable(await output).rstrip()
        except asyncio.CancelledError:
            with contextlib.suppress(ProcessLookupError, TimeoutError):
                child.send_signal(signal.SIGINT)
                await asyncio.wait_for(child.wait(), _STOP_SECONDS)
            raise
        finally:
            output.cancel()
    failed = status not in (exits.DONE, exits.OTHER_VERDICT, exits.FLAGGED)
    if failed and status not in (exits.BAD_INPUT, exits.INFRASTRUCTURE):
        notes.append(f"kfcctl {argv[0]} was stopped (status {status})")
    said = "\n".join([text, *(notes if failed or not on_note else ())]).strip()
    return Answer(clip(said, MAX_ANSWER_CHARS), failed)
