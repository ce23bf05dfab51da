"""What `demo` does."""

import os
import sys
from pathlib import Path

import typer

from kfc import health, launch
from kfc.inputs import KernelFiles
from kfc.project_inputs import ProjectFiles
from kfc_bench.demo import lab, project
from kfc_llm.settings import ModelSettings
from kfc_runtime.home import Home
from kfc_runtime.requirements import Requirement
from kfc_schemas.spec import Repair
from kfcctl.render.live import LiveView
from kfcctl.render.outcome import REPLAY_NOTICE
from kfcctl.render.terminal import note
from kfcctl.results import Delivery

TRAJECTORY = Path(lab.__file__).with_name("trajectory.json")
PROJECT_TRAJECTORY = TRAJECTORY.with_name("project-trajectory.json")


async def repair_kernel(delivery: Delivery, *, replay: bool, install: bool) -> int:
    _get_requirements([*health.local_requirements(), lab.REQUIREMENT], install)
    model = _announce("a bug planted in Linux 6.1", replay)
    note("The first run builds the kernel, which takes about 10 minutes on two cores.")
    task = await launch.preflight(Repair(driver="model" if model else "replay", review=True))
    with LiveView() as view:
        planted = await lab.prepare(Home.from_settings(), view.progress)
    files = KernelFiles(planted.config, planted.repro, regression=planted.regression)
    if not model:
        task = Repair(driver="replay", trajectory=files.add_trajectory(TRAJECTORY, wanted=True))
    return await launch.start(str(planted.tree), None, files, task, delivery)


async def repair_project(delivery: Delivery, *, replay: bool, install: bool) -> int:
    files = ProjectFiles([project.TEST_ID])
    _get_requirements(health.local_requirements(files.target), install)
    if _announce("a failing test in a small Python project", replay):
        task = Repair(review=True)
    else:
        task = Repair(driver="replay", trajectory=files.add_trajectory(PROJECT_TRAJECTORY, wanted=True))
    # The Python that runs KFC is the one that is sure to be there.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    tree = project.write(Home.from_settings().cache / "demo/project")
    return await launch.start(str(tree), None, files, task, delivery)


def _announce(what: str, replay: bool) -> str | None:
    """Returns the model, if one is to be used."""
    model = None if replay else ModelSettings.load().model
    if model:
        note(f"Repairing {what} with the model {model}.")
    else:
        note(f"Repairing {what} without a model{'' if replay else ' (KFC_MODEL is not set)'}.\n{REPLAY_NOTICE}")
    return model


def _get_requirements(needs: list[Requirement], install: bool) -> None:
    missing = health.problems(needs)
    if health.installable(missing) and (
        install or (sys.stdin.isatty() and typer.confirm(f"Run `{health.install_command(missing)}`?", err=True))
    ):
        health.install(missing)
    if missing:
        health.require(needs)
