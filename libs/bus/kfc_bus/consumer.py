"""Taking one queue's events off the log, with heartbeats, so that none is lost or handled by two at once."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import nats.errors
from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import NotFoundError

from kfc_bus import spans
from kfc_bus.clock import NotYet
from kfc_bus.connection import Bus
from kfc_bus.log import STREAM, record_of
from kfc_bus.patience import StorageFull, patiently
from kfc_bus.pulling import Puller
from kfc_runtime.tasks import ended
from kfc_runtime.telemetry import bound, log
from kfc_schemas.address import SUBJECT_ROOT, Record
from kfc_schemas.job import Job

_ABANDONED_AFTER_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Delivery:
    ack_wait: float = 30
    """How long after a worker's death its event goes to another."""
    retry_delay: float = 1
    """Doubles with each try."""
    tries: int = 3
    """How often a handler may raise before the failure is logged as the reply."""
    deliveries: int = 10
    """How many workers an event may outlive, in case it is what kills them."""


Receive = Callable[[Record, int], Awaitable[None]]
"""Given a record and how often it has been delivered. If it raises, the record comes again."""


class Consumer:
    """Serves a queue for every job, shared with other replicas, or for one job that this process owns."""

    def __init__(self, bus: Bus, queue: str, receive: Receive, concurrency: int, delivery: Delivery, job: Job | None):
        self._js = bus.client.jetstream()
        self._progress = bus.progress
        self.queue = queue
        self._receive = receive
        self._delivery = delivery
        self._job = job
        self._name = f"{queue}_{job.id}" if job else queue
        self._puller = Puller(bus.client, self._name)
        self._free = asyncio.Semaphore(concurrency)
        self._running: dict[str, asyncio.Task[None]] = {}

    async def open(self) -> None:
        if self._job:
            # Starting afresh hands over at once what a killed owner held. Answered requests are skipped.
            await self._delete()
        await patiently(self._create)

    async def _create(self) -> None:
        config = api.ConsumerConfig(
            durable_name=self._name,
            filter_subject=f"{SUBJECT_ROOT}.{self._job.id if self._job else '*'}.{self.queue}.>",
            ack_policy=api.AckPolicy.EXPLICIT,
            ack_wait=self._delivery.ack_wait,
            max_ack_pending=-1,
        )
        if self._job:
            config.deliver_policy = api.DeliverPolicy.BY_START_SEQUENCE
            config.opt_start_seq = self._job.first_seq
            config.inactive_threshold = _ABANDONED_AFTER_SECONDS
        await self._js.add_consumer(STREAM, config)

    async def pull(self) -> None:
        """Take events until cancelled, one at a time and only with a free slot: a waiting event has no heartbeat."""
        async with self._puller.listening():
            while True:
                await self._free.acquire()
                message = await self._fetch()
                # After a pause longer than ack_wait, as when a laptop sleeps, our own event comes back to us.
                if message is None or message.subject in self._running:
                    self._free.release()
                else:
                    self._running[message.subject] = asyncio.create_task(self._process(message))

    async def drain(self) -> None:
        if self._running:
            await asyncio.wait(self._running.values())

    async def close(self) -> None:
        await ended(*self._running.values())
        if self._job:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._delete()

    async def _fetch(self) -> Msg | None:
        try:
            return await self._puller.next()
        except nats.errors.ConnectionClosedError:
            raise
        except nats.errors.Error as error:
            log.warning("fetch failed", queue=self.queue, error=str(error))
        await asyncio.sleep(self._delivery.retry_delay)
        with contextlib.suppress(nats.errors.Error):
            try:
                await self._js.consumer_info(STREAM, self._name)
            except NotFoundError:
                # Deleted, expired, or not part of a restored log. Answered requests come again, and are skipped.
                await self._create()
        return None

    async def _process(self, message: Msg) -> None:
        heartbeat = asyncio.create_task(self._heartbeat(message))
        deliveries = message.metadata.num_delivered
        retry_in: float | None = 0.0
        try:
            await self._traced(message, deliveries)
            retry_in = None
        except NotYet as wait:
            retry_in = wait.seconds
        except Exception:
            retry_in = min(self._delivery.retry_delay * 2 ** min(deliveries - 1, 10), 60)
            log.exception("will try again", subject=message.subject, deliveries=deliveries)
        finally:
            heartbeat.cancel()
            del self._running[message.subject]
            self._free.release()
            with contextlib.suppress(nats.errors.Error):
                await (message.ack() if retry_in is None else message.nak(delay=retry_in))

    async def _traced(self, message: Msg, deliveries: int) -> None:
        try:
            record = record_of(message)
        except ValueError:
            log.error("not the subject of a KFC event; ignored", subject=message.subject)
            return
        with (
            spans.handling(record, message.headers or {}, expected=NotYet),
            bound(job=record.job, subject=message.subject),
        ):
            try:
                await self._receive(record, deliveries)
            except StorageFull as full:
                await self._progress.alarm(record.job, full)
                raise

    async def _heartbeat(self, message: Msg) -> None:
        while True:
            await asyncio.sleep(self._delivery.ack_wait / 4)
            with contextlib.suppress(nats.errors.Error):
                await message.in_progress()

    async def _delete(self) -> None:
        with contextlib.suppress(NotFoundError):
            await patiently(lambda: self._js.delete_consumer(STREAM, self._name))
