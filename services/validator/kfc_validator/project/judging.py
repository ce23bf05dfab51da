"""What the tests make of a patch, once luck and flaky tests are ruled out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kfc_schemas.project import Findings, Standing, Tally
from kfc_schemas.values import Verdict
from kfc_validator.findings import Refuted
from kfc_validator.project import renames, steadiness, verdict
from kfc_validator.project.builds import Builds
from kfc_validator.project.contract import selects
from kfc_validator.project.trial import Course, Trial
from kfc_validator.project.verdict import SUITE
from kfc_workspace.scan import Change

RERUNS = 2
MAX_RUN_ALONE = 10


@dataclass
class Result:
    verdict: Verdict
    reason: str
    output: bytes = b""
    findings: Findings | None = None
    targets: dict[str, Standing] = field(default_factory=dict)
    regressions: list[str] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)
    used_base: bool = False
    failure_change: str | None = None
    build_output: bytes = b""

    @property
    def is_good(self) -> bool:
        return self.verdict in (Verdict.PLAUSIBLE, Verdict.CLEANFIX)


@dataclass(frozen=True)
class Passing:
    """A patch that fixes tests and breaks none, as a check is given it."""

    changes: Sequence[Change]
    code: Sequence[Change]
    """The changes without their edits to tests and to how they run."""
    result: Result
    judge: "Judge"


@dataclass(frozen=True)
class Overruled(Refuted):
    """By other runs of the tests, which then are the evidence."""

    result: Result = field(kw_only=True)


class Judge:
    def __init__(self, builds: Builds, course: Course, before: Findings) -> None:
        self.builds = builds
        self._plan = course.plan
        self._before = before
        self._was_reproduced = course.work.job.project_baseline.reproduced
        self._unpatched: list[Findings | None] = []
        self._changing: set[str] = set()
        self._test_ids = course.work.job.project.test_ids
        self._standing_before = course.work.job.project_baseline.targets

    async def result_of(self, changes: Sequence[Change], label: str, purpose: str = "") -> Result:
        async with self.builds.trial(changes, label, purpose) as trial:
            if trial.failure:
                reason = f"the patched project does not build: {trial.failure.cause}"
                return Result(Verdict.INVALID, reason, trial.failure.finished.output)
            result = await self._weigh(changes, await self._aligned(await trial.test(self._test_ids)), trial.outputs)
            if result.is_good:
                await self._confirm(trial, result)
            result.used_base, result.build_output = trial.used_base, trial.build_output
            return result

    async def _weigh(self, changes: Sequence[Change], after: Findings, outputs: dict[str | None, bytes]) -> Result:
        assert after.suite
        standings = self._standings(after)
        targets = self._once_failing(standings)
        suspects = verdict.regressions(self._before.suite, after.suite, list(targets))
        regressed, flaky = await self._sift(changes, suspects)
        broken = [name for name, now in standings.items() if name not in targets and now != "passed"]
        regressed = list(dict.fromkeys([*broken, *regressed]))
        unfixed = [name for name in after.targets if standings[name] != "passed"]
        note = next((after.targets[name].note for name in unfixed if standings[name] == "unverified"), "")
        judged, reason = verdict.judge(targets, regressed, after.suite, note)
        manners = (verdict.how_it_changed(self._before.targets.get(name), after.targets[name]) for name in unfixed)
        if change := next(filter(None, manners), None):
            reason += f"; the failure changed: {change}"
        shown: list[str | None] = [name for name in unfixed if after.targets[name].state != "passed"]
        shown += [None] * bool(regressed or not shown)
        output = b"" if judged.passed else b"\n".join(dict.fromkeys(outputs[key] for key in shown))
        return Result(judged, reason, output, after, standings, regressed, flaky, failure_change=change)

    async def _confirm(self, trial: Trial, result: Result) -> None:
        """The targets that passed run again, until luck cannot explain it."""
        assert result.findings and result.findings.suite
        with_suite, runs = self._before.needs_suite or not self._test_ids, 1
        while runs < self._runs_needed(fixed := self._fixed(result.targets)):
            runs += 1
            async with trial.anew() as again:
                again.purpose = "was it luck?"
                now = await again.test(fixed if self._test_ids else (), with_suite=with_suite)
            standings = self._standings(await self._aligned(now))
            if lapsed := {name: standings[name] for name in fixed if standings[name] != "passed"}:
                result.targets |= lapsed
                result.output += b"".join(dict.fromkeys(again.outputs.values()))
                result.verdict, reason = verdict.judge(self._once_failing(result.targets), (), result.findings.suite)
                result.reason = f"{reason}; passed at first, but not in run {runs}"
        if fixed and steadiness.unsteady(self._before):
            result.reason += f"; passed {runs} runs"

    def _runs_needed(self, fixed: list[str]) -> int:
        if self._before.suite is None:
            # Either the caller saw the failure, or the build failed, which it does every time.
            return steadiness.RUNS_ON_TRUST if fixed and not self._was_reproduced else 1
        return steadiness.runs_needed(self._before, fixed)

    def _once_failing(self, standings: dict[str, Standing]) -> dict[str, Standing]:
        return {name: now for name, now in standings.items() if self._standing_before.get(name) != "passed"}

    def _fixed(self, standings: dict[str, Standing]) -> list[str]:
        return [name for name, now in self._once_failing(standings).items() if now == "passed"]

    def _standings(self, after: Findings) -> dict[str, Standing]:
        if self._test_ids:
            return {name: verdict.standing_after(self._plan, name, self._before, after) for name in after.targets}
        assert after.suite
        standings = verdict.standings_in_suite(self._plan, self._before.suite or Tally(state="failed"), after.suite)
        rare = set(steadiness.too_rare(self._before))
        return {name: standing for name, standing in standings.items() if name not in rare}

    async def _aligned(self, now: Findings) -> Findings:
        """Only unpatched runs can show that an id changes by itself."""
        for index in range(RERUNS):
            if renames.changed(self._before, renames.aligned(self._before, now, self._changing)):
                await self._unpatched_run(index)
        return renames.aligned(self._before, now, self._changing)

    async def _unpatched_run(self, index: int) -> Findings | None:
        if index == len(self._unpatched):
            self._unpatched.append(again := await self._again((), "the unpatched project"))
            self._changing |= renames.changed(self._before, again) if again else set()
        found = self._unpatched[index]
        return found and renames.aligned(self._before, found, self._changing)

    async def _sift(self, changes: Sequence[Change], suspects: list[str]) -> tuple[list[str], list[str]]:
        """Tells the regressions from the flaky tests. One that failed unseen on the baseline is neither."""
        then = self._before.suite
        if then is None or not suspects or SUITE in suspects:
            return suspects, []
        old = await self._failing_alone([name for name in suspects if name not in then.tests])
        left = [name for name in suspects if name not in old]
        flaky: list[str] = []
        for index in range(RERUNS):
            if left and (again := await self._unpatched_run(index)) and again.suite:
                lapsed = _lapsed(then, again.suite)
                flaky += [name for name in left if name in lapsed]
                left = [name for name in left if name not in lapsed]
        recovered = left
        for _ in range(RERUNS + 1):
            again = await self._again(changes, "the patched project") if recovered else None
            suite = again and (await self._aligned(again)).suite
            recovered = _passing(recovered, then, suite) if suite else []
        gone = set(recovered)
        return [name for name in left if name not in gone], flaky + recovered

    async def _failing_alone(self, names: list[str]) -> list[str]:
        """For tests that the baseline never reached, as when it crashed."""
        if not 0 < len(names) <= MAX_RUN_ALONE or not any(map(selects, self._plan.target_test)):
            return []
        async with self.builds.trial((), "the unpatched project", "did it fail before?") as trial:
            return [
                name for name in names if not trial.failure and (await trial.target(name)).tests.get(name) == "failed"
            ]

    async def _again(self, changes: Sequence[Change], label: str) -> Findings | None:
        """On a fresh tree and after the targets, as at first, or what one run leaves behind would pass for chance."""
        async with self.builds.trial(changes, label, "is it flaky?") as trial:
            return None if trial.failure else await trial.test(self._test_ids)


def _lapsed(then: Tally, again: Tally) -> set[str]:
    """A run that went wrong as a whole says nothing of one test."""
    failed = {name for name, outcome in (again.tests | renames.subtests(again)).items() if outcome == "failed"}
    return failed | (then.tests.keys() - again.tests.keys() if again.state == "failed" and again.passed else set())


def _passing(names: list[str], then: Tally, again: Tally) -> list[str]:
    """One that is named only when it fails has passed if the run shows no regression at all."""
    if again.state in ("passed", "failed") and not verdict.regressions(then, again, ()):
        return names
    return [name for name in names if again.tests.get(name) == "passed"]
