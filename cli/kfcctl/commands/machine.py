"""Commands that set up or run this machine."""

from enum import StrEnum
from typing import Annotated

import typer

from kfcctl.commands import options as opt
from kfcctl.commands import project

Install = Annotated[bool, typer.Option("--install", help="Install missing Debian packages with apt-get.")]


class Demo(StrEnum):
    kernel = "kernel"
    project = "project"


def register(app: typer.Typer) -> None:
    for command in (serve, provision, doctor, demo):
        app.command()(command)


def serve(
    services: Annotated[list[str], typer.Argument(metavar="SERVICE...", help="A name, or all (which omits scraper).")],
    health: Annotated[str | None, typer.Option(metavar="[HOST:]PORT", help="Answer /healthz and /readyz here.")] = None,
) -> None:
    """Run services against the server at KFC_NATS_URL.

    SIGTERM lets running work finish. Ctrl-C, or a second SIGTERM, hands it back to the queue.
    """
    from kfc import serving
    from kfcctl.running import run

    run(serving.serve(services, health))


def provision(json: opt.Json = False) -> None:
    """Create the streams and queues on the server at KFC_NATS_URL.

    Run it with an administrator's credentials, before the services start. Running it again is safe.
    """
    from kfc import serving
    from kfcctl.running import run

    run(serving.provision(json))


def doctor(
    tree: Annotated[
        str | None, typer.Argument(metavar="[PROJECT]", help="Check the programs of this project, not a kernel's.")
    ] = None,
    environment_backend: project.BackendOption = None,
    environment_image: project.Image = None,
    environment_container: project.Container = None,
    install: Install = False,
    packages: Annotated[
        bool, typer.Option("--packages", help="Only list the Debian packages that the services need.")
    ] = False,
    json: opt.Json = False,
) -> None:
    """Say what is missing on this machine, and how to install it."""
    from kfc.project_inputs import environment_choice
    from kfcctl import diagnosis
    from kfcctl.running import run

    choice = environment_choice(environment_backend, environment_image, environment_container)
    if packages:
        diagnosis.list_packages(json)
        return
    run(diagnosis.doctor(install, json, tree, choice))


def demo(
    kind: Annotated[Demo, typer.Argument(metavar="[kernel|project]", help="What to repair.")] = Demo.kernel,
    replay: Annotated[bool, typer.Option("--replay", help="Use the recorded replies even if a model is set.")] = False,
    install: Install = False,
    output: opt.Output = None,
    json: opt.Json = False,
) -> None:
    """Plant a bug in Debian's Linux 6.1, reproduce it and repair it. Or repair a small project's failing test."""
    from kfcctl import demonstration
    from kfcctl.results import Delivery
    from kfcctl.running import run

    repair = demonstration.repair_kernel if kind is Demo.kernel else demonstration.repair_project
    run(repair(Delivery(json=json, output=output), replay=replay, install=install))
