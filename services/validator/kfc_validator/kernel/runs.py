"""Running a patched kernel: the runs that count, and the checks of its leaks and system calls."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass, field

from kfc_bus.service import Work
from kfc_crash.report import Report
from kfc_schemas.evidence import KernelBaseline
from kfc_validator.kernel import calls, leaks, verdict
from kfc_validator.kernel.bench import Bench, alongside
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.vm.guests import Guests


@dataclass
class Ran:
    runs: list[Observation] = field(default_factory=list)
    regression: Observation | None = None
    checks: list[Observation] = field(default_factory=list)
    flags: tuple[str, ...] = ()


async def run_patched(
    bench: Bench, work: Work, guests: Guests, baseline: KernelBaseline, known: Collection[str], crash: Report | None
) -> Ran:
    """`known` holds the titles of the baseline's crashes, and `crash` is its report."""
    target = work.job.kernel
    planned = verdict.planned_runs(baseline, target.policy)
    expected = calls.expectation([await work.blobs.get(run.console) for run in baseline.traces if run.console], crash)
    ran = Ran()
    quiet_runs = itertools.count()

    def all_clean() -> bool:
        work.progress(f"running the reproducer on the patched kernel: {len(ran.runs)} of {planned} runs done")
        ran.runs[:] = [leaks.as_crash(run, known) for run in ran.runs]
        return all(run.outcome == "clean" for run in ran.runs)

    def scan() -> bool:
        return baseline.needs_scans or (baseline.usual_leaks is not None and next(quiet_runs) == 0)

    all_clean()
    async with alongside() as start:
        regression = start(bench.regression(guests)) if target.regression else None
        trace = start(bench.trace(guests, 2 * calls.SECONDS, expected.lines)) if expected.lines else None
        await bench.reproduce(guests, planned, baseline.run_seconds, ran.runs, all_clean, scan)
        if not all_clean():
            return ran
        ran.regression = await regression if regression else None
        if trace:
            await _check_calls(bench, guests, expected, await trace, ran)
    await _check_leaks(bench, work, guests, baseline, ran)
    return ran


async def _check_calls(bench: Bench, guests: Guests, expected: calls.Expectation, first: Observation, ran: Ran) -> None:
    """A difference must hold in a second guest too."""
    traces = [first]
    if not first.crashed and calls.flags(expected, [first.console]):
        traces.append(await bench.trace(guests, 2 * calls.SECONDS, expected.lines))
        ran.flags += calls.flags(expected, [trace.console for trace in traces])
    ran.checks += traces


async def _check_leaks(bench: Bench, work: Work, guests: Guests, baseline: KernelBaseline, ran: Ran) -> None:
    """kmemleak can be mistaken, so a new leak is a verdict only if a second guest has it too."""
    new = leaks.titles(ran.runs).keys() - set(baseline.usual_leaks or ())
    if not new:
        return
    work.progress(f"looking again for a {min(new)}")
    again = leaks.as_crash(await bench.run(guests, baseline.run_seconds, lambda: True), new)
    ran.checks.append(again)
    if not again.crashed:
        ran.flags += (f"possible-leak: kmemleak reports a {min(new)}, but not in every guest",)
