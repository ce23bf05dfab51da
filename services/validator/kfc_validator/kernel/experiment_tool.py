"""The `experiment` tool: runs the reproducer on a workspace's kernel, and shows the console."""

import asyncio
from dataclasses import dataclass
from typing import ClassVar

from pydantic import BaseModel, Field

from kfc_bus.service import Work
from kfc_bus.tools import Output
from kfc_schemas.errors import BadCall
from kfc_schemas.events import ToolCall
from kfc_schemas.job import Attempt, Job
from kfc_schemas.spec import Limits, Repair
from kfc_text.showing import clip, readable
from kfc_validator.kernel import leaks, verdict
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build.make import diagnostics
from kfc_validator.kernel.build.patched import Patched, patched
from kfc_validator.kernel.debugger.client import symbolized_on
from kfc_validator.kernel.debugger.watching import guests_of
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.vm.watch import Errand

_CONSOLE_CHARS = 5000
_REPORT_CHARS = 5500
_OUTPUT_CHARS = 800


@dataclass(frozen=True)
class Experiment:
    """Build the kernel with your changes, run the reproducer in one guest, and show the console and any crash.

    Add pr_info() lines to test a theory, and take them out before you submit. This takes a minute or more, an attempt
    has only a few, and a quiet run proves nothing: only submit gives a verdict.
    """

    name: ClassVar[str] = "experiment"
    bench: Bench
    work: Work
    call: ToolCall

    class Args(BaseModel, extra="forbid"):
        once: bool = Field(default=False, description="Do not start the reproducer again when it ends.")

    @staticmethod
    def is_for(job: Job) -> bool:
        return job.spec.target.kind == "kernel" and job.kernel.repro is not None and _limits(job).experiments > 0

    async def __call__(self, args: Args) -> Output:
        job = self.work.job
        limits, attempt = _limits(job), job.attempt(self.call.attempt)
        if not self.is_for(job):
            raise BadCall("This job has no experiments. Work from the report and the source.")
        if (left := limits.experiments - spent(attempt) - 1) < 0:
            raise BadCall(f"This attempt has used its {limits.experiments} experiments. Work from what they showed.")
        # A build and a boot outlast the limit for commands, so the attempt's own is the one that holds.
        seconds = max(limits.seconds - attempt.seconds, 1)
        try:
            async with asyncio.timeout(seconds):
                output = await self._carry_out(args)
        except TimeoutError:
            return Output(f"Stopped after {seconds:.0f} s: the attempt's time is up.", error=True, timed_out=True)
        return output if output.error else Output(f"{output.text}\n\nExperiments left: {left}.")

    async def _carry_out(self, args: Args) -> Output:
        bench, work = self.bench, self.work
        baseline = work.job.kernel_baseline
        diff = await work.blobs.get(self.call.diff) if self.call.diff and self.call.diff.size else None
        base, setup = await bench.prepare(work, await bench.config(work, diff))
        async with patched(bench.storage, base, diff) as kernel:
            work.progress("building the kernel for an experiment")
            if diff and not (built := await kernel.make_image()).ok:
                return Output(f"It does not build. No experiment was used.\n{diagnostics(built.text)}", error=True)
            work.progress("running the experiment")
            guests = guests_of(bench.storage, kernel, setup)
            boot = await guests.boot(kernel.image, verdict.boot_seconds(baseline))
            if boot.failure:
                return Output(f"The kernel does not boot: {boot.failure}\n{verdict.console_tail(boot.console)}")
            errand = Errand(
                "reproducer", baseline.run_seconds, "once" if args.once else "repeat", scan=lambda: baseline.needs_scans
            )
            seen = await guests.run(errand)
            return Output(await self._told(leaks.as_crash(seen, leaks.unusual([seen], baseline)), kernel))

    async def _told(self, seen: Observation, kernel: Patched) -> str:
        lines = readable(seen.console).replace("\r", "").split("\n")
        report = ""
        if seen.report:
            report = verdict.report_detail(await symbolized_on(self.bench.storage, seen.report, kernel))
            # A leak's report does not come from the console.
            lines = lines if leaks.is_leak(seen.report) else lines[: seen.report.line - 1]
        console = "\n".join(line for line in lines if "kfc: end of run" not in line)
        parts = (
            ("Console", console.strip() or "(nothing)", _CONSOLE_CHARS),
            ("Report", report, _REPORT_CHARS),
            ("The reproducer printed", readable(seen.output).strip(), _OUTPUT_CHARS),
        )
        return "\n\n".join([_headline(seen), *(f"{label}:\n{clip(text, size)}" for label, text, size in parts if text)])


def spent(attempt: Attempt) -> int:
    """A call that ended in an error ran nothing."""
    return sum(
        call.name == Experiment.name and not result.error
        for turn in attempt.turns
        for call, result in zip(turn.reply.calls, turn.results, strict=False)
    )


def _limits(job: Job) -> Limits:
    return job.spec.task.limits if isinstance(job.spec.task, Repair) else Limits()


def _headline(seen: Observation) -> str:
    if seen.crashed:
        return f"It crashed after {seen.seconds:.1f} s: {seen.title}"
    if seen.outcome != "clean":
        return f"The reproducer did not run: {seen.title}"
    ending = "did not exit" if seen.exit_status is None else f"exited with status {seen.exit_status}"
    return f"No crash in this one run of {seen.seconds:.1f} s. The reproducer {ending}."
