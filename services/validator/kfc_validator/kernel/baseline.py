"""Reproducing the crash on the unpatched kernel."""

from dataclasses import dataclass

from msgspec.structs import replace

from kfc_bus.progress import Notice
from kfc_bus.service import Work
from kfc_crash.kinship import same_bug
from kfc_crash.report import Report
from kfc_schemas.errors import BadInput
from kfc_schemas.events import BaselineDone
from kfc_schemas.evidence import KernelBaseline
from kfc_schemas.job import Job
from kfc_schemas.spec import Repair
from kfc_validator.kernel import calls, leaks, statistics, verdict
from kfc_validator.kernel.bench import Bench, alongside
from kfc_validator.kernel.build import kernels
from kfc_validator.kernel.build.bases import Base
from kfc_validator.kernel.debugger import guest_dumps
from kfc_validator.kernel.debugger.client import symbolized
from kfc_validator.kernel.debugger.heap import Heap
from kfc_validator.kernel.observation import Boot, Observation
from kfc_validator.kernel.vm.guests import Guests, Setup

BOOT_SECONDS = 600


class DoesNotBoot(BadInput):
    """The unpatched kernel."""


@dataclass(frozen=True)
class Measured:
    done: BaselineDone
    shows_crash: bool
    """The reported one, if there is a report."""


@dataclass(frozen=True)
class _Watched:
    runs: list[Observation]
    """With the bug's leaks as crashes."""
    seconds: float
    usual_leaks: tuple[str, ...] | None


async def measure_on(bench: Bench, work: Work, base: Base, setup: Setup, reported: Report | None) -> Measured:
    if work.job.kernel.repro:
        return await _reproduce(bench, work, base, setup, reported)
    assert reported
    return Measured(await _take_on_trust(bench, work, base, setup, reported), shows_crash=True)


async def _reproduce(bench: Bench, work: Work, base: Base, setup: Setup, reported: Report | None) -> Measured:
    target, blobs = work.job.kernel, work.blobs
    async with bench.storage.scratch() as folder:
        heap = Heap.of(bench.storage, base.output.joinpath)
        guests = Guests(setup, folder, dump_crashes=_wants_dump(work.job, base), heap=heap)
        boot = await _boot(guests, base, setup, work)
        watched, in_vain = await _in_tiers(bench, guests, work, base, setup, reported)
        seen, watch_seconds = watched.runs, watched.seconds
        finding = verdict.judge_baseline(seen, watch_seconds, reported)
        crash = finding.crash
        report = await _with_lines(bench, base, crash.report) if crash and crash.report else None
        shows_crash = verdict.shows(seen, reported) or bool(report and reported and same_bug(report, reported))
        is_kept = crash and (shows_crash or base.config.whole is None)
        regression, traces = await _side_runs(bench, guests, work) if is_kept else (None, [])
        dumped = next((run.dump for run in seen if run.dump and crash and run.title == crash.title), None)
        dump = await guest_dumps.store(dumped, blobs) if dumped and is_kept else ()

    runs = tuple([await run.stored(blobs) for run in seen])
    times = [run.seconds for run in runs if run.crashed]
    run_seconds = target.policy.run_seconds or statistics.run_seconds(times, watch_seconds)
    crashes = verdict.comparable_crashes(runs, watch_seconds, run_seconds)
    evidence = replace(
        await _evidence(work, base, setup, boot, report, regression),
        runs=runs,
        run_seconds=run_seconds,
        watch_seconds=watch_seconds,
        runs_needed=statistics.runs_needed(crashes, len(runs)),
        reported_title=reported.title if reported else None,
        shows_reported=shows_crash or reported is None,
        alt_titles=finding.alt_titles,
        dump=dump,
        usual_leaks=watched.usual_leaks,
        needs_scans=any(run.by_scan for run in seen),
        traces=tuple([await run.stored(blobs) for run in traces]),
    )
    reason = finding.reason + verdict.on_kernel(evidence)
    if crash is None:
        reason += _hints(evidence, reported, in_vain)
    elif reported and not shows_crash:
        reason += f'; the report says "{reported.title}", but the crash that occurs is "{crash.title}"'
    done = BaselineDone(
        verdict=finding.verdict,
        reason=reason,
        title=crash.title if crash else None,
        detail=verdict.report_detail(report) if report else verdict.detail_of(crash or seen[0]),
        flaky=0 < crashes < len(runs),
        evidence=evidence,
    )
    return Measured(done, shows_crash)


async def _take_on_trust(bench: Bench, work: Work, base: Base, setup: Setup, reported: Report) -> BaselineDone:
    """A production config need not boot in our guest, so it is booted only for a regression program."""
    boot = regression = None
    if work.job.kernel.regression:
        async with bench.storage.scratch() as folder:
            guests = Guests(setup, folder)
            boot = await _boot(guests, base, setup, work)
            regression = await bench.regression(guests)
    report = await _with_lines(bench, base, reported)
    evidence = await _evidence(work, base, setup, boot, report, regression)
    return BaselineDone(
        reason="built, but there is no reproducer, so the crash is known only from its report"
        + verdict.on_kernel(evidence),
        title=report.title,
        detail=verdict.report_detail(report),
        evidence=replace(evidence, reported_title=report.title, alt_titles=report.alt_titles),
    )


async def _boot(guests: Guests, base: Base, setup: Setup, work: Work) -> Boot:
    work.progress(f"booting the unpatched kernel ({setup.machine.accelerator})")
    boot = await guests.boot(base.image, BOOT_SECONDS)
    if boot.failure:
        kept = base.folder / "failed-boot.log"
        kept.write_bytes(boot.console)
        # More of the config would not help with that.
        error = BadInput if "SSH key" in boot.failure else DoesNotBoot
        raise error(f"the unpatched kernel does not boot: {boot.failure} (console: {kept})")
    return boot


def _wants_dump(job: Job, base: Base) -> bool:
    """Only a model reads one, and reduced debug info lacks the types to read it with."""
    task = job.spec.task
    has_types = base.has_debug_info and base.config.options.get("DEBUG_INFO_REDUCED") != "y"
    is_read = isinstance(task, Repair) and task.driver != "history" and job.baseline is None
    return is_read and job.kernel.vmcore is None and has_types


async def _with_lines(bench: Bench, base: Base, report: Report) -> Report:
    return await symbolized(bench.storage, report, base.vmlinux) if base.has_debug_info else report


async def _evidence(
    work: Work, base: Base, setup: Setup, boot: Boot | None, report: Report | None, regression: Observation | None
) -> KernelBaseline:
    """All but the reproducer's runs."""
    config, whole = base.config, base.config.whole or base.config
    request, resolved = config.request, whole.options
    files = await kernels.count_files(base.tree, config)
    return KernelBaseline(
        runs=(),
        run_seconds=0,
        runs_needed=None,
        accelerator=setup.machine.accelerator,
        build_id=base.id,
        build_cached=base.was_cached,
        build_seconds=base.seconds,
        compiler=config.tools.compiler,
        scope=config.scope,
        config=await work.blobs.put(config.text.encode()),
        files=files,
        whole_files=await kernels.count_files(base.tree, whole) if config.whole else files,
        report=await work.blobs.put(report.text.encode(errors="replace")) if report else None,
        added_options=request.added(resolved),
        dropped_options=request.dropped(resolved),
        modules_built_in=request.modules_built_in,
        boot_seconds=boot.seconds if boot else 0,
        boot_warnings=tuple(each.title for each in boot.reports) if boot else (),
        regression=await regression.stored(work.blobs) if regression else None,
    )


async def _in_tiers(
    bench: Bench, guests: Guests, work: Work, base: Base, setup: Setup, reported: Report | None
) -> tuple[_Watched, list[float]]:
    """The runs of the first watch that was long enough, or else of the shortest, with the longer ones that failed."""
    policy = work.job.kernel.policy
    seconds = policy.baseline_seconds or max(statistics.BASELINE_SECONDS, policy.run_seconds or 0)
    first = await _runs(bench, guests, work, seconds, reported, base.has_kmemleak)
    # A reproducer that fails on a cut kernel lacks something other than time.
    has_failed = base.config.whole is not None and all(run.exit_status for run in first.runs)
    if policy.baseline_seconds or has_failed or any(run.outcome != "clean" for run in first.runs):
        return first, []
    longer = statistics.longer_watches(
        seconds,
        emulated=setup.machine.accelerator == "tcg",
        is_reported=reported is not None,
        has_ended=all(run.exit_status is not None for run in first.runs),
    )
    for seconds in longer:
        work.progress(Notice(f"no crash yet; watching for {seconds:g} s"))
        watched = await _runs(bench, guests, work, seconds, reported, base.has_kmemleak, probe=True)
        if any(run.crashed for run in watched.runs):
            return watched, []
    return first, longer


async def _runs(
    bench: Bench,
    guests: Guests,
    work: Work,
    seconds: float,
    reported: Report | None,
    has_kmemleak: bool,
    *,
    probe: bool = False,
) -> _Watched:
    """With `probe`, they end after the first few if none of those crashes."""
    seen: list[Observation] = []
    idle: list[Observation] = []
    fixed_number = work.job.kernel.policy.baseline_runs

    def judged() -> list[Observation]:
        wanted = leaks.of_the_bug(seen, leaks.titles(idle), reported)
        return [leaks.as_crash(run, wanted, reported.titles if reported else ()) for run in seen]

    def crashes() -> int:
        return sum(run.crashed for run in judged())

    def report() -> bool:
        work.progress(f"running the reproducer on the unpatched kernel: {crashes()} of {len(seen)} runs crashed")
        return True

    def scan() -> bool:
        return has_kmemleak and (leaks.is_leak(reported) or all(run.by_scan for run in seen if run.crashed))

    planned = fixed_number or statistics.more_baseline_runs(0, 0)
    report()
    async with alongside() as start:
        control = start(bench.scan_idle(guests)) if has_kmemleak else None
        await bench.reproduce(
            guests, min(planned, statistics.PROBES) if probe else planned, seconds, seen, report, scan
        )
        idle += [await control] if control else []
    while crashes() and (
        more := planned - len(seen) if fixed_number else statistics.more_baseline_runs(crashes(), len(seen))
    ):
        await bench.reproduce(guests, more, seconds, seen, report, scan)
    if all(run.leaks is None for run in (*idle, *seen)):
        return _Watched(seen, seconds, None)
    usual = leaks.titles([*idle, *seen]).keys() - leaks.of_the_bug(seen, leaks.titles(idle), reported)
    return _Watched(judged(), seconds, tuple(sorted(usual)))


async def _side_runs(bench: Bench, guests: Guests, work: Work) -> tuple[Observation | None, list[Observation]]:
    """The regression program's, and the traces."""
    target = work.job.kernel
    is_traced = (await kernels.programs_of(work))["reproducer"].can_be_traced
    async with alongside() as start:
        regression = start(bench.regression(guests)) if target.regression else None
        traces = [start(bench.trace(guests, calls.SECONDS)) for _ in range(calls.TRACES if is_traced else 0)]
        return await regression if regression else None, [await trace for trace in traces]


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
