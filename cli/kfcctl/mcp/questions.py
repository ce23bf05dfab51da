"""Asking `kfcctl` a question in a child process. Reading a dump or indexing a tree here would stall the protocol."""

import asyncio
import sys
from collections.abc import Mapping

from kfc_runtime.process import spawned
from kfc_text.showing import clip, readable
from kfcctl import exits
from kfcctl.mcp.answers import MAX_ANSWER_CHARS, Answer


async def ask(command: str, options: Mapping[str, object], *operands: str, stdin: str = "") -> Answer:
    """No value can pass for an option."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items()]
    argv = [sys.executable, "-P", "-m", "kfcctl", *command.split(), *flags, "--", *operands]
    pipe = asyncio.subprocess.PIPE
    async with spawned(argv, stdin=pipe, stdout=pipe, stderr=pipe) as child:
        said = [readable(data).rstrip() for data in await child.communicate(stdin.encode(errors="backslashreplace"))]
    if child.returncode not in (exits.DONE, exits.BAD_INPUT, exits.INFRASTRUCTURE):
        said.append(f"kfcctl {command} was stopped (status {child.returncode})")
    return Answer(clip("\n".join(said).strip(), MAX_ANSWER_CHARS), child.returncode != exits.DONE)
