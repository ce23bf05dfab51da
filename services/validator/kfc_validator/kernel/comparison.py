"""Running a challenger's program on both kernels."""

import re
from collections.abc import Collection
from contextlib import AsyncExitStack
from functools import partial

from kfc_bus.service import Work
from kfc_crash.report import Report
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.events import ComparisonDone, ComparisonRequested
from kfc_schemas.evidence import KernelEvidence
from kfc_text.showing import readable
from kfc_validator.comparing import DidNotRun, Outcome, by_status, compared, not_run
from kfc_validator.kernel import leaks, verdict
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build import kernels
from kfc_validator.kernel.build.make import first_error
from kfc_validator.kernel.build.patched import Patched, patched
from kfc_validator.kernel.build.programs import guest_files
from kfc_validator.kernel.build.reproducers import examine
from kfc_validator.kernel.debugger.client import symbolized_on
from kfc_validator.kernel.debugger.watching import guests_of
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.vm.guests import Guests
from kfc_validator.kernel.vm.watch import Errand

LEAST_SECONDS = 30

_NAME = "challenge"
_FORGES_CRASHES = re.compile(r"/dev/(?:kmsg|console|tty(?:S|AMA)\d|k?mem)\b|sysrq-trigger|provoke-crash")


async def compare(bench: Bench, request: ComparisonRequested, work: Work) -> ComparisonDone:
    job = work.job
    if forgery := _FORGES_CRASHES.search(request.program):
        return await not_run(request, work, f"was not run, since {forgery[0]} can forge a crash")
    arch = await kernels.arch_of_job(work)
    try:
        files = await guest_files(bench.storage, _NAME, examine("program", request.program.encode()), arch)
    except BadInput as mistake:
        return await not_run(request, work, str(mistake).removeprefix("the program "))
    submission = job.judged(request.diff)
    evidence = submission and submission.validation.evidence
    assert isinstance(evidence, KernelEvidence)
    diff, baseline = await work.blobs.get(evidence.diff or request.diff), evidence.baseline or job.kernel_baseline
    titles = {job.title or "", *job.kernel_baseline.alt_titles, *baseline.alt_titles}
    crash = await kernels.first_report(work, baseline.report)
    base, setup = await bench.prepare(work, await bench.config(work, diff))
    seconds = max(LEAST_SECONDS, baseline.run_seconds)
    errand = Errand(_NAME, seconds, "once", scan=lambda: baseline.needs_scans, files=files)

    async def run(build: Patched, guests: Guests) -> Outcome:
        seen = leaks.as_crash(await guests.run(errand), titles)
        report = seen.report and await symbolized_on(bench.storage, seen.report, build)
        return outcome_of(seen, titles, crash, verdict.report_detail(report) if report else "")

    def building(at: str) -> None:
        work.progress(f"building the patched kernel for a challenger's program: {at}")

    async with AsyncExitStack() as stack:
        sides = []
        for name, change in (("unpatched", None), ("patched", diff)):
            work.progress(f"getting the {name} kernel ready for a challenger's program")
            build = await stack.enter_async_context(patched(bench.storage, base, change))
            if change and not (built := await build.make_image(building)).ok:
                raise InfrastructureError(f"the patched kernel did not build again: {first_error(built.text)}")
            guests = guests_of(bench.storage, build, setup)
            if failure := (await guests.boot(build.image, verdict.boot_seconds(baseline))).failure:
                raise InfrastructureError(f"the {name} kernel did not boot again: {failure}")
            sides.append(partial(run, build, guests))
        return await compared(request, work, *sides)


def outcome_of(seen: Observation, titles: Collection[str], crash: Report | None, report: str = "") -> Outcome:
    """`titles` and `crash` are the bug's."""
    output = readable(seen.output)
    if seen.outcome == "did-not-run":
        raise DidNotRun(f"did not run: {seen.title}")
    if not seen.crashed:
        return by_status(seen.exit_status, output)
    detail = f"{output.strip()}\n{report}" if report else verdict.detail_of(seen)
    if verdict.is_the_bug(seen, titles, crash):
        return Outcome("bug", f'fires the bug ("{seen.title}")', detail)
    return Outcome("crashed", f'crashes the kernel ("{seen.title}")', detail)
