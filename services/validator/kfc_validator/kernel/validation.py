"""Judging one patch: apply, build, boot, run, and at each stage its checks."""

import asyncio
import dataclasses
import itertools
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from kfc_bus.progress import Notice
from kfc_bus.service import Work
from kfc_crash.report import Report
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.events import PatchSubmitted, ValidationDone
from kfc_schemas.evidence import KernelBaseline, KernelEvidence
from kfc_schemas.values import Claim, Verdict
from kfc_text.showing import one_line
from kfc_validator.findings import Finding, Flag, Refuted, Remark, standing_flags
from kfc_validator.kernel import checks, further, leaks, verdict
from kfc_validator.kernel.baseline import DoesNotBoot, measure_on
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build import kernels, needs
from kfc_validator.kernel.build.configure import DoesNotBuild
from kfc_validator.kernel.build.make import diagnostics, first_error
from kfc_validator.kernel.build.patched import patched
from kfc_validator.kernel.debugger.client import symbolized_on
from kfc_validator.kernel.debugger.watching import guests_of
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.tasks import all_of, scope
from kfc_validator.kernel.trial import Check, Stage, Trial
from kfc_validator.kernel.verdict import Judgement
from kfc_validator.kernel.vm.watch import Errand
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.mending import mended
from kfc_workspace.threads import in_thread
from kfc_workspace.workspace import DiffTooLarge


async def validate(bench: Bench, request: PatchSubmitted, work: Work) -> ValidationDone:
    """No run is kept from one call to the next, so a confirmation has fresh ones like any other."""
    done = work.job.baseline
    if done is None:
        raise InfrastructureError("a patch was submitted before the baseline was measured", retryable=False)
    evidence: dict[str, Any] = {}
    try:
        if done.verdict:
            judgement = Judgement(done.verdict, done.reason)
        else:
            judgement = await _judge(bench, work, done.title or "", request, evidence)
    except PatchDoesNotApply as refusal:
        reason = f"the patch does not apply: {one_line(str(refusal))}"
        judgement = Judgement(Verdict.DOES_NOT_APPLY, reason, str(refusal))
    except DiffTooLarge as error:
        raise BadInput(str(error)) from None
    report = await work.blobs.put(judgement.report.text.encode(errors="replace")) if judgement.report else None
    return ValidationDone(
        attempt=request.attempt,
        round=request.round,
        verdict=judgement.verdict,
        reason=judgement.reason,
        flags=judgement.flags,
        detail=judgement.detail,
        evidence=KernelEvidence(**evidence, p_value=judgement.p_value, title=judgement.title, report=report),
        best_possible=judgement.best_possible,
        remarks=judgement.remarks,
    )


async def _judge(bench: Bench, work: Work, title: str, request: PatchSubmitted, evidence: dict[str, Any]) -> Judgement:
    diff = await work.blobs.get(request.diff)
    async with bench.storage.scratch() as folder:
        patch = await mended(await bench.tree(work), diff, work.job.spec.source.origin, folder)
    evidence.update(diff=await work.blobs.put(patch.diff), normalisations=patch.actions)
    needs.require_all()
    first = baseline = work.job.kernel_baseline
    titles = [title, *baseline.alt_titles]
    crash = await kernels.first_report(work, baseline.report)
    config = await bench.config(work, patch.diff)
    try:
        base, setup = await bench.prepare(work, config)
        require_same_accelerator(baseline, setup.machine.accelerator)
        # Runs compare only with those of the same kernel. The patch may have widened it, or the tools have changed.
        if base.id != baseline.build_id:
            work.progress(Notice("this patch is built on another kernel than the baseline's, which needs its own"))
            again, baseline = await measure_on(bench, work, base, setup, crash)
            evidence["baseline"] = baseline
            titles += [again.title or "", *baseline.alt_titles]
            if again.verdict or not baseline.shows_reported:
                reason = f"the kernel that this patch needs does not show the crash ({again.reason}), unlike the one"
                return Judgement(Verdict.INCONCLUSIVE, f"{reason} that was measured first{verdict.on_kernel(first)}")
    except (DoesNotBuild, DoesNotBoot) as failure:
        if config.scope != "widened":
            raise
        reason = f"the patch needs more of the config, but with that {failure}"
        return Judgement(Verdict.INCONCLUSIVE, reason + verdict.on_kernel(first))
    async with patched(bench.storage, base, patch.diff) as build:
        guests, files = guests_of(bench.storage, build, setup), await in_thread(build.changed_files)
        trial = Trial(bench, work, build, guests, baseline, titles, crash, files, evidence=evidence)
        findings = await _Stages(trial).findings()
        decide = partial(verdict.decide, baseline, titles, trial.runs, trial.further_runs)
        if decide(findings).verdict is Verdict.FIXED:
            findings += _claims_before(request, work) or await further.findings(trial)
            evidence["claims"] = tuple(each for each in findings if isinstance(each, Claim))
        judgement = decide(findings)
        judgement = verdict.for_another_crash(first, judgement)
        report = judgement.report and await symbolized_on(bench.storage, judgement.report, build)
    return dataclasses.replace(
        judgement,
        reason=judgement.reason + verdict.on_kernel(baseline),
        report=report,
        detail=verdict.report_detail(report) if report else judgement.detail,
        flags=standing_flags(findings),
        remarks=tuple(each.text for each in findings if isinstance(each, Remark)),
    )


def _claims_before(request: PatchSubmitted, work: Work) -> Sequence[Claim]:
    """A confirmation is to rule out luck in the counted runs, so the further checks are not made again."""
    first = work.job.submission(request.attempt, request.round) if request.confirmation else None
    return first.claims if first else ()


def require_same_accelerator(baseline: KernelBaseline, now: str) -> None:
    """Another replica may have measured the baseline."""
    if now != baseline.accelerator:
        change = f"{baseline.accelerator}, and this validator uses {now} (see KFC_ACCEL)"
        raise InfrastructureError(f"the baseline was measured with {change}; the runs would not compare")


class _Stages:
    """Takes a patched kernel as far as it gets."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._work = trial.work
        self._boots = bool(trial.work.job.kernel.repro or trial.work.job.kernel.regression)
        self._found: dict[str, list[Finding]] = {check.name: [] for check in checks.CHECKS}

    async def findings(self) -> list[Finding]:
        trial, blobs = self._trial, self._work.blobs
        failure = await self._build() or await self._boot_and_run()
        await self._check(Stage.ENDED)
        trial.evidence["runs"] = tuple([await run.stored(blobs) for run in trial.runs])
        trial.evidence["checks"] = tuple([await run.stored(blobs) for run in trial.further_runs])
        return [*([failure] if failure else []), *itertools.chain(*self._found.values())]

    async def _build(self) -> Refuted | None:
        trial, work = self._trial, self._work
        work.progress("building the patched kernel")
        began = time.monotonic()
        async with scope() as tasks:
            beside = [tasks.start(self._check(Stage.APPLIED))]
            beside += [tasks.start(trial.guests.make_disk())] if self._boots else []
            built = await trial.build.make_image(lambda at: work.progress(f"building the patched kernel: {at}"))
            seconds = round(time.monotonic() - began, 2)
            await asyncio.gather(*beside)
        trial.evidence["build_seconds"] = seconds
        # A check may have failed to compile the patch in its own way.
        if not built.ok or "build_log" not in trial.evidence:
            trial.evidence["build_log"] = await work.blobs.put(built.output)
        trial.build_log = built.text
        if not built.ok:
            reason = f"the patched kernel does not build: {first_error(built.text)}"
            return Refuted(Verdict.BUILD_FAILED, reason, diagnostics(built.text))
        await self._check(Stage.BUILT)
        return next((each for each in itertools.chain(*self._found.values()) if isinstance(each, Refuted)), None)

    async def _boot_and_run(self) -> Refuted | None:
        trial, target = self._trial, self._work.job.kernel
        if not self._boots:
            return None
        if failure := await self._boot():
            return failure
        async with scope() as tasks:
            beside = [tasks.start(self._ask(check)) for check in checks.CHECKS if check.stage is Stage.BOOTED]
            if target.repro and not await self._count_runs():
                return None
            trial.counted.set()
            await asyncio.gather(*beside)
        if target.repro:
            await self._check(Stage.QUIET)
        return None

    async def _boot(self) -> Refuted | None:
        """Kernels have rare faults of their own, which the baseline's one boot need not have met."""
        trial, seconds = self._trial, verdict.boot_seconds(self._trial.baseline)
        self._work.progress("booting the patched kernel")
        boot = await trial.guests.boot(trial.build.image, seconds)
        trial.evidence.update(boot_console=await self._work.blobs.put(boot.console), boot_seconds=boot.seconds)
        failure = verdict.judge_boot(trial.baseline, trial.titles, boot)
        if not (failure and (report := failure.report) and self._may_be_the_kernels_own(report)):
            return failure
        self._work.progress(f"booting again, after {report.title}")
        if verdict.judge_boot(trial.baseline, trial.titles, await trial.guests.boot(trial.build.image, seconds)):
            return failure
        flag = f'boot-report: one of two boots showed "{report.title}", in no function that the patch changes'
        self._found["boot"] = [Flag(flag)]
        return None

    def _may_be_the_kernels_own(self, report: Report) -> bool:
        changed = {name for file in self._trial.files for name in file.changed_functions}
        named = {frame.function for frame in report.frames}
        return changed.isdisjoint(named) and set(report.titles).isdisjoint(self._trial.titles)

    async def _count_runs(self) -> bool:
        """Whether all are clean. They stop at the first that is not."""
        trial, baseline = self._trial, self._trial.baseline
        planned = verdict.planned_runs(baseline, self._work.job.kernel.policy)
        quiet_runs = itertools.count()

        def scan() -> bool:
            return baseline.needs_scans or (baseline.usual_leaks is not None and next(quiet_runs) == 0)

        def report() -> None:
            self._work.progress(
                f"running the reproducer on the patched kernel: {len(trial.runs)} of {planned} runs done"
            )

        def take(run: Observation) -> bool:
            trial.runs.append(leaks.as_crash(run, trial.titles))
            report()
            return trial.runs[-1].outcome == "clean"

        report()
        trial.evidence["run_seconds"] = baseline.run_seconds
        errand = Errand("reproducer", baseline.run_seconds, scan=scan, shares_core=verdict.fires_at_once(baseline))
        return await trial.guests.repeat(errand, planned, take)

    async def _check(self, stage: Stage) -> None:
        await all_of(self._ask(check) for check in checks.CHECKS if check.stage is stage)

    async def _ask(self, check: Check) -> None:
        stored = next((each.data for each in self._trial.baseline.measures if each.check == check.name), None)
        before = await self._work.blobs.get(stored) if stored else None
        self._found[check.name] = [finding async for finding in check.judge(self._trial, before)]
