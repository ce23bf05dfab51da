"""A fold over the whole log, saved with its position so that each use reads only what is new."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from kfc_bus.service import Log
from kfc_schemas.address import Record
from kfc_schemas.errors import InfrastructureError


class Projection(msgspec.Struct):
    """Base of a projection's state. Every field needs a default."""

    seq: int = 0
    subject: str = ""


P = TypeVar("P", bound=Projection)


async def caught_up(log: Log, checkpoint_file: Path, kind: type[P], apply: Callable[[P, Record], None]) -> P:
    state = await _load(log, checkpoint_file, kind)
    loaded_at = state.seq
    try:
        async for record in log.scan(state.seq):
            apply(state, record)
            state.seq, state.subject = record.seq, record.address.subject(record.job)
    except (asyncio.CancelledError, InfrastructureError):
        # A new replica may need longer than one request's deadline to read a long log.
        _save(state, checkpoint_file)
        raise
    if state.seq != loaded_at:
        _save(state, checkpoint_file)
    return state


async def is_of(log: Log, seq: int, subject: str) -> bool:
    """Whether a checkpoint is of this log. One that was replaced or restored has another subject at `seq`."""
    last = await log.at_seq(seq) if seq else None
    return last.address.subject(last.job) == subject if last else not seq


async def _load(log: Log, file: Path, kind: type[P]) -> P:
    try:
        state = msgspec.json.decode(file.read_bytes(), type=kind)
    except (OSError, UnicodeDecodeError, msgspec.DecodeError):
        return kind()
    return state if await is_of(log, state.seq, state.subject) else kind()


def _save(state: Projection, file: Path) -> None:
    # It is only a cache: a full or read-only disk must not hide what the log holds.
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{os.getpid()}")
        draft.write_bytes(msgspec.json.encode(state))
        draft.replace(file)
