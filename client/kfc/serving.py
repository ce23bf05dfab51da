"""What `serve` and `provision` do."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import Sequence

import structlog
from pydantic import Field

from kfc import health, probes
from kfc.admitting import check_files
from kfc.session import is_embedded, open_session
from kfc.tasks import alongside
from kfc.upkeep import gc
from kfc.wiring import ON_REQUEST, SERVICES, create_services
from kfc_bus import provisioning
from kfc_bus.connection import BusSettings
from kfc_bus.consumer import Delivery
from kfc_bus.host import hosting
from kfc_runtime import telemetry
from kfc_runtime.settings import Settings
from kfc_schemas.errors import BadInput
from kfcctl.render.terminal import say, say_json


class ServeSettings(Settings):
    ack_wait: float = Field(default=Delivery.ack_wait, ge=1)
    health_address: str | None = None


async def serve(asked: Sequence[str], health_address: str | None = None) -> None:
    for name in asked:
        if name not in (*SERVICES, *ON_REQUEST, "all"):
            raise BadInput(f"there is no service {name}; there are {', '.join(SERVICES + ON_REQUEST)}, or all")
    if is_embedded():
        raise BadInput("serve needs KFC_NATS_URL; without a server, `kfcctl fix` runs the services itself")
    names = [name for name in SERVICES if name in asked or "all" in asked]
    names += [name for name in ON_REQUEST if name in asked]
    settings = ServeSettings.load(health_address=health_address)
    address = probes.parse_address(settings.health_address) if settings.health_address else None
    needs = health.requirements(names)
    health.require(need for need in needs if not need.kernel_only)
    telemetry.configure(f"kfc-{'+'.join(names)}", sys.stderr)
    log = structlog.get_logger()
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
        await alongside(host.until_broken(), alongside(gc.while_serving(session, names), _sigterm()))
        readiness.draining = True
        log.info("draining")
        waits = [asyncio.create_task(host.drain()), asyncio.create_task(_sigterm())]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)


async def provision(as_json: bool) -> None:
    if is_embedded():
        raise BadInput("provision needs KFC_NATS_URL; a private server needs none")
    delivery = Delivery(ack_wait=ServeSettings.load().ack_wait)
    async with open_session() as session:
        await provisioning.provide(session.bus, create_services(session.home), delivery)
        streams = await provisioning.replicate(session.bus, BusSettings.load().nats_replicas)
    if as_json:
        say_json({"server": session.server, "replicas": streams})
    else:
        say("\n".join(f"{name:<24} replicas: {replicas}" for name, replicas in streams.items()))


async def _sigterm() -> None:
    received = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, received.set)
    await received.wait()
