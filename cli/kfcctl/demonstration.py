"""What `demo` does."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import typer

from kfc import Kernel, Project, Repair, health, launch
from kfc.inputs import Inputs
from kfc.reports.outcome import REPLAY_NOTICE
from kfc_bench.demo import lab, project
from kfc_llm.settings import ModelSettings
from kfc_runtime.home import Home
from kfc_runtime.requirements import Requirement
from kfcctl import following
from kfcctl.render.live import LiveView
from kfcctl.render.terminal import note
from kfcctl.results import Delivery

_DATA = Path(lab.__file__).parent
_UNAIDED = Repair(trace=False, planner=False, memory=False)


async def repair_kernel(delivery: Delivery, *, replay: bool, install: bool, quick: bool) -> int:
    _get_requirements([*health.local_requirements(), lab.REQUIREMENT], install)
    task = _announced("a bug planted in Linux 6.1", _DATA / "trajectory.json", replay)
    note("The first run builds the kernel, which takes about 10 minutes on two cores.")
    # Unpacking is slow, so a model that cannot be reached is named before it.
    await launch.preflight(task.stored(Inputs(), "kernel"))
    with LiveView() as view:
        planted = await lab.prepare(Home.from_settings(), view.progress)
    kernel = Kernel(config=planted.config, repro=planted.repro, regression=planted.regression, quick=quick)
    return await following.start(str(planted.tree), kernel, task, delivery)


async def repair_project(delivery: Delivery, *, replay: bool, install: bool) -> int:
    target = Project(test_ids=[project.TEST_ID])
    _get_requirements(health.local_requirements(target.read().target), install)
    task = _announced("a failing test in a small Python project", _DATA / "project-trajectory.json", replay)
    # The Python that runs KFC is the one that is sure to be there.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    tree = project.write(Home.from_settings().cache / "demo/project")
    return await following.start(str(tree), target, task, delivery)


def _announced(what: str, recording: Path, replay: bool) -> Repair:
    if not replay and (model := ModelSettings.load().model):
        note(f"Repairing {what} with the model {model}.")
        return _UNAIDED
    note(f"Repairing {what} without a model{'' if replay else ' (KFC_MODEL is not set)'}.\n{REPLAY_NOTICE}")
    return replace(_UNAIDED, driver="replay", trajectory=recording)


def _get_requirements(needs: list[Requirement], install: bool) -> None:
    missing = health.problems(needs)
    if health.installable(missing) and (
        install or (sys.stdin.isatty() and typer.confirm(f"Run `{health.install_command(missing)}`?", err=True))
    ):
        health.install(missing)
    if missing:
        health.require(needs)
