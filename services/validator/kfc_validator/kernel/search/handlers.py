"""The search's three requests: to run a program, to shrink one that gave the crash, and to measure the result."""

import asyncio
import dataclasses
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from kfc_bus.service import Work
from kfc_crash.report import Report
from kfc_schemas.errors import BadInput
from kfc_schemas.events import BaselineDone, ProgramRan, ProgramShrunk, ProgramSubmitted, ShrinkRequested
from kfc_schemas.values import Blob, Verdict
from kfc_text.showing import clip, readable
from kfc_validator.kernel import locating, statistics, verdict
from kfc_validator.kernel.baseline import DoesNotBoot, measure_on
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build import kernels
from kfc_validator.kernel.build.configure import DoesNotBuild
from kfc_validator.kernel.debugger.client import symbolized_on
from kfc_validator.kernel.search import progress, runs, statements
from kfc_validator.kernel.search.runs import Stand, Witnessed
from kfc_validator.kernel.tasks import all_of
from kfc_validator.kernel.vm.watch import STUCK_SECONDS

SHRINK_SECONDS = {"quick": 45, "usual": 180, "thorough": 900}
CONFIRMATIONS = 2
"""Runs in a row that a smaller program must pass, or shrinking would trade a sure crash for a lucky one."""

_LEAST_WATCH_SECONDS = 2
_OUTPUT_CHARS = 2000
_CRASH_CHARS = 4000
_CONSOLE_LINES = 15


async def run_program(bench: Bench, request: ProgramSubmitted, work: Work) -> ProgramRan:
    program = await work.blobs.put(request.program.encode())

    def refused(reason: str) -> ProgramRan:
        return ProgramRan(attempt=request.attempt, program=program, reason=reason.removeprefix("the program "))

    try:
        files = await runs.compiled(bench, work, request.program)
        config = await runs.config_with(bench, work, request.options)
    except BadInput as mistake:
        return refused(str(mistake))
    try:
        async with runs.booted(bench, work, config) as stand:
            run, detail = await _traced(bench, work, stand, request, files)
    except (DoesNotBuild, DoesNotBoot) as failure:
        if not request.options:
            raise
        return refused(f"was not run, since with these options {failure}")
    return ProgramRan(
        attempt=request.attempt,
        program=program,
        reason=run.shortfall or f'gave the reported crash after {run.seen.seconds:.1f} s: "{run.seen.title}"',
        detail=detail,
        run=await run.seen.stored(work.blobs),
        reproduces=run.shortfall is None,
    )


async def _traced(
    bench: Bench, work: Work, stand: Stand, request: ProgramSubmitted, files: Mapping[str, bytes]
) -> tuple[Witnessed, str]:
    """The run, and what its author is told of it."""
    work.progress("running the program")
    # It has lines if the user's is of this very build.
    report = await kernels.first_report(work, work.job.kernel_baseline.report) or stand.reported
    traced = progress.functions_of(report)
    own = stand.run(files, request.watch_seconds, "once" if request.once else "repeat", traced)
    run, *idle = await all_of([own, *([stand.run(files, STUCK_SECONDS, "idle", traced)] if stand.records else [])])
    seen, controls = run.seen, [each.seen for each in idle]
    execution = await locating.named(bench.storage, stand.build.base, [seen], controls)
    parts = {"It printed": clip(readable(seen.output).strip(), _OUTPUT_CHARS)}
    if seen.report:
        crash = verdict.report_detail(await symbolized_on(bench.storage, seen.report, stand.build))
        parts["The console's report"] = clip(crash, _CRASH_CHARS)
    else:
        said = verdict.console_tail(seen.console, _CONSOLE_LINES).split("\n")
        parts["The console"] = clip("\n".join(line for line in said if "kfc: end of run" not in line), _OUTPUT_CHARS)
    is_known = seen.outcome != "did-not-run" and (execution or not stand.records)
    way = progress.along(report, stand.functions, run.entered, execution) if is_known else "What ran is not known."
    return run, "\n\n".join([way, *(f"{label}:\n{text}" for label, text in parts.items() if text.strip())]).strip()


async def shrink(bench: Bench, request: ShrinkRequested, work: Work) -> ProgramShrunk:
    candidate = work.job.candidates[-1]
    written, first = candidate.request, candidate.ran.run
    assert first
    seconds = min(max(statistics.TIME_MARGIN * first.seconds, _LEAST_WATCH_SECONDS), written.watch_seconds)
    shrinking, is_minimal = statements.Shrinking(written.program), False
    async with runs.booted(bench, work, await runs.config_with(bench, work, written.options)) as stand:
        # A smaller program may give the same title by another way than the one that was reported.
        shared = progress.functions_of(stand.reported) & _functions(await kernels.first_report(work, first.console))

        async def still_crashes(source: str) -> bool:
            work.progress(f"shrinking the reproducer: {statements.count(shrinking.source)} statements are left")
            try:
                files = await runs.compiled(bench, work, source)
            except BadInput:
                return False
            for _ in range(CONFIRMATIONS):
                run = await stand.run(files, seconds)
                if run.shortfall or not shared <= _functions(run.seen.report):
                    return False
            return True

        with suppress(TimeoutError):
            async with asyncio.timeout(SHRINK_SECONDS[work.job.kernel.effort]):
                await shrinking.run(still_crashes)
                is_minimal = True
    return ProgramShrunk(
        attempt=request.attempt,
        program=await work.blobs.put(shrinking.source.encode()),
        statements=statements.count(shrinking.source),
        original_statements=statements.count(written.program),
        is_minimal=is_minimal,
    )


def _functions(report: Report | None) -> set[str]:
    return progress.functions_of(report) if report else set()


async def measure(bench: Bench, repro: Blob, work: Work) -> BaselineDone:
    """The baseline of a job that had been given this reproducer, on the kernel on which it was found."""
    job, written = work.job, work.job.candidates[-1].request
    config, policy = await runs.config_with(bench, work, written.options), job.kernel.policy
    # It has just crashed within that time, so a longer watch would only be spent on luck.
    seconds = max(statistics.BASELINE_SECONDS, written.watch_seconds, policy.run_seconds or 0)
    policy = replace(policy, baseline_seconds=policy.baseline_seconds or seconds)
    target = replace(job.kernel, repro=repro, policy=policy)
    work = dataclasses.replace(work, job=replace(job, spec=replace(job.spec, target=target), baseline=None))
    reported = await kernels.first_report(work, target.report)
    done, evidence = await measure_on(bench, work, *await bench.prepare(work, config), reported)
    if done.verdict or not evidence.shows_reported:
        return replace(done, verdict=Verdict.NOT_REPRODUCED, title=None)
    return replace(done, evidence=replace(evidence, discarded=job.kernel_baseline.discarded))
