"""The one wrapper around every handler: each request gets exactly one reply, even if that is a failure."""

import asyncio
import contextlib
import time

from msgspec.structs import replace

from kfc_bus.connection import Bus
from kfc_bus.consumer import Delivery
from kfc_bus.patience import BusUnavailable, StorageFull
from kfc_bus.service import Handler, Work
from kfc_runtime.disk import as_disk_full
from kfc_runtime.tasks import ended
from kfc_runtime.telemetry import log
from kfc_schemas.address import Entry, Record
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.events import Reply, Request, UnknownEvent, WorkFailed
from kfc_schemas.job import Job
from kfc_text.showing import one_line


class Responder:
    def __init__(self, bus: Bus, handle: Handler, delivery: Delivery) -> None:
        self._bus = bus
        self._handle = handle
        self._delivery = delivery

    async def __call__(self, record: Record, deliveries: int) -> None:
        if deliveries > 1:
            log.info("request came again", deliveries=deliveries)
        try:
            reply = await self._reply_to(record, deliveries)
            if reply is not None:
                await self._log_reply(record, reply)
        except BusUnavailable:
            raise
        except Exception as error:
            if _is_retryable(error) and deliveries < self._delivery.tries:
                raise
            log.exception("request failed")
            await self._log_reply(record, failure_of(error))

    async def _log_reply(self, record: Record, reply: Reply) -> None:
        """A reply may have cost an hour or a dollar, so it is kept through an outage of any length."""
        while True:
            try:
                await self._bus.log.append(record.job, Entry(record.address.reply, reply))
                return
            except BusUnavailable as outage:
                log.warning("cannot log the reply yet", error=str(outage))
            except StorageFull as full:
                log.error("cannot log the reply yet", error=str(full))
                await self._bus.progress.alarm(record.job, full)
                await asyncio.sleep(self._delivery.ack_wait / 6)

    async def _reply_to(self, record: Record, deliveries: int) -> Reply | None:
        """None when no reply is wanted: it is there already, or the job is over."""
        request = record.event
        if isinstance(request, UnknownEvent):
            raise InfrastructureError(f"this version of KFC cannot read a {request.original_type}: {request.problem}")
        async with self._bus.log.changes(record.job, "*.end.*") as has_ended:
            job = await self._bus.log.job_with(record)
            if job is None or not isinstance(request, Request) or not job.awaits(record.address):
                return None
            if deliveries > self._delivery.deliveries:
                message = f"{deliveries - 1} workers died on a {type(request).__name__}"
                raise InfrastructureError(message, retryable=False)
            work = asyncio.create_task(self._timed(request, record.seq, job))
            unwanted = asyncio.create_task(self._until_unwanted(record, has_ended))
            try:
                await asyncio.wait([work, unwanted], return_when=asyncio.FIRST_COMPLETED)
            finally:
                await ended(work, unwanted)
            return None if work.cancelled() else work.result()

    async def _timed(self, request: Request, seq: int, job: Job) -> Reply:
        started = time.monotonic()
        async with self._bus.progress.reporter(job.id, seq) as progress:
            reply = await self._handle(request, Work(job, self._bus.blobs, progress, self._bus.log))
        seconds = round(time.monotonic() - started, 4)
        log.info("request served", reply=type(reply).__name__, seconds=seconds)
        return replace(reply, seconds=seconds)

    async def _until_unwanted(self, record: Record, has_ended: asyncio.Event) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._delivery.ack_wait / 4):
                    await has_ended.wait()
            has_ended.clear()
            try:
                job = await self._bus.log.job(record.job)
            except Exception:
                # A long build is worth keeping through an outage of the bus.
                log.warning("cannot tell whether the job still runs", exc_info=True)
                continue
            if job is None or not job.awaits(record.address):
                return


def _is_retryable(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return _is_retryable(error.exceptions[0])
    return error.retryable if isinstance(error, InfrastructureError) else not isinstance(error, BadInput)


def failure_of(error: BaseException) -> WorkFailed:
    match as_disk_full(error) or error:
        case BaseExceptionGroup() as group:
            return failure_of(group.exceptions[0])
        case BadInput():
            return WorkFailed(kind="input", message=one_line(str(error), 2000))
        case InfrastructureError() as named:
            message = str(named)
        case _:
            message = f"unexpected {type(error).__name__}: {error}"
    return WorkFailed(kind="infrastructure", message=one_line(message, 2000))
