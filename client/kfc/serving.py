"""Running services for every job on a server, and making the server ready for them."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence

from pydantic import Field

from kfc import health, probes
from kfc.admitting import check_files
from kfc.session import Session, is_embedded, open_session
from kfc.upkeep import gc
from kfc.wiring import ON_REQUEST, SERVICES, create_services
from kfc_bus import provisioning
from kfc_bus.consumer import Delivery
from kfc_bus.host import hosting
from kfc_bus.settings import BusSettings
from kfc_runtime.settings import Settings
from kfc_runtime.tasks import alongside
from kfc_runtime.telemetry import log
from kfc_schemas.errors import BadInput


class ServeSettings(Settings):
    ack_wait: float = Field(default=Delivery.ack_wait, ge=1)
    health_address: str | None = None


def services_named(asked: Sequence[str]) -> list[str]:
    for name in asked:
        if name not in (*SERVICES, *ON_REQUEST, "all"):
            raise BadInput(f"there is no service {name}; there are {', '.join(SERVICES + ON_REQUEST)}, or all")
    return [name for name in SERVICES + ON_REQUEST if name in asked or ("all" in asked and name in SERVICES)]


async def serve(names: Sequence[str], health_address: str | None, asked_to_stop: Callable[[], Awaitable[None]]) -> None:
    """When first asked to stop, running work may finish. A second time, or cancelling, hands it back."""
    if is_embedded():
        raise BadInput("serve needs KFC_NATS_URL; without a server, `kfcctl fix` runs the services itself")
    settings = ServeSettings.load(health_address=health_address)
    address = probes.parse_address(settings.health_address) if settings.health_address else None
    needs = health.requirements(names)
    health.require(need for need in needs if not need.kernel_only)
    if missing := health.problems(need for need in needs if need.kernel_only):
        log.warning("kernel jobs will fail here", install=health.install_command(missing))
    readiness = probes.Readiness()
    async with contextlib.AsyncExitStack() as stack:
        if address:
            log.info("answering probes", port=await stack.enter_async_context(probes.answering(*address, readiness)))
        session = await stack.enter_async_context(open_session())
        services, delivery = create_services(session.home, names), Delivery(ack_wait=settings.ack_wait)
        host = await stack.enter_async_context(
            hosting(session.bus, services, delivery=delivery, check_files=check_files)
        )
        readiness.client = session.bus.client
        log.info("serving", services=names, server=session.server)
        await alongside(host.until_broken(), alongside(gc.while_serving(session, names), asked_to_stop()))
        readiness.draining = True
        log.info("draining")
        waits = [asyncio.create_task(host.drain()), asyncio.ensure_future(asked_to_stop())]
        for wait in (await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED))[1]:
            wait.cancel()


async def provision(session: Session) -> dict[str, int]:
    """Returns each stream's replicas."""
    await provisioning.provide(session.bus, create_services(session.home), Delivery(ServeSettings.load().ack_wait))
    return await provisioning.replicate(session.bus, BusSettings.load().nats_replicas)
