"""The one place that knows every service."""

import asyncio
import importlib
from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from kfc_runtime.disk import open_for_logging
from kfc_runtime.home import Home

if TYPE_CHECKING:
    from kfc.session import Session
    from kfc_bus.service import Service

SERVICES = ("agent", "sandbox", "validator", "trace", "memory", "planner")
ON_REQUEST = ("scraper",)
"""These start jobs and spend money, so they run only when `serve` names them."""

PROGRAM: ContextVar[str | None] = ContextVar("program", default=None)
"""Set by a program of KFC's own. Only there does a job take over the process's logging, and start exporters."""

_USE_TREES = ("sandbox", "validator", "trace", "planner")


def create_services(home: Home, names: Sequence[str] = SERVICES) -> list["Service"]:
    from kfc.upkeep.pins import pinning

    services = (importlib.import_module(f"kfc_{name}.service").create(home) for name in names)
    return [pinning(service, home.cache) if service.name in _USE_TREES else service for service in services]


def start_exporters() -> None:
    """For work that is reported though no service runs here. A program that embeds us has exporters of its own."""
    if program := PROGRAM.get():
        from kfc_runtime import exporters

        exporters.start(program)


async def work_on(session: "Session", job_id: str) -> None:
    """Run all services for one owned job, until cancelled."""
    from kfc.upkeep import reserves
    from kfc_runtime import telemetry

    log_file = session.home.state / "service-logs" / f"{job_id}.jsonl"
    log_file.parent.mkdir(exist_ok=True)
    with open_for_logging(log_file) as sink, telemetry.logging_to(sink):
        if program := PROGRAM.get():
            telemetry.configure(program, sink)
        # Loading them takes seconds, for which a server that embeds us must not fall silent.
        for name in SERVICES:
            await asyncio.to_thread(importlib.import_module, f"kfc_{name}.service")
        from kfc_bus.host import hosting

        job = await session.current(job_id)
        async with (
            reserves.keeping(session.home, job_id, job.spec.source),
            hosting(session.bus, create_services(session.home), job=job) as host,
        ):
            await host.until_broken()
