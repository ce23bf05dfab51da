"""Copying the log out of a server and into another, byte for byte, with events of newer versions."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Iterable
from functools import partial

import msgspec
from nats.aio.client import Client
from nats.js import api
from nats.js.errors import APIError

from kfc_bus.log import STREAM, TIME_HEADER, written_at
from kfc_bus.patience import is_conflict, patiently
from kfc_bus.streams import message_in, state_of
from kfc_schemas.errors import BadInput, InfrastructureError

_AT_ONCE = 32
_STOPPING_SECONDS = 6


class Copy(msgspec.Struct, frozen=True, omit_defaults=True):
    """One message of the log, as a line of JSON."""

    subject: str
    at: float
    event: msgspec.Raw = msgspec.Raw(b"null")
    other: bytes | None = None
    """In place of `event`, for a stray message that is not one line of JSON."""
    headers: dict[str, str] = {}

    @property
    def payload(self) -> bytes:
        return bytes(self.event) if self.other is None else self.other


class LogCopier:
    def __init__(self, client: Client) -> None:
        self._js = client.jetstream()
        self._get = partial(message_in, self._js, STREAM)
        self._state = partial(state_of, self._js, STREAM)

    async def read(self) -> AsyncIterator[Copy]:
        """The log as it is now. It only grows, so its start is a state that every job has been in."""
        state = await self._state()
        for start in range(max(state.first_seq, 1), state.last_seq + 1, _AT_ONCE):
            batch = range(start, min(start + _AT_ONCE, state.last_seq + 1))
            for raw in filter(None, await asyncio.gather(*map(self._get, batch))):
                yield _copy_of(raw)

    async def restored_so_far(self, copies: Iterable[Copy]) -> int:
        """How many of them an interrupted restore has written. Any other log with events is refused."""
        state = await self._state()
        if not state.messages:
            return 0
        last = await self._get(state.last_seq)
        # The log's last event, and one that is still to come.
        pair = list(itertools.islice(copies, state.messages - 1, state.messages + 1))
        if last and TIME_HEADER in (last.headers or {}) and len(pair) == 2 and _copy_of(last) == pair[0]:
            return state.messages
        raise BadInput(f"the log already holds {state.messages} events; restore into an empty KFC_HOME or server")

    async def require_no_workers(self) -> None:
        """They would go on from the middle of a job whose end has yet to be written."""
        for _ in range(_STOPPING_SECONDS):
            consumers = await patiently(lambda: self._js.consumers_info(STREAM))
            if not (busy := [consumer.name for consumer in consumers if consumer.num_waiting]):
                return
            await asyncio.sleep(1)
        raise BadInput(f"services are running against this server (queues: {', '.join(busy)}); stop them first")

    async def write(self, copies: Iterable[Copy], done: int) -> None:
        state = await self._state()
        if state.messages != done:
            raise _disturbed()
        numbered = enumerate(itertools.islice(copies, done, None), state.last_seq + 1)
        while batch := list(itertools.islice(numbered, _AT_ONCE)):
            outcomes = await asyncio.gather(*itertools.starmap(self._append, batch), return_exceptions=True)
            for (seq, copy), outcome in zip(batch, outcomes, strict=True):
                if outcome is not None:
                    await patiently(partial(self._append_again, seq, copy))

    async def _append(self, seq: int, copy: Copy) -> None:
        order = {api.Header.EXPECTED_LAST_SEQUENCE.value: str(seq - 1)} if seq > 1 else {}
        headers = {**copy.headers, TIME_HEADER: repr(copy.at), **order}
        if (await self._js.publish(copy.subject, copy.payload, stream=STREAM, headers=headers)).seq != seq:
            raise _disturbed()

    async def _append_again(self, seq: int, copy: Copy) -> None:
        """The first try may have been stored, and only its answer lost."""
        try:
            await self._append(seq, copy)
        except APIError as error:
            if not is_conflict(error):
                raise
            stored = await self._get(seq)
            if stored is None or _copy_of(stored) != copy:
                raise _disturbed() from None


def _copy_of(raw: api.RawStreamMsg) -> Copy:
    assert raw.subject and raw.time
    data, at = raw.data or b"", written_at(raw.headers, raw.time)
    headers = {k: v for k, v in (raw.headers or {}).items() if k != TIME_HEADER and not k.startswith("Nats-")}
    with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        if b"\n" not in data and data == data.strip() and isinstance(msgspec.json.decode(data), dict):
            return Copy(raw.subject, at, msgspec.Raw(data), headers=headers)
    return Copy(raw.subject, at, other=data, headers=headers)


def _disturbed() -> InfrastructureError:
    return InfrastructureError("something else wrote to the log during the restore; restore into an empty one")
