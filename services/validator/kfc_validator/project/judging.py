"""What the tests make of a patch, once luck and flaky tests are ruled out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kfc_schemas.project import FileCoverage, Findings, NewTest, Standing, Tally
from kfc_schemas.values import Verdict
from kfc_text.showing import listed
from kfc_validator.findings import Refuted
from kfc_validator.project import renames, steadiness, verdict
from kfc_validator.project.builds import Builds
from kfc_validator.project.contract import selects
from kfc_validator.project.trial import BuildFailure, Trial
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
    new_tests: list[NewTest] = field(default_factory=list)
    changed_tests: list[str] = field(default_factory=list)
    coverage: list[FileCoverage] = field(default_factory=list)
    compiled: dict[str, set[int]] = field(default_factory=dict)
    """The lines that a coverage tool knows of."""

    @staticmethod
    def unbuilt(failure: BuildFailure) -> "Result":
        return Result(Verdict.INVALID, f"the patched project does not build: {failure.cause}", failure.finished.output)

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
    has_own_tests: bool = False
    """They have been told from the old ones, and each kind has been judged. See `proposals`."""


@dataclass(frozen=True)
class Overruled(Refuted):
    """By other runs of the tests, which then are the evidence."""

    result: Result = field(kw_only=True)


class Judge:
    def __init__(self, builds: Builds, before: Findings) -> None:
        self.builds = builds
        self.course = course = builds.course
        self._plan = course.plan
        self.before = before
        self._hung = [name for name, tally in before.targets.items() if tally.hung]
        self._was_reproduced = course.work.job.project_baseline.reproduced
        self._unpatched: list[Findings | None] = []
        self._changing: set[str] = set()
        self._standing_before = standing = course.work.job.project_baseline.targets
        # A patch may bring the tests that its user has named.
        self._test_ids = [name for name in course.work.job.project.test_ids if standing.get(name) != "missing"]

    async def result_of(self, changes: Sequence[Change], label: str, purpose: str = "") -> Result:
        async with self.builds.trial(changes, label, purpose) as trial:
            if trial.failure:
                return Result.unbuilt(trial.failure)
            result = await self._weigh(changes, await self.aligned(await trial.test(self._test_ids)), trial)
            if result.is_good:
                await self._confirm(trial, result)
            result.used_base, result.build_output = trial.used_base, trial.build_output
            return result

    async def _weigh(self, changes: Sequence[Change], after: Findings, trial: Trial) -> Result:
        assert after.suite
        standings = self._standings(after)
        targets = self.once_failing(standings)
        # No suite has run where a target hangs as it did before.
        hung = [name for name, tally in after.targets.items() if tally.hung]
        still_hangs = any(name in self._hung for name in hung)
        suspects = [] if still_hangs else verdict.regressions(self.before.suite, after.suite, list(targets))
        regressed, flaky = await self.sift(changes, suspects)
        broken = [name for name, now in standings.items() if name not in targets and now != "passed"]
        regressed = list(dict.fromkeys([*broken, *regressed]))
        unfixed = [name for name in after.targets if standings[name] != "passed"]
        note = next((after.targets[name].note for name in unfixed if standings[name] == "unverified"), "")
        judged, reason = verdict.judge(targets, regressed, after.suite, note)
        manners = (verdict.how_it_changed(self.before.targets.get(name), after.targets[name]) for name in unfixed)
        if hung or after.suite.hung:
            reason += f"; timed out: {listed(hung or [SUITE])}"
        if change := next(filter(None, manners), None):
            reason += f"; the failure changed: {change}"
        shown: list[str | None] = [name for name in unfixed if after.targets[name].state != "passed"]
        shown += [None] * bool(regressed or not shown)
        output = b"" if judged.passed else b"\n".join(dict.fromkeys(trial.outputs[key] for key in shown))
        tallies = {key: after.targets[key] if key else after.suite for key in shown}
        if output and (dead := [key for key, tally in tallies.items() if tally.hung or tally.crashed]):
            output += await trial.stack(dead[0], tallies[dead[0]], self.builds.tree.path)
        return Result(judged, reason, output, after, standings, regressed, flaky, failure_change=change)

    async def _confirm(self, trial: Trial, result: Result) -> None:
        """The targets that passed run again, until luck cannot explain it."""
        assert result.findings and result.findings.suite
        with_suite, runs = self.before.needs_suite or not self._test_ids, 1
        while runs < self._runs_needed(fixed := self._fixed(result.targets)):
            runs += 1
            async with trial.anew() as again:
                again.purpose = "was it luck?"
                now = await again.test(fixed if self._test_ids else (), with_suite=with_suite)
            standings = self._standings(await self.aligned(now))
            if lapsed := {name: standings[name] for name in fixed if standings[name] != "passed"}:
                result.targets |= lapsed
                result.output += b"".join(dict.fromkeys(again.outputs.values()))
                result.verdict, reason = verdict.judge(self.once_failing(result.targets), (), result.findings.suite)
                result.reason = f"{reason}; passed at first, but not in run {runs}"
        if fixed and steadiness.unsteady(self.before):
            result.reason += f"; passed {runs} runs"

    def _runs_needed(self, fixed: list[str]) -> int:
        if self.before.suite is None:
            # Either the caller saw the failure, or the build failed, which it does every time.
            return steadiness.RUNS_ON_TRUST if fixed and not self._was_reproduced else 1
        return steadiness.runs_needed(self.before, fixed)

    def once_failing(self, standings: dict[str, Standing]) -> dict[str, Standing]:
        return {name: now for name, now in standings.items() if self._standing_before.get(name) != "passed"}

    def _fixed(self, standings: dict[str, Standing]) -> list[str]:
        return [name for name, now in self.once_failing(standings).items() if now == "passed"]

    def _standings(self, after: Findings) -> dict[str, Standing]:
        if self._test_ids:
            return {name: verdict.standing_after(self._plan, name, self.before, after) for name in after.targets}
        assert after.suite
        standings = verdict.standings_in_suite(self._plan, self.before.suite or Tally(state="failed"), after.suite)
        rare = set(steadiness.too_rare(self.before))
        return {name: standing for name, standing in standings.items() if name not in rare}

    async def aligned(self, now: Findings) -> Findings:
        """Only unpatched runs can show that an id changes by itself."""
        for index in range(RERUNS):
            if renames.changed(self.before, renames.aligned(self.before, now, self._changing)):
                await self._unpatched_run(index)
        return renames.aligned(self.before, now, self._changing)

    async def _unpatched_run(self, index: int) -> Findings | None:
        if index == len(self._unpatched):
            self._unpatched.append(again := await self._again((), "the unpatched project"))
            self._changing |= renames.changed(self.before, again) if again else set()
        found = self._unpatched[index]
        return found and renames.aligned(self.before, found, self._changing)

    async def sift(self, changes: Sequence[Change], suspects: list[str]) -> tuple[list[str], list[str]]:
        """Tells the regressions from the flaky tests. One that failed unseen on the baseline is neither."""
        then = self.before.suite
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
            suite = again and (await self.aligned(again)).suite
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
        if not changes and self.before.suite and self.before.suite.hung:
            return None
        async with self.builds.trial(changes, label, "is it flaky?") as trial:
            if self._hung and not changes and not trial.failure:
                return Findings(suite=await trial.suite_without(self._hung))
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
