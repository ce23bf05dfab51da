"""A job in the hands of a client, and the one loop that sees a job through."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from typing import IO, Any, Protocol, TypeVar

from kfc import seat
from kfc.progress import listener
from kfc.result import Result
from kfc.session import Session, why_unfinished
from kfc.wiring import start_exporters, work_on
from kfc_bus import presence
from kfc_runtime.locks import try_lock
from kfc_runtime.tasks import alongside, ended
from kfc_schemas.address import Entry, Record, cancellation_of
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.events import BriefReady, CrashSubmitted, Event, JobCancelled, JobFailed
from kfc_schemas.fold import evolve
from kfc_schemas.job import Job

T = TypeVar("T")

_POLL_SECONDS = 0.05
_POLLS_FOR_THE_LOCK = 20
"""Listings take a job's lock for a moment, to see whether it is free."""

_attendants: set[asyncio.Task[None]] = set()
"""Neither asyncio nor the client keeps alive the work on a job whose handle its caller has dropped."""


class Starter(Protocol):
    """As much of `Client` as the code that it calls needs to start jobs."""

    async def session(self) -> Session: ...
    async def start(
        self, submitted: CrashSubmitted, job_id: str | None = None, *, held: bool = False
    ) -> "JobHandle": ...
    async def resume(self, job: str) -> "JobHandle": ...


class _Abandoned(Exception):
    """An embedded job has work left, and no process to do it."""


class JobHandle:
    """An embedded job that the client submitted or resumed goes on whether or not anyone waits for it."""

    def __init__(self, session: Session, job_id: str) -> None:
        self.id = job_id
        self.end_seen: Job | None = None
        """The job's state, if it had ended when it was last read."""
        self._session = session
        self._lock: IO[bytes] | None = None
        """Held while this process does an embedded job's work."""
        self._stands_in = False
        self._attendant: asyncio.Task[None] | None = None

    async def state(self) -> Job:
        job = await self._session.current(self.id)
        self.end_seen = job if job.end else None
        return job

    async def peek(self) -> Result:
        """How the job stands now."""
        return await Result.of(self._session, await self.state())

    async def wait(self, *, for_lessons: bool = False) -> Result:
        """Until the job has ended in any way, or is interrupted. An embedded job always learns its lessons first."""
        with contextlib.suppress(_Abandoned):
            await self._attended(self._until_over(for_lessons))
            await self.stop()
        return await self.peek()

    async def result(self) -> Result:
        """Wait for the verdict. A job that ends without one raises."""
        result = await self.wait()
        if result.verdict is not None:
            return result
        end = result.state.end
        is_our_fault = isinstance(end, JobFailed) and end.kind == "infrastructure"
        raise (InfrastructureError if is_our_fault else BadInput)(result.reason)

    async def events(self) -> AsyncIterator[Event]:
        """From the first, for as long as `wait` would wait."""
        async for _, record in self.follow():
            yield record.event

    async def follow(self) -> AsyncIterator[tuple[Job, Record]]:
        """Each event with its time and address, and the state that it led to."""
        job: Job | None = None
        known = (await self.state()).last_seq
        async with contextlib.aclosing(self._session.bus.log.follow(self.id)) as records:
            with contextlib.suppress(_Abandoned):
                while not (job and job.last_seq >= known and self._is_over(job)):
                    is_past = job is None or job.last_seq < known
                    record = await (anext(records) if is_past else self._attended(anext(records)))
                    job = evolve(job, record)
                    assert job
                    yield job, record

    async def cancel(self) -> bool:
        """Stop the job, with its builds and guests. False if it had already ended."""
        with self._session.scope():
            job = await self.state()
            if job.end:
                return False
            # Whoever ends a job reports its root span, and counts it.
            start_exporters()
            sent = await self._session.bus.log.append(self.id, Entry(cancellation_of(job.epoch), JobCancelled()))
        if (status := (await self.state()).status) == "cancelled":
            await self.stop()
        return sent and status == "cancelled"

    async def brief(self, attempt: int = 1) -> BriefReady:
        """The task and the tools of a job whose driver is `external`, or its challenger's while that has the seat."""
        await self._take_seat(attempt)

        def brief_in(job: Job) -> BriefReady | None:
            return job.brief_of(seat.seat_in(job, attempt))

        job = await self._attended(seat.until(self._session, self.id, brief_in))
        if (brief := brief_in(job)) is None:
            raise seat.no_seat(job, attempt)
        return brief

    async def ready(self, attempt: int = 1) -> Job:
        """Wait until the attempt wants a call, or the job has ended. Its work is taken over if nobody does it."""
        self._stands_in = True
        return await self._attended(seat.until(self._session, self.id, lambda job: seat.open_request(job, attempt)))

    async def call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | Sequence[str] | None = None,
        /,
        *,
        attempt: int = 1,
        thought: str = "",
        **more: Any,
    ) -> seat.Answer:
        """Act in the model's seat. The tool's arguments are keywords, a mapping, or the words of `kfcctl tool`."""
        words = arguments if isinstance(arguments, Sequence) else [json.dumps({**(arguments or {}), **more})]
        await self._take_seat(attempt)
        reply = await self._attended(seat.take_turn(self._session, self.id, attempt, tool, words, thought))
        return seat.Answer.of(await self.state(), reply.attempt, reply.step)

    @contextlib.asynccontextmanager
    async def taken_up(self) -> AsyncIterator[None]:
        """Be the one process that works on an embedded job, and begin when the block has made it ready."""
        with contextlib.ExitStack() as on_failure:
            is_needed = self._session.embedded and self._lock is None
            lock = on_failure.enter_context(await self._acquire()) if is_needed else None
            yield
            on_failure.pop_all()
        if lock:
            self._lock = lock
            self._attend()

    async def stop(self) -> None:
        """End this process's part in the job. Nothing is lost."""
        self._stands_in = False
        if self._attendant:
            await ended(self._attendant)

    async def _take_seat(self, attempt: int) -> None:
        with self._session.scope():
            seat.require_seat(await self.state(), attempt)
        self._stands_in = True

    async def _acquire(self) -> IO[bytes]:
        for _ in range(_POLLS_FOR_THE_LOCK):
            if lock := try_lock(self._session.owner_lock(self.id)):
                return lock
            await asyncio.sleep(_POLL_SECONDS)
        raise BadInput(f"another kfcctl is working on job {self.id}; `kfcctl watch {self.id}` follows it")

    def _is_over(self, job: Job, for_lessons: bool = False) -> bool:
        return job.end is not None and not (job.learning and (for_lessons or self._session.embedded))

    async def _until_over(self, for_lessons: bool) -> None:
        await seat.until(self._session, self.id, lambda job: self._is_over(job, for_lessons), past_end=True)
        await self.state()

    async def _attended(self, waiting: Awaitable[T]) -> T:
        """Raises if the work on the job breaks down meanwhile."""

        async def breakdown(attendant: asyncio.Task[None]) -> None:
            await asyncio.wait([attendant])
            if not attendant.cancelled():
                attendant.result()
            elif not (await self.state()).end:
                raise InfrastructureError(why_unfinished(await self.state(), "interrupted"))

        with self._session.scope():
            return await alongside(breakdown(self._attend()), waiting)

    def _attend(self) -> asyncio.Task[None]:
        if self._attendant is None or self._attendant.done():
            self._attendant = asyncio.create_task(self._see_through())
            _attendants.add(self._attendant)
            self._attendant.add_done_callback(self._let_go)
        return self._attendant

    def _let_go(self, attendant: asyncio.Task[None]) -> None:
        _attendants.discard(attendant)
        if self._lock:
            self._lock.close()
        self._lock = None
        # Whoever waits is told. With nobody waiting, asyncio would print it; the job is then interrupted.
        _ = attendant.cancelled() or attendant.exception()

    async def _see_through(self) -> None:
        bus, embedded = self._session.bus, self._session.embedded
        async with (
            bus.progress.listening(self.id, listener()),
            contextlib.nullcontext() if embedded else presence.watching(bus, self.id, listener()),
        ):
            over = alongside(bus.progress.until_alarm(self.id), self._until_over(for_lessons=True))
            await (alongside(self._work(), over) if embedded else over)

    async def _work(self) -> None:
        while self._lock is None:
            if self._stands_in:
                self._lock = try_lock(self._session.owner_lock(self.id))
            elif self._session.status(self.id, "running") == "interrupted":
                if self._is_over(await self.state()):
                    return
                if not self._stands_in:
                    raise _Abandoned
            await asyncio.sleep(0 if self._lock else _POLL_SECONDS)
        await work_on(self._session, self.id)
