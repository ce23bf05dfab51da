"""The event log: one JetStream stream that takes one event per subject."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import APIError

from kfc_bus.lifetimes import subscribed
from kfc_bus.patience import is_conflict, patiently
from kfc_bus.streams import ensure_stream, message_in, state_of, stretch
from kfc_schemas import codec
from kfc_schemas.address import SUBJECT_ROOT, SUBMISSION, Address, Entry, Record, admitted, parse_subject
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.fold import evolve, fold
from kfc_schemas.job import Job
from kfc_schemas.sizes import MAX_EVENT_BYTES

STREAM = "KFC_LOG"

TIME_HEADER = "Kfc-Time"
"""On a restored event: when it was first written."""

# The stream announces each event here once it is stored. Listening to the event's own subject would race the write.
_STORED_ROOT = "kfc-stored"
_CACHED_JOBS = 256
# For fewer events than this, asking for each is quicker than making a consumer.
_WORTH_STREAMING = 32


def written_at(headers: Mapping[str, str] | None, stored: datetime) -> float:
    if headers and TIME_HEADER in headers:
        with contextlib.suppress(ValueError):
            return float(headers[TIME_HEADER])
    return stored.timestamp()


def record_of(message: Msg) -> Record:
    metadata = message.metadata
    at = written_at(message.headers, metadata.timestamp)
    return _record(message.subject, message.data, metadata.sequence.stream, at)


def _record(subject: str, payload: bytes, seq: int, at: float) -> Record:
    job, address = parse_subject(subject)
    return Record(job, address, admitted(address, codec.decode(payload)), seq, at)


def _is_event(subject: str) -> bool:
    """Another program's stray message must not hide the rest of the log."""
    return subject.count(".") == 4


@dataclass
class _CachedFold:
    job: Job | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class EventLog:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._js = client.jetstream()
        self._fold_of = lru_cache(_CACHED_JOBS)(lambda job: _CachedFold())

    async def create_stream(self, replicas: int) -> None:
        await ensure_stream(
            self._js,
            STREAM,
            replicas,
            subjects=[f"{SUBJECT_ROOT}.>"],
            max_msgs_per_subject=1,
            discard=api.DiscardPolicy.NEW,
            discard_new_per_subject=True,
            republish=api.RePublish(src=f"{SUBJECT_ROOT}.>", dest=f"{_STORED_ROOT}.>", headers_only=True),
        )

    async def replicas(self) -> int:
        return (await self._js.stream_info(STREAM)).config.num_replicas or 1

    async def append(self, job: str, entry: Entry) -> bool:
        """False if the address is taken: by a rival, or by an earlier try of ours whose answer got lost."""
        # Only now, since commands that only read have no use for these.
        from opentelemetry import propagate

        from kfc_bus import meters, spans
        from kfc_runtime.keys import own_mask

        payload = own_mask()(codec.encode(entry.event))
        if len(payload) > MAX_EVENT_BYTES:
            name = type(entry.event).__name__
            raise InfrastructureError(f"a {name} of {len(payload)} bytes is too large for the log", retryable=False)
        # No Nats-Msg-Id: on a cluster, the loser of a race who retries with one is acknowledged but never stored.
        headers = {api.Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: "0"}
        propagate.inject(headers)

        async def append_once() -> bool:
            try:
                await self._js.publish(entry.address.subject(job), payload, stream=STREAM, headers=dict(headers))
            except APIError as error:
                if is_conflict(error):
                    return False
                raise
            return True

        # Whoever serves a request or ends a job has just read it. A read here could fail or delay the append.
        before = self._fold_of(job).job
        stored = await patiently(append_once)
        if stored:
            spans.appended(entry.event, before)
            meters.appended(entry, before)
        return stored

    async def at(self, job: str, address: Address) -> Record | None:
        return await self._get(subject=address.subject(job))

    async def at_seq(self, seq: int) -> Record | None:
        return await self._get(seq=seq)

    async def read(self, job: str, after: int = 0) -> AsyncIterator[Record]:
        """The job's events so far. The search starts at its first event, not at the start of the stream."""
        record = await self._next(job, after)
        while record:
            yield record
            record = await self._next(job, record.seq)

    async def read_all(self, job: str, after: int = 0) -> list[Record]:
        """As `read`, and several times quicker for a long job. Workers may not make the consumer that it takes."""
        records: list[Record] = []
        subject, last = f"{SUBJECT_ROOT}.{job}.>", 0
        while record := await self._next(job, records[-1].seq if records else after):
            records.append(record)
            if not last and (newest := await message_in(self._js, STREAM, subject=subject)):
                last = newest.seq or 0
            records += [each async for each in self._streamed(record.seq, last, subject)]
        return records

    async def job(self, job: str, *, in_bulk: bool = False) -> Job | None:
        """The job's state now. Only events since the last call are read, by `read_all` if `in_bulk`."""
        cached = self._fold_of(job)
        async with cached.lock:
            if in_bulk:
                records = await self.read_all(job, cached.job.last_seq if cached.job else 0)
                cached.job = fold(records, cached.job)
            else:
                async for record in self.read(job, cached.job.last_seq if cached.job else 0):
                    cached.job = evolve(cached.job, record)
            return cached.job

    async def job_with(self, record: Record) -> Job | None:
        """The state of a delivered record's job, with that record in it.

        In a cluster, one node can deliver an event before the node that answers reads has stored it.
        """

        async def stored() -> None:
            if await self.last_seq() < record.seq:
                raise TimeoutError

        job = await self.job(record.job)
        if job and job.last_seq >= record.seq:
            return job
        await patiently(stored)
        return await self.job(record.job)

    async def follow(self, job: str, after: int = 0) -> AsyncGenerator[Record, None]:
        """The job's events, past and future. Close the iterator to stop."""
        async with self.changes(job) as changed:
            while True:
                changed.clear()
                async for record in self.read(job, after):
                    after = record.seq
                    yield record
                # Announcements are lost while the connection is down, so look now and then without one.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(2):
                        await changed.wait()

    @contextlib.asynccontextmanager
    async def changes(self, job: str, pattern: str = ">") -> AsyncIterator[asyncio.Event]:
        """An event that is set whenever the job gets a record whose address matches the pattern."""
        changed = asyncio.Event()

        async def notice(_: Msg) -> None:
            changed.set()

        async with subscribed(self.client, f"{_STORED_ROOT}.{job}.{pattern}", notice):
            yield changed

    async def last_seq(self) -> int:
        return (await state_of(self._js, STREAM)).last_seq

    async def scan(self, after: int) -> AsyncIterator[Record]:
        """All jobs' events after a checkpoint, for projections."""
        last = await self.last_seq()
        while after < last:
            after += 1
            if record := await self.at_seq(after):
                yield record
            async with contextlib.aclosing(self._streamed(after, last)) as records:
                async for record in records:
                    after = record.seq
                    yield record

    async def _streamed(self, after: int, last: int, subject: str | None = None) -> AsyncGenerator[Record, None]:
        """Some of the events that follow, with no gap, and perhaps none."""
        if last - after >= _WORTH_STREAMING:
            async with contextlib.aclosing(stretch(self.client, STREAM, after, last, subject)) as messages:
                async for message in messages:
                    if _is_event(message.subject):
                        yield record_of(message)

    async def _next(self, job: str, after: int) -> Record | None:
        return await (self._get(after + 1, f"{SUBJECT_ROOT}.{job}.>") if after else self.at(job, SUBMISSION))

    async def _get(self, seq: int | None = None, subject: str | None = None) -> Record | None:
        if not (raw := await message_in(self._js, STREAM, seq, subject)):
            return None
        assert raw.subject and raw.seq and raw.time
        if not _is_event(raw.subject):
            return await self._get(raw.seq + 1, subject) if seq and subject else None
        return _record(raw.subject, raw.data or b"", raw.seq, written_at(raw.headers, raw.time))
