"""Reproducing the crash on the unpatched kernel."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from kfc_bus.progress import Notice
from kfc_bus.service import Work
from kfc_crash.kinship import same_bug
from kfc_crash.report import Report
from kfc_schemas.errors import BadInput
from kfc_schemas.events import BaselineDone
from kfc_schemas.evidence import UNBUILT, KernelBaseline, Measure
from kfc_schemas.job import Job
from kfc_schemas.spec import Repair, Reproduce
from kfc_validator.kernel import checks, leaks, locating, statistics, verdict
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build import kernels
from kfc_validator.kernel.build.bases import Base
from kfc_validator.kernel.build.patched import patched
from kfc_validator.kernel.build.records import all_sources
from kfc_validator.kernel.debugger import guest_dumps
from kfc_validator.kernel.debugger.client import symbolized_on
from kfc_validator.kernel.debugger.watching import guests_of
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.reuse import Extras, KeptBaseline
from kfc_validator.kernel.tasks import all_of, scope
from kfc_validator.kernel.trial import Trial
from kfc_validator.kernel.vm.guests import Setup
from kfc_validator.kernel.vm.watch import STUCK_SECONDS, Errand
from kfc_workspace.threads import in_thread

BOOT_SECONDS = 600


class DoesNotBoot(BadInput):
    """The unpatched kernel."""


@dataclass(frozen=True)
class _Watched:
    runs: list[Observation]
    """With the bug's leaks as crashes."""
    seconds: float
    usual_leaks: tuple[str, ...] | None


async def measure_on(
    bench: Bench, work: Work, base: Base, setup: Setup, reported: Report | None
) -> tuple[BaselineDone, KernelBaseline]:
    """The reply, and its evidence. They are an earlier job's, if that has measured the very same."""
    extras, built = _extras_for(work.job, base), await _of_build(work, base, setup)
    kept = KeptBaseline(bench.storage, work, base, setup, reported, extras)
    if recalled := await kept.recall(built):
        return recalled
    measured = await _measure(bench, work, base, setup, reported, replace(UNBUILT, **built), extras)
    await kept.keep(*measured)
    return measured


async def _measure(
    bench: Bench, work: Work, base: Base, setup: Setup, reported: Report | None, built: KernelBaseline, extras: Extras
) -> tuple[BaselineDone, KernelBaseline]:
    target = work.job.kernel
    # A production config need not boot in our guest, so without a program to run it is not booted.
    boots = bool(target.repro or target.regression or isinstance(work.job.spec.task, Reproduce))
    async with patched(bench.storage, base) as build:
        guests = guests_of(bench.storage, build, setup, dump_crashes=extras.dump)
        trial = Trial(bench, work, build, guests, built, (), reported)
        if boots:
            await _boot(trial)
        done = await (reproduce(trial) if target.repro else _take_on_trust(trial))
        async with scope() as tasks:
            located = tasks.start(locating.locate(trial)) if _is_kept(trial) and locating.is_wanted(work.job) else None
            if boots and _is_kept(trial):
                await _measure_checks(trial)
            if located:
                await located
    report = await work.blobs.put(trial.crash.text.encode(errors="replace")) if trial.crash else None
    evidence = replace(trial.baseline, **trial.evidence, report=report)
    return replace(done, evidence=evidence), evidence


async def _of_build(work: Work, base: Base, setup: Setup) -> dict[str, Any]:
    """The evidence that takes no guest. Some of it depends on the task, so none of it is reused."""
    config, whole = base.config, base.config.whole or base.config
    files, task = await kernels.count_files(base.tree, config), work.job.spec.task
    is_traced = isinstance(task, Repair) and task.aids.trace
    return dict(  # noqa: C408
        accelerator=setup.machine.accelerator,
        arch=config.arch.name,
        build_id=base.id,
        build_cached=base.was_cached,
        build_seconds=base.seconds,
        compiler=config.tools.compiler,
        scope=config.scope,
        config=await work.blobs.put(config.text.encode()),
        sources=await work.blobs.put(await in_thread(partial(all_sources, base.output))) if is_traced else None,
        files=files,
        whole_files=await kernels.count_files(base.tree, whole) if config.whole else files,
        added_options=config.request.added(whole.options),
        dropped_options=config.request.dropped(whole.options),
        unbuilt=await kernels.unbuilt(work, base.tree, config),
        modules_built_in=config.request.modules_built_in,
    )


async def _boot(trial: Trial) -> None:
    trial.work.progress(f"booting the unpatched kernel ({trial.baseline.accelerator})")
    boot = await trial.guests.boot(trial.build.image, BOOT_SECONDS)
    if boot.failure:
        kept = trial.build.base.folder / "failed-boot.log"
        kept.write_bytes(boot.console)
        # More of the config would not help with that.
        error = BadInput if "SSH key" in boot.failure else DoesNotBoot
        raise error(f"the unpatched kernel does not boot: {boot.failure} (console: {kept})")
    warnings = tuple(each.title for each in boot.reports)
    trial.baseline = replace(trial.baseline, boot_seconds=boot.seconds, boot_warnings=warnings)


async def _take_on_trust(trial: Trial) -> BaselineDone:
    assert trial.crash
    report = trial.crash = await symbolized_on(trial.bench.storage, trial.crash, trial.build)
    trial.titles = report.titles
    trial.baseline = replace(trial.baseline, reported_title=report.title, alt_titles=report.alt_titles)
    reason = "built, but there is no reproducer, so the crash is known only from its report"
    reason += verdict.on_kernel(trial.baseline)
    return BaselineDone(
        reason=reason, title=report.title, detail=verdict.report_detail(report), evidence=trial.baseline
    )


async def reproduce(trial: Trial) -> BaselineDone:
    """From here on, the trial's crash is the one that occurs, and no longer the reported one."""
    blobs, reported = trial.work.blobs, trial.crash
    watched, in_vain = await _in_tiers(trial)
    seen = trial.runs = watched.runs
    found = verdict.judge_baseline(seen, watched.seconds, reported)
    crash = found.crash
    report = await symbolized_on(trial.bench.storage, crash.report, trial.build) if crash and crash.report else None
    trial.crash, trial.titles = report, (crash.title or "", *found.alt_titles) if crash else ()
    runs = tuple([await run.stored(blobs) for run in seen])
    times = [run.seconds for run in runs if run.crashed]
    run_seconds = trial.work.job.kernel.policy.run_seconds or statistics.run_seconds(times, watched.seconds)
    crashes = verdict.comparable_crashes(runs, watched.seconds, run_seconds)
    evidence = trial.baseline = replace(
        trial.baseline,
        runs=runs,
        run_seconds=run_seconds,
        watch_seconds=watched.seconds,
        runs_needed=statistics.runs_needed(crashes, len(runs)),
        reported_title=reported.title if reported else None,
        shows_reported=not reported or verdict.shows(seen, reported) or bool(report and same_bug(report, reported)),
        alt_titles=found.alt_titles,
        usual_leaks=watched.usual_leaks,
        needs_scans=any(run.by_scan for run in seen),
    )
    dumped = next((run.dump for run in seen if run.dump and crash and run.title == crash.title), None)
    if dumped and _is_kept(trial):
        trial.evidence["dump"] = await guest_dumps.store(dumped, blobs)
    reason = found.reason + verdict.on_kernel(evidence)
    if crash is None:
        reason += _hints(evidence, reported, in_vain)
    elif not evidence.shows_reported:
        reason += f'; the report says "{evidence.reported_title}", but the crash that occurs is "{crash.title}"'
    return BaselineDone(
        verdict=found.verdict,
        reason=reason,
        title=crash.title if crash else None,
        detail=verdict.report_detail(report) if report else verdict.detail_of(crash or seen[0]),
        flaky=0 < crashes < len(runs),
        evidence=evidence,
    )


def _is_kept(trial: Trial) -> bool:
    """Whether patches will be held against it. A cut kernel with another crash gives way to a larger one."""
    return bool(trial.titles) and (trial.baseline.shows_reported or trial.baseline.scope == "whole")


async def _measure_checks(trial: Trial) -> None:
    trial.counted.set()
    results = await all_of(check.measure(trial) for check in checks.CHECKS)
    named = [(check.name, data) for check, data in zip(checks.CHECKS, results, strict=True) if data is not None]
    trial.evidence["measures"] = tuple(
        [Measure(check=name, data=await trial.work.blobs.put(data)) for name, data in named]
    )


def _extras_for(job: Job, base: Base) -> Extras:
    history = base.tree.history
    located_at = (history.commit if history else "") if locating.is_wanted(job) else None
    return Extras(located_at, _wants_dump(job, base))


def _wants_dump(job: Job, base: Base) -> bool:
    """Only an attempt reads one, and reduced debug info lacks the types to read it with."""
    has_types = base.has_debug_info and base.config.options.get("DEBUG_INFO_REDUCED") != "y"
    return locating.is_wanted(job) and job.kernel.vmcore is None and has_types


async def _in_tiers(trial: Trial) -> tuple[_Watched, list[float]]:
    """The runs of the first watch that was long enough, or else of the shortest, with the longer ones that failed."""
    policy = trial.work.job.kernel.policy
    seconds = policy.baseline_seconds or max(statistics.BASELINE_SECONDS, policy.run_seconds or 0)
    first = await _runs(trial, seconds)
    # A reproducer that fails on a cut kernel lacks something other than time.
    has_failed = trial.baseline.scope != "whole" and all(run.exit_status for run in first.runs)
    if policy.baseline_seconds or has_failed or any(run.outcome != "clean" for run in first.runs):
        return first, []
    longer = statistics.longer_watches(
        seconds,
        emulated=trial.baseline.accelerator == "tcg",
        is_reported=trial.crash is not None,
        has_ended=all(run.exit_status is not None for run in first.runs),
    )
    for seconds in longer:
        trial.work.progress(Notice(f"no crash yet; watching for {seconds:g} s"))
        watched = await _runs(trial, seconds, probe=True)
        if any(run.crashed for run in watched.runs):
            return watched, []
    return first, longer


async def _runs(trial: Trial, seconds: float, *, probe: bool = False) -> _Watched:
    """With `probe`, they end after the first few if none of those crashes."""
    guests, reported, has_kmemleak = trial.guests, trial.crash, trial.build.base.has_kmemleak
    seen: list[Observation] = []
    idle = trial.idle_runs = []
    fixed_number = trial.work.job.kernel.policy.baseline_runs

    def judged() -> list[Observation]:
        wanted = leaks.of_the_bug(seen, leaks.titles(idle), reported)
        return [leaks.as_crash(run, wanted, reported.titles if reported else ()) for run in seen]

    def crashes() -> int:
        return sum(run.crashed for run in judged())

    def take(*runs: Observation) -> bool:
        seen.extend(runs)
        trial.work.progress(f"running the reproducer on the unpatched kernel: {crashes()} of {len(seen)} runs crashed")
        return True

    def scan() -> bool:
        return has_kmemleak and (leaks.is_leak(reported) or all(run.by_scan for run in seen if run.crashed))

    recorded = locating.is_wanted(trial.work.job) and trial.baseline.accelerator == "tcg"
    errand = Errand("reproducer", seconds, scan=scan, recorded=recorded)
    planned = fixed_number or statistics.more_baseline_runs(0, 0)
    take()
    # For the leaks and the code that come with booting, logging in and loading a program.
    without_code = Errand("reproducer", STUCK_SECONDS, "idle", scan=lambda: has_kmemleak, recorded=recorded)
    async with scope() as tasks:
        control = tasks.start(guests.run(without_code)) if has_kmemleak or recorded else None
        await guests.repeat(errand, min(planned, statistics.PROBES) if probe else planned, take)
        idle += [await control] if control else []
    while crashes() and (
        more := planned - len(seen) if fixed_number else statistics.more_baseline_runs(crashes(), len(seen))
    ):
        await guests.repeat(errand, more, take)
    if all(run.leaks is None for run in (*idle, *seen)):
        return _Watched(seen, seconds, None)
    usual = leaks.titles([*idle, *seen]).keys() - leaks.of_the_bug(seen, leaks.titles(idle), reported)
    return _Watched(judged(), seconds, tuple(sorted(usual)))


def _hints(evidence: KernelBaseline, reported: Report | None, longer_watches: list[float]) -> str:
    """Why a bug that is there may not have shown."""
    hints = f"; nor in runs of up to {max(longer_watches):g} s" if longer_watches else ""
    if reported is None and evidence.runs[0].outcome == "clean":
        hints += "; a slow bug needs --report or a longer --baseline-seconds"
    if leaks.is_leak(reported) and evidence.usual_leaks is None:
        hints += "; a leak needs CONFIG_DEBUG_KMEMLEAK, and kmemleak=on in --kernel-args if it is off by default"
    if dropped := evidence.dropped_options:
        hints += f"; this tree and compiler cannot give {' '.join(dropped[:5])}{' ...' if dropped[5:] else ''}"
    if evidence.boot_warnings:
        hints += f'; the kernel reports "{evidence.boot_warnings[0]}" while it boots'
    return hints
