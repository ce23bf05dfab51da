"""Commands that set up or run this machine."""

import signal
import sys
from dataclasses import asdict, replace
from enum import StrEnum
from typing import Annotated

import typer

from kfc_schemas.errors import BadInput
from kfcctl import exits, groups
from kfcctl.commands import options as opt
from kfcctl.render.terminal import say, say_json
from kfcctl.results import Delivery
from kfcctl.targets import EnvironmentOptions

Install = Annotated[bool, typer.Option("--install", help="Install missing Debian packages with apt-get.")]


class Demo(StrEnum):
    kernel = "kernel"
    project = "project"


def register(app: typer.Typer) -> None:
    for command in (serve, provision, doctor, demo):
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
    if json:
        say_json({"server": session.server, "replicas": streams})
    else:
        say("\n".join(f"{name:<24} replicas: {replicas}" for name, replicas in streams.items()))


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
        if json:
            say_json({"packages": names})
        else:
            say("\n".join(names))
        return exits.DONE
    found = await diagnose(tree, choice, [replace(lab.REQUIREMENT, optional=True)], install)
    if json:
        say_json(asdict(found))
    else:
        for check in found.checks:
            say(f"{'ok' if check.ok else 'PROBLEM' if check.required else 'note':<8} {check.name:<20} {check.detail}")
        if found.install:
            say(f"\nInstall what is missing with:\n  {found.install}")
    return exits.DONE if found.ok else exits.INFRASTRUCTURE


async def demo(
    kind: Annotated[Demo, typer.Argument(metavar="[kernel|project]", help="What to repair.")] = Demo.kernel,
    replay: Annotated[bool, typer.Option("--replay", help="Use the recorded replies even if a model is set.")] = False,
    install: Install = False,
    output: opt.Output = None,
    json: opt.Json = False,
) -> int:
    """Plant a bug in Debian's Linux 6.1, reproduce it and repair it. Or repair a small project's failing test."""
    from kfcctl import demonstration

    repair = demonstration.repair_kernel if kind is Demo.kernel else demonstration.repair_project
    return await repair(Delivery(json=json, output=output), replay=replay, install=install)
