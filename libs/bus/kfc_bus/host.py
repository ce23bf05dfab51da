"""Running services. The same code serves a fleet and a single embedded job."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from functools import partial

from kfc_bus.catalog import keep_shared
from kfc_bus.clock import keep_deadline
from kfc_bus.connection import Bus
from kfc_bus.consumer import Consumer, Delivery
from kfc_bus.decider import advance
from kfc_bus.depths import measuring, report_depths
from kfc_bus.intake import FileCheck, Intake
from kfc_bus.patience import stop
from kfc_bus.presence import present
from kfc_bus.service import Outlet, Service
from kfc_bus.worker import Responder
from kfc_schemas.address import Queue
from kfc_schemas.errors import InfrastructureError, KfcError
from kfc_schemas.job import Job

_JOBS_DECIDED_AT_ONCE = 16


class Host:
    def __init__(self, consumers: Sequence[Consumer], watchers: Sequence[Coroutine[None, None, None]]) -> None:
        self._consumers = consumers
        self._pulling = [asyncio.create_task(work) for work in (*(c.pull() for c in consumers), *watchers)]

    async def until_broken(self) -> None:
        """Raise if a queue can no longer be served. Otherwise wait for ever."""
        done, _ = await asyncio.wait(self._pulling, return_when=asyncio.FIRST_COMPLETED)
        error = done.pop().exception()
        if isinstance(error, KfcError):
            raise error
        raise InfrastructureError(f"lost the NATS server: {error}") from error

    async def drain(self) -> None:
        """Take nothing new, and let running work finish."""
        await stop(*self._pulling)
        await asyncio.gather(*(consumer.drain() for consumer in self._consumers))

    async def close(self) -> None:
        """Cancel running work, and hand it back to its queue."""
        await stop(*self._pulling)
        await asyncio.gather(*(consumer.close() for consumer in self._consumers))


def consumers_of(bus: Bus, service: Service, delivery: Delivery, job: Job | None = None) -> Iterator[Consumer]:
    for worker in service.workers:
        yield Consumer(bus, worker.queue, Responder(bus, worker.handle, delivery), worker.concurrency, delivery, job)
    if service.decide:
        decide = partial(advance, bus.log, service.decide)
        yield Consumer(bus, Queue.AGENT, decide, 1 if job else _JOBS_DECIDED_AT_ONCE, delivery, job)
        yield Consumer(bus, Queue.CLOCK, partial(keep_deadline, bus.log), _JOBS_DECIDED_AT_ONCE, delivery, job)


@contextlib.asynccontextmanager
async def hosting(
    bus: Bus,
    services: Sequence[Service],
    *,
    job: Job | None = None,
    delivery: Delivery | None = None,
    check_files: FileCheck | None = None,
) -> AsyncIterator[Host]:
    """Serve every job, or only `job`, which the caller must own."""
    delivery = delivery or Delivery()
    async with contextlib.AsyncExitStack() as stack:
        consumers: list[Consumer] = []
        for service in services:
            stack.push_async_callback(service.close)
            consumers += consumers_of(bus, service, delivery, job)
        for consumer in consumers:
            await consumer.open()
            if job is None:
                await stack.enter_async_context(present(bus.client, consumer.queue))
        outlet = Outlet(bus.log, bus.blobs)
        watchers = [service.watch(outlet) for service in services if service.watch and job is None]
        if job is None and any(service.decide for service in services):
            watchers += [keep_shared(bus), Intake(bus, check_files).serve()]
            if measuring():
                watchers.append(report_depths(bus.client.jetstream()))
        host = Host(consumers, watchers)
        stack.push_async_callback(host.close)
        yield host
