"""Which services a job waits for in vain.

A served process subscribes to a subject for each of its queues, and answers nothing. The server itself tells whoever
asks there that nobody listens, so a busy worker counts as present and a dead one does not.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from kfc_bus.connection import Bus
from kfc_bus.lifetimes import meanwhile, subscribed
from kfc_bus.progress import Notice
from kfc_schemas.address import Queue
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.job import Job

_ROOT = "kfc-present"
_ANSWER_SECONDS = 0.3
_EVERY_SECONDS = 5

_SERVICES: dict[str, str] = {Queue.MODEL: "agent", Queue.CODEX: "sandbox", Queue.COMPILER: "validator"}
"""Any other queue has the name of its service."""
_UNSERVED = (Queue.EXTERNAL, Queue.INLINE)


def present(client: Client, queue: str) -> contextlib.AbstractAsyncContextManager[object]:
    async def ignore(_: Msg) -> None:
        pass

    return subscribed(client, f"{_ROOT}.{queue}", ignore)


async def missing_services(client: Client, job: Job) -> list[str]:
    if job.end:
        return []
    queues = list({Queue.AGENT.value, *(asked.address.queue for asked in job.pending.values())}.difference(_UNSERVED))
    absent = await asyncio.gather(*(_is_absent(client, queue) for queue in queues))
    return sorted({_SERVICES.get(queue, str(queue)) for queue, gone in zip(queues, absent, strict=True) if gone})


def complaint(service: str) -> str:
    return f"no {service} service is running; the job waits for `kfcctl serve {service}`"


@contextlib.asynccontextmanager
async def watching(bus: Bus, job_id: str, show: Callable[[str], None]) -> AsyncIterator[None]:
    """Name each service once for each time that it goes missing."""

    async def watch() -> None:
        named: list[str] = []
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            with contextlib.suppress(InfrastructureError, nats.errors.Error):
                job = await bus.log.job(job_id)
                missing = await missing_services(bus.client, job) if job else []
                for service in missing:
                    if service not in named:
                        show(Notice(complaint(service)))
                named = missing

    with meanwhile(watch()):
        yield


async def _is_absent(client: Client, queue: str) -> bool:
    try:
        await client.request(f"{_ROOT}.{queue}", timeout=_ANSWER_SECONDS)
    except (nats.errors.Error, InfrastructureError) as error:
        return isinstance(error, nats.errors.NoRespondersError)
    return False
