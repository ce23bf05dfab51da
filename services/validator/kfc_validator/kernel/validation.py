"""Judging one patch: apply, build, boot, run."""

import dataclasses
import time
from pathlib import Path

from msgspec.structs import replace

from kfc_bus.progress import Notice
from kfc_bus.service import Work
from kfc_crash.parser import parse
from kfc_crash.report import Report
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.events import BaselineDone, PatchSubmitted, ValidationDone
from kfc_schemas.evidence import KernelBaseline, KernelEvidence
from kfc_schemas.values import Verdict
from kfc_text.showing import one_line
from kfc_validator.kernel import verdict
from kfc_validator.kernel.baseline import DoesNotBoot, measure_on
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build import kernels
from kfc_validator.kernel.build.bases import Base
from kfc_validator.kernel.build.configure import DoesNotBuild
from kfc_validator.kernel.build.make import diagnostics, first_error
from kfc_validator.kernel.build.patched import Patched, patched
from kfc_validator.kernel.debugger.client import symbolized_rebuilt
from kfc_validator.kernel.debugger.heap import Heap
from kfc_validator.kernel.flags.review import Review, review
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.remarks import remarks_on
from kfc_validator.kernel.runs import Ran, run_patched
from kfc_validator.kernel.verdict import Judgement
from kfc_validator.kernel.vm.guests import Guests, Setup
from kfc_validator.kernel.whole_config import compile_whole
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.mending import mended
from kfc_workspace.threads import in_thread
from kfc_workspace.workspace import DiffTooLarge


async def validate(bench: Bench, request: PatchSubmitted, work: Work) -> ValidationDone:
    """No result is kept from one call to the next, so a confirmation has fresh runs like any other."""
    if work.job.baseline is None:
        raise InfrastructureError("a patch was submitted before the baseline was measured", retryable=False)
    trial = _Trial(bench, work, work.job.baseline)
    judgement = await trial.judge(await work.blobs.get(request.diff))
    report = await work.blobs.put(judgement.report.text.encode(errors="replace")) if judgement.report else None
    return ValidationDone(
        attempt=request.attempt,
        round=request.round,
        verdict=judgement.verdict,
        reason=judgement.reason,
        flags=trial.flags,
        detail=judgement.detail,
        evidence=replace(trial.evidence, p_value=judgement.p_value, title=judgement.title, report=report),
        best_possible=judgement.best_possible,
        remarks=trial.remarks,
    )


class _Trial:
    """Gathers evidence stage by stage, until one of them gives the verdict."""

    def __init__(self, bench: Bench, work: Work, baseline: BaselineDone) -> None:
        self._bench = bench
        self._work = work
        self._done = baseline
        self._baseline = work.job.kernel_baseline
        self._known: tuple[str, ...] = (baseline.title or "", *work.job.kernel_baseline.alt_titles)
        self.evidence = KernelEvidence()
        self.review = Review()
        self.remarks: tuple[str, ...] = ()
        self._crash: Report | None = None
        self._ran = Ran()

    @property
    def flags(self) -> tuple[str, ...]:
        scanned = any(run.leaks is not None for run in self._ran.runs)
        return self.review.flags + (() if scanned else self.review.unless_scanned) + self._ran.flags

    async def judge(self, diff: bytes) -> Judgement:
        if self._done.verdict:
            return Judgement(self._done.verdict, self._done.reason)
        try:
            judgement = await self._judge(await self._in_gits_form(diff))
            judgement = verdict.for_another_crash(self._work.job.kernel_baseline, judgement)
            return dataclasses.replace(judgement, reason=judgement.reason + verdict.on_kernel(self._baseline))
        except PatchDoesNotApply as refusal:
            reason = f"the patch does not apply: {one_line(str(refusal))}"
            return Judgement(Verdict.DOES_NOT_APPLY, reason, str(refusal))
        except DiffTooLarge as error:
            raise BadInput(str(error)) from None

    async def _in_gits_form(self, diff: bytes) -> bytes:
        work = self._work
        async with self._bench.storage.scratch() as folder:
            patch = await mended(await self._bench.tree(work), diff, work.job.spec.source.origin, folder)
        self.evidence = replace(self.evidence, diff=await work.blobs.put(patch.diff), normalisations=patch.actions)
        return patch.diff

    async def _judge(self, diff: bytes) -> Judgement:
        bench, work = self._bench, self._work
        if stored := self._baseline.report:
            self._crash = next(iter(parse(await work.blobs.get(stored))), None)
        config = await bench.config(work, diff)
        try:
            base, setup = await bench.prepare(work, config)
            self._require_same_accelerator(setup)
            if base.id != self._baseline.build_id and (doubt := await self._measure_again(base, setup)):
                return doubt
        except (DoesNotBuild, DoesNotBoot) as failure:
            if config.scope != "widened":
                raise
            return Judgement(Verdict.INCONCLUSIVE, f"the patch needs more of the config, but with that {failure}")
        async with patched(bench.storage, base, diff) as kernel, bench.storage.scratch() as folder:
            await self._review(kernel)
            judgement = await self._build(kernel) or await self._compile_whole(kernel)
            return await self._with_lines(judgement or await self._try(kernel, setup, folder), kernel)

    def _require_same_accelerator(self, setup: Setup) -> None:
        """Another replica may have measured the baseline."""
        then, now = self._baseline.accelerator, setup.machine.accelerator
        if now != then:
            change = f"{then}, and this validator uses {now} (see KFC_ACCEL)"
            raise InfrastructureError(f"the baseline was measured with {change}; the runs would not compare")

    async def _measure_again(self, base: Base, setup: Setup) -> Judgement | None:
        """Runs compare only with those of the same kernel. The patch may have widened it, or the tools have changed."""
        self._work.progress(Notice("this patch is built on another kernel than the baseline's, which needs its own"))
        measured = await measure_on(self._bench, self._work, base, setup, self._crash)
        assert isinstance(measured.done.evidence, KernelBaseline)
        self.evidence = replace(self.evidence, baseline=measured.done.evidence)
        if not measured.shows_crash:
            reason = (
                f"the kernel that this patch needs does not show the crash ({measured.done.reason}), unlike the one"
            )
            return Judgement(Verdict.INCONCLUSIVE, f"{reason} that was measured first")
        self._baseline = measured.done.evidence
        self._known += (measured.done.title or "", *self._baseline.alt_titles)
        return None

    async def _compile_whole(self, kernel: Patched) -> Judgement | None:
        compiled = await compile_whole(self._bench, self._work, kernel)
        if compiled.obstacle:
            self.remarks += (
                f"compiler: the patch's files were not checked with the whole config: {compiled.obstacle}",
            )
        if compiled.failure is None:
            return None
        self.evidence = replace(self.evidence, build_log=await self._work.blobs.put(compiled.failure.output))
        reason = f"the patch does not compile with the whole config: {first_error(compiled.failure.text)}"
        return Judgement(Verdict.BUILD_FAILED, reason, diagnostics(compiled.failure.text))

    async def _review(self, kernel: Patched) -> None:
        program = (await kernels.programs_of(self._work)).get("reproducer")
        reproducer = program.text if program else ""
        self.review = await in_thread(lambda: review(kernel.changed_files(), self._known, self._crash, reproducer))

    async def _build(self, kernel: Patched) -> Judgement | None:
        work = self._work
        work.progress("building the patched kernel")
        began = time.monotonic()
        built = await kernel.make(["bzImage"], lambda at: work.progress(f"building the patched kernel: {at}"))
        seconds = round(time.monotonic() - began, 2)
        self.evidence = replace(self.evidence, build_log=await work.blobs.put(built.output), build_seconds=seconds)
        if built.ok:
            self.remarks = await remarks_on(self._bench.storage, kernel, built.text)
            return None
        reason = f"the patched kernel does not build: {first_error(built.text)}"
        return Judgement(Verdict.BUILD_FAILED, reason, diagnostics(built.text))

    async def _try(self, kernel: Patched, setup: Setup, folder: Path) -> Judgement:
        target = self._work.job.kernel
        guests = Guests(setup, folder, heap=Heap.of(self._bench.storage, kernel.built))
        if (target.repro or target.regression) and (failure := await self._boot(kernel, guests)):
            return failure
        if target.repro:
            return await self._run(kernel, guests)
        regression = await self._bench.regression(guests) if target.regression else None
        if regression:
            self.evidence = replace(self.evidence, regression=await regression.stored(self._work.blobs))
        changed = not await in_thread(kernel.is_same_kernel)
        return verdict.judge_without_reproducer(self._baseline, regression, changed=changed)

    async def _with_lines(self, judgement: Judgement, kernel: Patched) -> Judgement:
        if judgement.report is None:
            return judgement
        report = await symbolized_rebuilt(self._bench.storage, judgement.report, kernel)
        return dataclasses.replace(judgement, report=report, detail=verdict.report_detail(report))

    async def _boot(self, kernel: Patched, guests: Guests) -> Judgement | None:
        baseline = self._baseline
        self._work.progress("booting the patched kernel")
        boot = await guests.boot(kernel.image, verdict.boot_seconds(baseline))
        console = await self._work.blobs.put(boot.console)
        self.evidence = replace(self.evidence, boot_console=console, boot_seconds=boot.seconds)
        return verdict.judge_boot(baseline, self._known, boot)

    async def _run(self, kernel: Patched, guests: Guests) -> Judgement:
        baseline, blobs = self._baseline, self._work.blobs
        ran = self._ran = await run_patched(self._bench, self._work, guests, baseline, self._known, self._crash)
        self.evidence = replace(
            self.evidence,
            runs=tuple([await run.stored(blobs) for run in ran.runs]),
            run_seconds=baseline.run_seconds,
            regression=await ran.regression.stored(blobs) if ran.regression else None,
            checks=tuple([await run.stored(blobs) for run in ran.checks]),
        )
        doubts = await in_thread(lambda: self._doubts(kernel, ran.runs))
        return verdict.judge_checks(self._known, ran.checks) or verdict.judge_runs(
            baseline, self._known, ran.runs, ran.regression, doubts
        )

    def _doubts(self, kernel: Patched, seen: list[Observation]) -> list[str]:
        doubts = list(self.review.doubts)
        if waits := self.review.new_waits.intersection(*(run.asleep_in for run in seen)):
            doubts.append(f"the reproducer never gets past the wait that the patch adds to {min(waits)}()")
        if self._baseline.needs_scans and any(run.leaks is None for run in seen):
            doubts.append("kmemleak could not scan the patched kernel, so the leak could go unseen")
        if lost := kernel.lost_options():
            doubts.append(f"the patch switches off CONFIG_{lost[0]}, so this is not the kernel that crashed")
        if kernel.is_same_kernel():
            doubts.append("the patch changes nothing that this config builds, so that was luck")
        return doubts
