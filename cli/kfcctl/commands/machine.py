"""Commands that set up or run this machine."""

import contextlib
import signal
import sys
from collections.abc import AsyncIterator
from dataclasses import asdict, replace
from functools import partial
from typing import Annotated, Literal

import typer

from kfc_schemas.errors import BadInput
from kfcctl import exits, groups
from kfcctl.commands import options as opt
from kfcctl.failures import concluded
from kfcctl.render.terminal import answer, say
from kfcctl.results import Delivery
from kfcctl.targets import EnvironmentOptions

Demo = Literal["kernel", "project"]
Install = Annotated[bool, typer.Option("--install", help="Install missing Debian packages with apt-get.")]


def register(app: typer.Typer) -> None:
    for command in (dashboard, serve, provision, doctor, demo):
        groups.add(app, command)


async def serve(
    services: Annotated[list[str], typer.Argument(metavar="SERVICE...", help="A name, or all (which omits scraper).")],
    health: Annotated[str | None, typer.Option(metavar="[HOST:]PORT", help="Answer /healthz and /readyz here.")] = None,
) -> None:
    """Run services against the server at KFC_NATS_URL.

    SIGTERM lets running work finish. Ctrl-C, or a second SIGTERM, hands it back to the queue.
    """
    import asyncio

    from kfc import serving
    from kfc_runtime import telemetry

    async def sigterm() -> None:
        received = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, received.set)
        await received.wait()

    names = serving.services_named(services)
    telemetry.configure(f"kfc-{'+'.join(names)}", sys.stderr)
    await serving.serve(names, health, sigterm)


async def provision(json: opt.Json = False) -> None:
    """Create the streams and queues on the server at KFC_NATS_URL.

    Run it with an administrator's credentials, before the services start. Running it again is safe.
    """
    from kfc import serving
    from kfc.session import is_embedded, open_session

    if is_embedded():
        raise BadInput("provision needs KFC_NATS_URL; a private server needs none")
    async with open_session() as session:
        streams = await serving.provision(session)
    rows = (f"{name:<24} replicas: {replicas}" for name, replicas in streams.items())
    answer(json, {"server": session.server, "replicas": streams}, *rows)


async def doctor(
    environment: EnvironmentOptions,
    tree: Annotated[
        str | None, typer.Argument(metavar="[PROJECT]", help="Check the programs of this project, not a kernel's.")
    ] = None,
    install: Install = False,
    packages: Annotated[
        bool, typer.Option("--packages", help="Only list the Debian packages that the services need.")
    ] = False,
    json: opt.Json = False,
) -> int:
    """Say what is missing on this machine, and how to install it."""
    from kfc import health
    from kfc.diagnosis import diagnose
    from kfc.project_inputs import environment_choice
    from kfc.wiring import ON_REQUEST, SERVICES
    from kfc_bench.demo import lab

    choice = environment_choice(environment.backend, environment.image, environment.container)
    if packages:
        names = health.packages_of(health.requirements(SERVICES + ON_REQUEST))
        answer(json, {"packages": names}, *names)
        return exits.DONE
    found = await diagnose(tree, choice, [replace(lab.REQUIREMENT, optional=True)], install)
    rows = [f"{'ok' if c.ok else 'PROBLEM' if c.required else 'note':<8} {c.name:<20} {c.detail}" for c in found.checks]
    advice = [f"\nInstall what is missing with:\n  {found.install}"] if found.install else []
    problems = ", ".join(check.name for check in found.checks if check.required and not check.ok)
    return concluded(json, asdict(found), [*rows, *advice], exits.INFRASTRUCTURE, problems and f"not ready: {problems}")


async def demo(
    kind: Annotated[Demo, typer.Argument(metavar="[kernel|project]", help="What to repair.")] = "kernel",
    replay: Annotated[bool, typer.Option("--replay", help="Use the recorded replies even if a model is set.")] = False,
    quick: Annotated[bool, typer.Option("--quick", help="Leave out the further checks of a kernel's patch.")] = False,
    install: Install = False,
    output: opt.Output = None,
    json: opt.Json = False,
) -> int:
    """Plant a bug in Debian's Linux 6.1, reproduce it and repair it. Or repair a small project's failing test."""
    from kfcctl import demonstration

    repair = partial(demonstration.repair_kernel, quick=quick) if kind == "kernel" else demonstration.repair_project
    return await repair(Delivery(json=json, output=output), replay=replay, install=install)


async def dashboard(
    host: Annotated[str, typer.Option(help="Any address but loopback needs KFC_DASHBOARD_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8080,
) -> None:
    """Serve a live, read-only web page of the jobs, and print its URL."""
    import asyncio

    from kfc.result import Result
    from kfc.session import open_session
    from kfc_dashboard import server
    from kfc_dashboard.app import create_app
    from kfc_dashboard.guard import DashboardSettings, new_token
    from kfc_dashboard.sources import Connection, Sources
    from kfc_schemas.job import Job
    from kfcctl.render.events import describe

    @contextlib.asynccontextmanager
    async def sources() -> AsyncIterator[Sources]:
        async def mail(job: Job) -> bytes:
            return await (await Result.of(session, job)).mail()

        async with open_session() as session:
            with session.catalog() as catalog:
                yield Sources(session.bus, catalog, session.status, describe, mail)

    chosen = DashboardSettings.load().token
    token, connection = chosen or new_token(), Connection(sources)
    with server.listen(host, port, chosen) as listener:
        async with connection.kept():
            app = create_app(connection, token)
            # A token that the user chose lasts, and a deployment's output goes to its logs.
            say(server.url_of(listener) + ("" if chosen else f"?token={token}"))
            # A signal is how a server is meant to end.
            with contextlib.suppress(asyncio.CancelledError):
                await server.serve(app, listener)
