"""Building one commit of a kernel on the nearest cached build, and running the reproducer on it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from msgspec.structs import asdict

from kfc_bus.service import Work
from kfc_crash.causes import Causes
from kfc_crash.definitions import Tree as SourceFolder
from kfc_crash.report import Report, Suspect
from kfc_schemas.events import ProbeRequested
from kfc_validator.bisection.probing import Count
from kfc_validator.kernel import leaks, verdict
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build import kernels
from kfc_validator.kernel.build.bases import Base
from kfc_validator.kernel.build.configure import DoesNotBuild, resolved_from
from kfc_validator.kernel.build.make import first_error
from kfc_validator.kernel.build.patched import Patched, patched
from kfc_validator.kernel.debugger.watching import guests_of
from kfc_validator.kernel.tasks import scope
from kfc_validator.kernel.validation import require_same_accelerator
from kfc_validator.kernel.vm.guests import Setup
from kfc_validator.kernel.vm.watch import Errand
from kfc_workspace.commits import Commits
from kfc_workspace.threads import in_thread
from kfc_workspace.workspace import Workspace

_FEW_FILES = 500
_REBUILDS_MUCH = re.compile(r"^(?:Makefile$|scripts/|include/|arch/[^/]+/include/)|(?:^|/)Kconfig")


@dataclass(frozen=True)
class Kernel:
    bench: Bench
    work: Work

    def keeps(self, path: str) -> bool:
        return False

    async def suspects(self) -> Sequence[Suspect]:
        """Half of the weight goes by the stacks, and half by the source and what ran."""
        report, root = await self._crash(), (await self.bench.tree(self.work)).path
        if report is None:
            return ()
        if not any(frame.file for frame in report.frames):
            (report,) = await in_thread(SourceFolder(root).resolve, [report])
        measured = [Suspect(**asdict(each)) for each in self.work.job.kernel_baseline.suspects]
        located = measured or list(await in_thread(partial(Causes(root).of, report)))
        # A system call's body has a name in the report that the source does not spell out.
        return [
            Suspect(each.file, re.sub(r"^__\w+?_sys_", "", each.function), each.score / 2, each.reason)
            for each in (*report.suspects, *located)
        ]

    async def baseline_runs(self) -> tuple[int, int]:
        baseline, titles = self.work.job.kernel_baseline, await self._titles()
        own = [run for run in baseline.runs if run.crashed and run.title in titles]
        in_time = verdict.comparable_crashes(own, baseline.watch_seconds, baseline.run_seconds)
        return in_time, len(own) - in_time + sum(run.outcome == "clean" for run in baseline.runs)

    async def run(self, commits: Commits, request: ProbeRequested, tree: str, count: Count) -> None:
        bench, work, name = self.bench, self.work, request.commit[:12]
        base, setup = await bench.prepare(work)
        require_same_accelerator(work.job.kernel_baseline, setup.machine.accelerator)
        try:
            anchor, base = await base_near(bench, work, commits, request, tree, base)
        except DoesNotBuild as failure:
            count.odd.append(str(failure).removeprefix("the unpatched kernel "))
            return
        count.is_base = anchor == request.commit
        detectors = kernels.detectors_needed(work.job.title, base.config.request.given)
        if lost := [each for each in detectors if base.config.options.get(each) != "y"]:
            count.odd.append(f"cannot be built with CONFIG_{lost[0]}")
            return
        async with bench.storage.scratch() as folder:
            workspace = Workspace(base.tree, folder)
            workspace.put(await commits.files(anchor, tree, self.keeps))
            diff = await workspace.diff()
        async with patched(bench.storage, base, diff or None) as build:
            work.progress(f"building {name}")
            if diff and not (built := await build.make_image(lambda at: work.progress(f"building {name}: {at}"))).ok:
                count.odd.append(f"does not build: {first_error(built.text)}")
                count.log = built.output
                return
            await self._boot_and_run(build, setup, name, count)

    async def _boot_and_run(self, build: Patched, setup: Setup, name: str, count: Count) -> None:
        work, baseline = self.work, self.work.job.kernel_baseline
        titles, crash = await self._titles(), await self._crash()
        guests = guests_of(self.bench.storage, build, setup)
        work.progress(f"booting {name}")
        boot = await guests.boot(build.image, verdict.boot_seconds(baseline))
        if failure := verdict.judge_boot(baseline, titles, boot):
            count.odd.append(f"does not boot cleanly: {failure.title or boot.failure}")
            count.log = boot.console
            return
        errand = Errand("reproducer", baseline.run_seconds, scan=lambda: baseline.needs_scans)
        async with scope() as tasks:
            for run in [tasks.start(guests.run(errand)) for _ in range(count.most)]:
                work.progress(f"running the reproducer on {name}: {count}")
                seen = leaks.as_crash(await run, titles)
                count.runs.append(await seen.stored(work.blobs))
                if seen.outcome == "clean":
                    count.clean += 1
                elif not seen.crashed:
                    count.odd.append(f"does not run the reproducer: {seen.title}")
                elif verdict.is_the_bug(seen, titles, crash):
                    count.failures += 1
                elif verdict.is_known(seen, baseline.alt_titles):
                    count.ignored += 1
                else:
                    count.odd.append(f"has another crash: {seen.title}")
                if count.is_enough:
                    break
        if not (count.failures or count.clean or count.odd):
            count.odd.append(f"has only the baseline's other crashes: {count.runs[0].title}")

    async def _crash(self) -> Report | None:
        return await kernels.first_report(self.work, self.work.job.kernel_baseline.report)

    async def _titles(self) -> set[str]:
        """Not those of the baseline's other crashes, which may have other causes."""
        crash = await self._crash()
        return {self.work.job.title or "", *(crash.titles if crash else ())}


async def base_near(
    bench: Bench, work: Work, commits: Commits, request: ProbeRequested, tree: str, own: Base
) -> tuple[str, Base]:
    """The commit to build on, and its build. `own` is the job's.

    A commit that is far from all that were built gets a base of its own, as the next probes will be near it.
    """
    costs = {}
    for commit in (commits.history.commit, *(each.commit.id for each in work.job.bisection.probes if each.is_base)):
        paths = await commits.paths(commit, tree)
        costs[commit] = len(paths) + _FEW_FILES * any(map(_REBUILDS_MUCH.search, paths))
    nearest = min(costs, key=costs.__getitem__)
    anchor = nearest if costs[nearest] <= _FEW_FILES or request.amendment else request.commit
    if anchor == commits.history.commit:
        return anchor, own
    work.progress(f"checking out {anchor:.12}")
    source = await bench.trees.at(work.job.spec.source, commits.repository, anchor)
    # The job's config, cut as it is, as far as that commit has its options.
    text = await resolved_from(bench.storage, source, own.config, own.config.options)
    return anchor, await bench.bases.get(source, replace(own.config, text=text), work.progress)
