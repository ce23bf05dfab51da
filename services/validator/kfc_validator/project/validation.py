"""Judging one patch to a project: apply, build, test, and check what a pass rests on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec
from msgspec.structs import replace

from kfc_bus.service import Work
from kfc_runtime.home import Home
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.events import PatchSubmitted, ValidationDone
from kfc_schemas.project import Findings, ProjectBaseline, ProjectEvidence, Standing, Tally
from kfc_schemas.values import Verdict
from kfc_text.showing import clip, one_line, readable
from kfc_validator.project import environments, renames, steadiness, verdict
from kfc_validator.project.baseline import DETAIL_CHARS, MAX_LISTED, describe, storage_of
from kfc_validator.project.builds import Builds
from kfc_validator.project.contract import selects
from kfc_validator.project.review import Review, review
from kfc_validator.project.trial import TEST_SECONDS, Course, Trial
from kfc_validator.project.unbuilt import never_built
from kfc_validator.project.verdict import SUITE, Judgement
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.mending import apply_mended
from kfc_workspace.scan import Change, DiffTooLarge
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import TreeStore
from kfc_workspace.workspace import Workspace

RERUNS = 2
MAX_RUN_ALONE = 10

_MIN_TEST_SECONDS = 120
_TEST_MARGIN = 10
_GOOD = (Verdict.PLAUSIBLE, Verdict.CLEANFIX)

_Outputs = dict[str | None, bytes]


@dataclass
class _Result:
    judgement: Judgement
    output: bytes = b""
    findings: Findings | None = None
    targets: dict[str, Standing] = field(default_factory=dict)
    regressions: list[str] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)
    used_base: bool = False
    failure_change: str | None = None
    build_output: bytes = b""
    unbuilt: list[str] = field(default_factory=list)


async def validate(home: Home, request: PatchSubmitted, work: Work) -> ValidationDone:
    baseline, blobs = work.job.project_baseline, work.blobs
    plan, environment = baseline.plan, baseline.environment
    assert plan and environment and work.job.baseline
    if await in_thread(partial(environments.digest_of, environment, plan)) != environment.digest:
        raise InfrastructureError("the toolchain or the installed packages differ from the baseline's; start a new job")
    tree = await TreeStore(home.cache).open(work.job.spec.source, work.blobs)
    before = msgspec.json.decode(await blobs.get(baseline.findings), type=Findings) if baseline.findings else Findings()
    course = Course(work, plan, baseline.contract is not None, _test_seconds(baseline, before))
    builds = Builds(storage_of(home), tree, environment, course)
    evidence, reviewed = ProjectEvidence(), Review()
    try:
        async with storage_of(home).scratch() as folder:
            workspace = Workspace(tree, folder)
            actions = await apply_mended(workspace, await blobs.get(request.diff), work.job.spec.source.origin)
            changes = await workspace.changes()
            evidence = ProjectEvidence(diff=await blobs.put(await workspace.diff()), normalisations=actions)
    except (PatchDoesNotApply, DiffTooLarge) as refusal:
        result = _Result(Judgement(Verdict.INVALID, f"the patch does not apply: {one_line(str(refusal))}"))
    else:
        ids = (list(baseline.targets), before.suite.tests if before.suite else ())
        reviewed = await in_thread(partial(review, changes, plan, builds.makes, tree.path, *ids))
        judge = _Judge(builds, course, before)
        result = await judge.with_control(changes, reviewed)
    flags = [*reviewed.flags]
    if result.unbuilt:
        flags.append(f"not-built: no command compiles {verdict.listed(result.unbuilt)}, so that change is untested")
    if result.flaky and result.judgement.verdict in _GOOD:
        flags.append(f"flaky-test: {verdict.listed(result.flaky)} failed with the patch, and was not counted")
    suite = result.findings and result.findings.suite
    return ValidationDone(
        attempt=request.attempt,
        round=request.round,
        verdict=result.judgement.verdict,
        reason=result.judgement.reason,
        flags=tuple(flags),
        detail=clip(readable(result.output), DETAIL_CHARS),
        evidence=replace(
            evidence,
            targets=dict(list(result.targets.items())[:MAX_LISTED]),
            regressions=tuple(result.regressions[:MAX_LISTED]),
            flaky=tuple(result.flaky[:MAX_LISTED]),
            tests_passed=suite.passed if suite else 0,
            findings=await blobs.put(msgspec.json.encode(result.findings)) if result.findings else None,
            failure_output=await blobs.put(result.output) if result.output else None,
            commands=tuple(course.commands),
            base_reused=result.used_base,
            failure_change=result.failure_change,
        ),
    )


def _test_seconds(baseline: ProjectBaseline, before: Findings) -> float:
    """A suite that ran to its end tells how long to wait for one that hangs."""
    if before.suite is None or before.suite.state == "broken" or not before.suite.passed:
        return TEST_SECONDS
    return max(_MIN_TEST_SECONDS, _TEST_MARGIN * max(run.seconds for run in baseline.commands))


class _Judge:
    def __init__(self, builds: Builds, course: Course, before: Findings) -> None:
        self._builds = builds
        self._plan = course.plan
        self._before = before
        self._was_reproduced = course.work.job.project_baseline.reproduced
        self._unpatched: list[Findings | None] = []
        self._changing: set[str] = set()
        self._test_ids = course.work.job.project.test_ids
        self._standing_before = course.work.job.project_baseline.targets

    async def with_control(self, changes: Sequence[Change], reviewed: Review) -> _Result:
        """A patch that touches the tests must do as well against the tests as they were."""
        if not changes:
            return _Result(Judgement(Verdict.INVALID, "the patch changes nothing"))
        result = await self._judge(changes, "the patched project", "")
        if result.judgement.verdict not in _GOOD:
            return result
        if reviewed.doubts:
            result.judgement = Judgement(Verdict.INVALID, f"the pass cannot be trusted: {reviewed.doubts[0]}")
        elif reviewed.control is not None and not reviewed.control:
            reason = "the patch changes only the tests or how they run, so their passing shows nothing"
            result.judgement = Judgement(Verdict.INVALID, reason)
        elif reviewed.control:
            control = await self._judge(reviewed.control, "the patched code with the original tests", "original tests")
            if control.judgement.verdict not in (Verdict.PLAUSIBLE, result.judgement.verdict):
                kept = control.judgement.verdict in (Verdict.NOISEFIX, Verdict.CLEANFIX)
                reason = f"with the tests as they were before the patch: {control.judgement.reason}"
                control.judgement = Judgement(control.judgement.verdict if kept else Verdict.INVALID, reason)
                return control
        if result.judgement.verdict in _GOOD:
            code = changes if reviewed.control is None else reviewed.control
            result.unbuilt = await never_built(self._builds, changes, code, result.build_output)
        return result

    async def _judge(self, changes: Sequence[Change], label: str, purpose: str) -> _Result:
        async with self._builds.trial(changes, label, purpose) as trial:
            if trial.failure:
                reason = f"the patched project does not build: {describe(trial.failure)}"
                return _Result(Judgement(Verdict.INVALID, reason), trial.failure.finished.output)
            after = await self._aligned(await trial.test(self._test_ids))
            outputs, standings = dict(trial.outputs), self._standings(after)
            result = await self._weigh(changes, after, standings, outputs)
            if result.judgement.verdict in _GOOD:
                result = await self._confirmed(trial, result)
            result.used_base, result.build_output = trial.used_base, trial.build_output
            return result

    async def _weigh(
        self, changes: Sequence[Change], after: Findings, standings: dict[str, Standing], outputs: _Outputs
    ) -> _Result:
        assert after.suite
        targets = self._once_failing(standings)
        suspects = verdict.regressions(self._before.suite, after.suite, list(targets))
        regressed, flaky = await self._sift(changes, suspects)
        broken = [name for name, now in standings.items() if name not in targets and now != "passed"]
        regressed = list(dict.fromkeys([*broken, *regressed]))
        unfixed = [name for name in after.targets if standings[name] != "passed"]
        note = next((after.targets[name].note for name in unfixed if standings[name] == "unverified"), "")
        judgement = verdict.judge(targets, regressed, after.suite, note)
        manners = (verdict.how_it_changed(self._before.targets.get(name), after.targets[name]) for name in unfixed)
        if change := next(filter(None, manners), None):
            judgement = Judgement(judgement.verdict, f"{judgement.reason}; the failure changed: {change}")
        shown: list[str | None] = [name for name in unfixed if after.targets[name].state != "passed"]
        shown += [None] * bool(regressed or not shown)
        output = b"" if judgement.verdict.passed else b"\n".join(dict.fromkeys(outputs[key] for key in shown))
        return _Result(judgement, output, after, standings, regressed, flaky, failure_change=change)

    async def _confirmed(self, trial: Trial, result: _Result) -> _Result:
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
                judged = verdict.judge(self._once_failing(result.targets), (), result.findings.suite)
                result.judgement = Judgement(judged.verdict, f"{judged.reason}; passed at first, but not in run {runs}")
        if fixed and steadiness.unsteady(self._before):
            result.judgement = Judgement(result.judgement.verdict, f"{result.judgement.reason}; passed {runs} runs")
        return result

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
        async with self._builds.trial((), "the unpatched project", "did it fail before?") as trial:
            return [
                name for name in names if not trial.failure and (await trial.target(name)).tests.get(name) == "failed"
            ]

    async def _again(self, changes: Sequence[Change], label: str) -> Findings | None:
        """On a fresh tree and after the targets, as at first, or what one run leaves behind would pass for chance."""
        async with self._builds.trial(changes, label, "is it flaky?") as trial:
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
