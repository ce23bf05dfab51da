"""Telling an attempt where to look: what the reproducer ran, and the functions to suspect."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

import msgspec

from kfc_crash.causes import Causes, with_commits
from kfc_crash.definitions import Tree as SourceFolder
from kfc_crash.execution import Execution
from kfc_crash.report import Report, Suspect
from kfc_runtime import telemetry
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.evidence import SuspectFunction
from kfc_schemas.job import Job
from kfc_schemas.spec import Reproduce
from kfc_validator.kernel.build.bases import Base
from kfc_validator.kernel.debugger.client import send
from kfc_validator.kernel.debugger.orders import Locate
from kfc_validator.kernel.debugger.watching import guests_of
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.tasks import all_of
from kfc_validator.kernel.trial import Trial
from kfc_validator.kernel.vm.watch import STUCK_SECONDS, Errand
from kfc_validator.storage import Storage
from kfc_workspace.recency import recent_commits
from kfc_workspace.threads import in_thread

_NAMING_SECONDS = 120
_EMULATION_SECONDS = 120


def is_wanted(job: Job) -> bool:
    """A baseline that is measured again, for a patch, has no reader. Nor has one at which the job ends."""
    seeks_cause = not (job.earlier or isinstance(job.spec.task, Reproduce))
    return job.spec.task.traits.makes_attempts and job.baseline is None and seeks_cause


async def locate(trial: Trial) -> None:
    """Adds to the baseline's evidence. A job goes on without what cannot be found out."""
    execution = await _execution(trial)
    if execution:
        trial.evidence["executed"] = await trial.work.blobs.put(msgspec.json.encode(execution))
    tree, report = trial.build.base.tree, trial.crash or Report(title="", kind="", text="")
    ranked = await in_thread(partial(_ranked, trial, report, execution))
    if tree.history:
        async with trial.bench.storage.scratch() as folder:
            wanted = [(each.file or "", each.function) for each in ranked]
            ranked = with_commits(ranked, await recent_commits(tree.history, wanted, folder))
    trial.evidence["suspects"] = tuple(SuspectFunction(**asdict(each)) for each in ranked)


def _ranked(trial: Trial, report: Report, execution: Execution | None) -> tuple[Suspect, ...]:
    root = trial.build.base.tree.path
    if not any(frame.file for frame in report.frames):
        (report,) = SourceFolder(root).resolve([report])
    return Causes(root).of(report, execution)


async def _execution(trial: Trial) -> Execution | None:
    runs, idle = trial.runs, trial.idle_runs
    if runs and trial.baseline.accelerator != "tcg":
        runs, idle = await _emulated(trial)
    return await named(trial.bench.storage, trial.build.base, [run for run in runs if run.title in trial.titles], idle)


async def named(
    storage: Storage, base: Base, runs: Sequence[Observation], idle: Sequence[Observation]
) -> Execution | None:
    blocks, usual = telling_blocks(runs, idle)
    if not blocks:
        return None
    answer = await send(storage, Locate(os.fsencode(base.vmlinux), blocks, usual), _NAMING_SECONDS)
    if answer.failed:
        telemetry.log.info("what the reproducer ran has no names", reason=answer.text)
    return answer.execution if answer.execution and answer.execution.blocks else None


def telling_blocks(
    crashed: Sequence[Observation], idle: Sequence[Observation]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Those that every crash ran and no idle guest did, and the idle guests'. What only some ran is background work."""
    records, usual = [run.blocks for run in crashed if run.blocks], {block for run in idle for block in run.blocks}
    if not (records and usual):
        return (), ()
    telling = set(records[0]).intersection(*records) - usual
    return tuple(block for block in records[0] if block in telling), tuple(sorted(usual))


async def _emulated(trial: Trial) -> tuple[list[Observation], list[Observation]]:
    """Under KVM nothing is translated, so the crash is made once more in an emulated guest."""
    setup = trial.guests.setup
    emulated = replace(setup, machine=replace(setup.machine, accelerator="tcg"))
    guests = guests_of(trial.bench.storage, trial.build, emulated, name="emulated")
    # Only a scan tells that a leak has happened, and what ran is the same without one.
    seconds = trial.baseline.run_seconds if trial.baseline.needs_scans else _EMULATION_SECONDS / 4
    errands = Errand("reproducer", seconds, recorded=True), Errand("reproducer", STUCK_SECONDS, "idle", recorded=True)
    try:
        async with asyncio.timeout(_EMULATION_SECONDS):
            if (await guests.boot(trial.build.image, _EMULATION_SECONDS)).failure:
                return [], []
            run, idle = await all_of(map(guests.run, errands))
    except (TimeoutError, InfrastructureError) as error:
        telemetry.log.info("the reproducer was not recorded", reason=str(error) or "emulation is too slow")
        return [], []
    return [replace(run, title=trial.titles[0]) if trial.baseline.needs_scans else run], [idle]
