"""What Codex prints, as events in the job's log."""

import asyncio
import itertools
import json
import secrets
import sys
from typing import Any

from kfc_bus.service import Work
from kfc_bus.tools import MAX_OUTPUT_CHARS
from kfc_runtime.keys import own_mask
from kfc_schemas.address import Address, Entry, Queue
from kfc_schemas.events import CodexEvent, ModelRequested
from kfc_text.showing import clip, readable


class Journal:
    def __init__(self, request: ModelRequested, work: Work) -> None:
        self.last_message = ""
        self.last_problem = ""
        self._request = request
        self._work = work
        self.output = asyncio.StreamReader(limit=sys.maxsize)
        # A round that is run again after a crash says other things, and is paid for again.
        self._slot = f"e{work.job.epoch}-a{request.attempt}-s{request.step}-{secrets.token_hex(4)}"
        self._numbers = itertools.count(1)

    async def keep(self) -> None:
        """Logs the lines of `output` as they come, until it ends."""
        async for raw in self.output:
            if not (line := own_mask()(raw.removesuffix(b"\n"))):
                continue
            kind, text = _read(line)
            if kind == "agent_message":
                self.last_message = text
            elif kind in ("turn.failed", "stderr"):
                self.last_problem = text
            await self.log(kind=kind, text=clip(text, MAX_OUTPUT_CHARS), raw=await self._work.blobs.put(line))

    async def log(self, **fields: Any) -> None:
        event = CodexEvent(attempt=self._request.attempt, step=self._request.step, **fields)
        where = Address(Queue.INLINE, "codex", f"{self._slot}-n{next(self._numbers)}")
        await self._work.log.append(self._work.job.id, Entry(where, event))


def _read(line: bytes) -> tuple[str, str]:
    """A refused edit or a bad call shows only on standard error."""
    try:
        event = json.loads(line)
    except ValueError:
        event = None
    match event:
        case {"type": "item.completed", "item": {"type": str(kind)} as item}:
            return kind, _summary(item)
        case {"type": str(kind)}:
            return kind, _summary(event)
        case _:
            return "stderr", readable(line)


def _summary(item: Any) -> str:
    match item:
        case {"command": command, "aggregated_output": output, "exit_code": status}:
            return f"$ {command}\n{output}" + (f"[exit status {status}]" if status else "")
        case {"changes": list(changes)}:
            return ", ".join(f"{change.get('kind')} {change.get('path')}" for change in changes)
        case {"text": text} | {"message": text} | {"error": {"message": text}} | {"item": {"command": text}}:
            return str(text)
        case _:
            return ""
