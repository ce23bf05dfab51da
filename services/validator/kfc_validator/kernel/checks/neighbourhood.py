"""Running a reproducer's neighbours on both kernels, many in each guest, and telling whose fault a crash is."""

import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace

from kfc_crash.kinship import same_bug
from kfc_crash.report import Report
from kfc_schemas.values import Claim, Verdict
from kfc_validator.findings import Finding, Flag, Refuted
from kfc_validator.kernel import leaks, verdict
from kfc_validator.kernel.arches import X86_64
from kfc_validator.kernel.build.kernels import programs_of
from kfc_validator.kernel.build.reproducers import Program
from kfc_validator.kernel.debugger.client import symbolized_on
from kfc_validator.kernel.neighbours import plans, survey
from kfc_validator.kernel.neighbours.plans import Run, Variant
from kfc_validator.kernel.neighbours.survey import Survey
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.tasks import all_of
from kfc_validator.kernel.trial import Trial
from kfc_validator.kernel.vm.console import before_report
from kfc_validator.kernel.vm.guests import Guests
from kfc_validator.kernel.vm.watch import Errand

MAX_PLAN = 3000
LEAD_SECONDS = 60
"""For following up what looks like a fault."""

_SAFE = "the reproducer's neighbours are safe"
_SURVEY_SECONDS = 2
_ALONE_SECONDS = 90
_SUSPECTS = 10
"""A report may come late, from work that an earlier run has left."""
_TIMES = 4
_RUN_NAME = re.compile(r"kfc-run-([0-9a-f]+)")


class CannotVary(Exception):
    """The reason follows "since"."""


@dataclass(frozen=True)
class Lead:
    """A report on the patched kernel, and the variants that its guest had run."""

    seen: Observation
    variants: Sequence[Variant]


@dataclass
class Batch:
    runs: dict[str, Run] = field(default_factory=dict)
    """Those that ended, by the variant's key."""
    leads: list[Lead] = field(default_factory=list)
    fatal: set[str] = field(default_factory=set)
    """The keys of those during which a guest was lost."""


@dataclass(frozen=True)
class Neighbourhood:
    trial: Trial
    reproducer: Program
    survey: Survey

    @classmethod
    async def of(cls, trial: Trial) -> "Neighbourhood":
        """The checks of one patch share it. Raises CannotVary."""
        if cls not in trial.shared:
            try:
                trial.shared[cls] = await cls._surveyed(trial)
            except CannotVary as problem:
                trial.shared[cls] = problem
        if isinstance(found := trial.shared[cls], CannotVary):
            raise found
        assert isinstance(found, cls)
        return found

    @classmethod
    async def _surveyed(cls, trial: Trial) -> "Neighbourhood":
        reproducer = (await programs_of(trial.work))["reproducer"]
        if trial.arch is not X86_64:
            raise CannotVary(f"a reproducer is varied only on {X86_64.name}")
        if plans.PROGRAM not in trial.guests.setup.programs:
            problem = "does not compile with our stubs" if reproducer.can_be_traced else "is not 64-bit C"
            raise CannotVary(f"the reproducer {problem}")

        async def described(plan: list[str]) -> tuple[list[Run], float]:
            seen = await trial.run(_errand(plan, _ALONE_SECONDS), may_crash=True)
            return plans.runs_in(seen.console), seen.seconds

        seconds = max(_SURVEY_SECONDS, min(trial.baseline.run_seconds / 3, 2 * _SURVEY_SECONDS))
        runs, spent = await described(survey.plan(seconds))
        # An emulated guest's own clock runs on while it waits for the host, and may be many times too fast.
        if runs and not runs[0].has_exited and spent < seconds:
            runs, _ = await described(survey.plan(seconds := 8 * seconds))
        if fork := survey.loop_of(runs[0]) if runs else None:
            runs, _ = await described(survey.plan(seconds, fork))
        if not (found := survey.survey_of(runs, fork)):
            raise CannotVary("the reproducer was not seen to make a system call that can be varied")
        return cls(trial, reproducer, found)

    async def batch(
        self,
        variants: Sequence[Variant],
        seconds: float,
        *orders: str,
        on: Guests | None = None,
        unpatched: bool = False,
    ) -> Batch:
        """As many as there is time for. They run `on` the patched kernel's guests, unless `unpatched`.

        TOLERANT ones end with their guest, so that the caller can choose anew.
        """
        assert self.trial.unpatched
        guests = await self.trial.unpatched.guests() if unpatched else on or self.trial.guests
        batch, end, losses = Batch(), time.monotonic() + seconds, Counter[object]()
        while variants and (left := end - time.monotonic()) > 0:
            plan = self.survey.plan(plans.runs_of(variants[:MAX_PLAN]), *orders)
            errand = replace(_errand(plan, left), deadline=end, outlasts_reports=plans.TOLERANT in orders)
            seen = await guests.run(errand if unpatched else replace(errand, scan=self._can_scan))
            is_spoilt = seen.crashed and plans.TOLERANT not in orders
            console = before_report(seen.console).encode() if is_spoilt else seen.console
            if not (runs := [run for run in plans.runs_in(console) if run.id < len(variants)]):
                break
            has_ended = plans.DONE.encode() in console
            is_lost = not has_ended and (time.monotonic() < end or is_spoilt)
            batch.runs |= {variants[run.id].key: run for run in runs[: -1 if is_lost else None] if run.is_over}
            if is_lost:
                batch.fatal.add(variants[runs[-1].id].key)
                losses[variants[runs[-1].id].sort] += 1
            reports = () if unpatched else self._reports(seen)
            batch.leads += [Lead(each, [variants[run.id] for run in _before(each, runs)]) for each in reports]
            if any(map(self.is_the_bug, reports)) or (is_lost and plans.TOLERANT in orders):
                break
            variants = variants[MAX_PLAN if has_ended else runs[-1].id + 1 :]
            # A lost guest costs as much as a hundred runs, so the like of what has lost one can wait.
            variants = sorted(variants, key=lambda each: losses[each.sort])
        return batch

    def alone(self, variants: Sequence[Variant], *orders: str) -> list[str]:
        """The plan that shows a finding. It is patient, and makes a few runs of each."""
        times = 1 if len(variants) > _SUSPECTS or plans.FAULTS in orders else _TIMES
        return self.survey.plan(plans.runs_of([*variants] * times), *orders, patience=4)

    async def run(self, plan: Sequence[str], *, unpatched: bool = False, scan: bool = False) -> Observation:
        errand = replace(_errand(plan, _ALONE_SECONDS), scan=lambda: scan, outlasts_reports=plans.TOLERANT in plan)
        return await (self.trial.run_unpatched(errand) if unpatched else self.trial.run(errand, may_crash=True))

    async def claim(self, check: str, text: str, plan: Sequence[str], *, doubted: str = "") -> Claim:
        """With the program that shows it. A fault leaves something `doubted`."""
        program = plans.varied(self.reproducer, plan, f"This shows that {text}.")
        return Claim(
            check,
            not doubted,
            f"that {doubted}, as a program shows otherwise" if doubted else text,
            await self.trial.work.blobs.put(program.data),
        )

    async def follow(self, check: str, leads: Sequence[Lead], *orders: str) -> AsyncIterator[Finding]:
        """The bug itself first, and then one lead of each title."""
        titles: dict[str | None, Lead] = {}
        for lead in sorted(leads, key=lambda lead: not self.is_the_bug(lead.seen)):
            titles.setdefault(lead.seen.title, lead)
        for lead in titles.values():
            self.trial.allow(LEAD_SECONDS)
            found = await self._judged(check, lead, orders)
            for finding in found:
                yield finding
            if any(isinstance(each, Refuted) for each in found):
                return

    async def _judged(self, check: str, lead: Lead, orders: Sequence[str]) -> list[Finding]:
        seen, is_leak = lead.seen, leaks.is_leak(lead.seen.report)
        assert seen.report
        for variants in (lead.variants[-1:], lead.variants[-_SUSPECTS:])[: min(2, len(lead.variants))]:
            plan = self.alone(variants, *orders)
            if again := self._recurrence(await self.run(plan, scan=is_leak), seen.report):
                seen = again
                break
        else:
            if is_leak or not self.is_the_bug(seen):
                return [Claim(check, False, f'the cause of a "{seen.title}" among the neighbours, which did not recur')]
            plan = self.alone(variants := lead.variants, *orders)
        what = _named(variants)
        assert seen.report

        async def refuted(outcome: Verdict, text: str) -> list[Finding]:
            found = Refuted(outcome, f"{text}: {seen.title}", verdict.detail_of(seen), seen.report, seen.title)
            return [await self.claim(check, text, plan, doubted=_SAFE), found]

        async def flagged(kind: str, text: str) -> list[Finding]:
            return [
                Flag(f"{kind}: {text}"),
                await self.claim(check, text, plan, doubted=_SAFE),
            ]

        if self.is_the_bug(seen) or self.is_the_bug(lead.seen):
            return await refuted(Verdict.SAME_CRASH, f"{what} still has the bug")
        before = await all_of(self.run(plan, unpatched=True, scan=is_leak) for _ in range(2))
        is_old = any(self._has(run, seen.report) for run in before)
        report = await symbolized_on(self.trial.bench.storage, seen.report, self.trial.build)
        is_near = self._is_near(report)
        # A failed allocation is known by its number, which may be another one's on the other kernel.
        if not is_old and all(run.outcome == "clean" for run in before) and is_near and plans.FAULTS not in orders:
            return await refuted(Verdict.DIFFERENT_CRASH, f"{what} runs cleanly only without the patch")
        if plans.FAULTS in orders and not is_old:
            is_old = await self._fails_unpatched(variants[-1], seen.report)
        if is_old and self._is_akin(report):
            text = f'{what} gives "{seen.title}" with and without the patch, which looks like the same bug'
            return await flagged("sibling-crash", text)
        if is_old:
            text = f'{what} gives "{seen.title}", but so it does without the patch'
        elif is_near or self._is_akin(report) or all(run.outcome == "clean" for run in before):
            text = f'{what} gives "{seen.title}", which was not seen without the patch'
            return await flagged("neighbour-crash", text)
        else:
            text = f'{what} gives "{seen.title}", far from the patch; without the patch it crashes before that'
        return [await self.claim(check, text, plan)]

    async def _fails_unpatched(self, variant: Variant, report: Report) -> bool:
        (change,) = variant.changes
        nearby = range(max(1, change.fields[0] - _TIMES), change.fields[0] + _TIMES)
        plan = self.alone([Variant("", (change._replace(fields=(nth,)),)) for nth in nearby], plans.FAULTS)
        return self._has(await self.run(plan, unpatched=True, scan=leaks.is_leak(report)), report)

    def _can_scan(self) -> bool:
        """A guest that scans by itself takes minutes if it is emulated."""
        baseline = self.trial.baseline
        return baseline.usual_leaks is not None and (
            baseline.accelerator == "kvm" or self.trial.build.base.has_debug_info
        )

    def _reports(self, seen: Observation) -> list[Observation]:
        """A guest that is lost without a report may only have been cut off by the program."""
        if seen.crashed:
            return [seen] if seen.report else []
        return [leaks.as_crash(seen, [title]) for title in sorted(leaks.unusual([seen], self.trial.baseline))]

    def _recurrence(self, run: Observation, report: Report) -> Observation | None:
        """The search's kernel has other addresses and inlines other functions, so only this run's report is judged."""
        if run.crashed and run.report and run.report.kind == report.kind:
            return run
        leak = next((each for each in run.leaks or () if same_bug(each, report)), None)
        return leaks.as_crash(run, [leak.title]) if leak else None

    def _has(self, run: Observation, report: Report) -> bool:
        return any(each and same_bug(each, report) for each in (run.report, *(run.leaks or ())))

    def is_the_bug(self, seen: Observation) -> bool:
        return verdict.is_the_bug(seen, self.trial.titles, self.trial.crash)

    def _is_akin(self, report: Report) -> bool:
        """The same kind of fault, in the file that crashed, in one that the patch changes, or under its functions."""
        if not (crash := self.trial.crash) or report.kind != crash.kind:
            return False
        files = {crash.guilty_file, *(file.path for file in self.trial.files)} - {None}
        return report.guilty_file in files or report.function in {crash.function} - {None} or self._is_near(report)

    def _is_near(self, report: Report) -> bool:
        changed = {name for file in self.trial.files for name in file.changed_functions}
        return any(frame.reliable and frame.function in changed for stack in report.stacks for frame in stack.frames)


def _errand(plan: Sequence[str], seconds: float) -> Errand:
    return Errand(plans.PROGRAM, seconds, "once", [plans.DONE], files={"plan": plans.as_file(plan)})


def _before(seen: Observation, runs: Sequence[Run]) -> Sequence[Run]:
    """A leak's report names the task that allocated, and each run's has a name of its own."""
    named = seen.report and leaks.is_leak(seen.report) and _RUN_NAME.search(seen.report.text)
    return [run for run in runs if not named or run.id <= int(named[1], 16)] or runs


def _named(variants: Sequence[Variant]) -> str:
    return str(variants[0]) if len(variants) == 1 else f"a series of {len(variants)} neighbours of the reproducer"
