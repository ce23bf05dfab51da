"""Judging a person's patch that brings tests. The old tests judge its code, and its new ones must fail without it."""

from collections.abc import Sequence
from dataclasses import replace

from kfc_schemas.project import NewTest, Standing, Tally, Without
from kfc_schemas.values import Claim, Verdict
from kfc_text.showing import listed, one_line
from kfc_validator.findings import Finding, Flag
from kfc_validator.project import steadiness, verdict
from kfc_validator.project.judging import Judge, Result
from kfc_validator.project.reports.ids import Wanted, select
from kfc_validator.project.review.parts import Parts
from kfc_validator.project.trial import Trial
from kfc_validator.project.verdict import SUITE

_WITHOUT = "the patch's tests without its other changes"
_AS_BEFORE = "with the tests as they were before the patch"


async def judged(judge: Judge, parts: Parts) -> tuple[Result, list[Finding]]:
    then, named = judge.before.suite, judge.course.work.job.project.test_ids
    assert then
    async with judge.builds.trial(parts.whole, "the patched project") as patched:
        if patched.failure:
            return Result.unbuilt(patched.failure), []
        findings = await judge.aligned(await patched.test(()))
        now = findings.suite
        assert now
        old = await _with_old_tests(judge, parts)
        if old.findings is None or old.findings.suite is None:
            return replace(old, reason=f"{_AS_BEFORE}: {old.reason}"), []
        # A test that the code alone brings forth, as a doctest does, cannot be tried without it.
        had = then.tests.keys() | (old.findings.suite.tests.keys() if parts.is_cut_clean else ())
        new, sharpened = await _without_code(judge, parts, [name for name in now.tests if name not in had], now)
        proofs = {test.name: test.after for test in new if _must_pass(test)}
        output = b"" if old.regressions else await _confirm(patched, proofs)
        new = [NewTest(name=test.name, before=test.before, after=proofs.get(test.name, test.after)) for test in new]
        suspects = verdict.regressions(old.findings.suite, now, list(proofs))
        if now.state == "failed" and any(test.after == "failed" for test in new):
            suspects = [name for name in suspects if name != SUITE]
        suspects = list(dict.fromkeys([*suspects, *(test.name for test in new if test.after == "failed")]))
        dropped = [name for name in suspects if name in had and now.tests.get(name) in (None, "skipped")]
        regressed, flaky = await judge.sift(parts.whole, [n for n in suspects if n not in dropped and n not in proofs])
        if regressed or set(proofs.values()) - {"passed"}:
            output += patched.outputs[None] + await patched.stack(None, now, judge.builds.tree.path)
    # Beside new tests that show a fix, a failure that the patch leaves alone is not its business.
    targets = {n: s for n, s in judge.once_failing(old.targets).items() if n in named or s == "passed" or not proofs}
    targets = proofs | {n: s for n, s in targets.items() if n in named or not named}
    broken = [name for name in old.regressions if name not in proofs]
    regressed = list(dict.fromkeys([*broken, *regressed]))
    outcome, reason = verdict.judge(targets, regressed, now)
    if any(now.tests.get(name) != "failed" for name in broken):
        reason = f"{_AS_BEFORE}: {reason}"
    if now.hung:
        reason += f"; timed out: {SUITE}"
    if outcome is Verdict.NONEFIX and (bent := [n for n in targets if n not in proofs and _passes(n, now)]):
        outcome, reason = Verdict.INVALID, f"{listed(bent)} passes only with the patch's changes to the tests"
    if problem := _unmet(named, judge, targets, now):
        outcome, reason = Verdict.INVALID, problem
    result = Result(
        outcome,
        reason,
        b"" if outcome.passed else output + old.output,
        findings,
        targets,
        regressed,
        [*old.flaky, *flaky],
        patched.used_base,
        build_output=patched.build_output,
        new_tests=new,
        changed_tests=[*parts.altered, *sharpened, *dropped],
    )
    found: list[Finding] = [*_claims(new, parts.altered, sharpened)]
    if dropped:
        found.append(Flag(f"test-edit: {listed(dropped)} passed before, and is now skipped or gone"))
    # Where a runner names only whole programs, or does not find the new test, the file has to stand for it.
    idle = [test.name for test in new] or parts.added_to
    if idle and parts.code and outcome.passed and not (targets or sharpened):
        found.append(Flag(f"idle-test: no new test fails without the change: {listed(idle)}"))
    return result, found


def _passes(name: str, suite: Tally) -> bool:
    return {suite.tests[each] for each in select(name, suite.tests)} == {"passed"}


def _must_pass(test: NewTest) -> bool:
    """One that cannot even be loaded without the code may well be skipped with it, as on another platform."""
    return test.before == "failed" or (test.before == "unbuilt" and test.after != "skipped")


async def _with_old_tests(judge: Judge, parts: Parts) -> Result:
    label = "the patched code with the original tests"
    result = await judge.result_of(parts.code, label, "original tests")
    if result.findings is None and not parts.is_cut_clean:
        # One build file may name both a new test and new code.
        return await judge.result_of(parts.code_and_new_tests, label, "original tests")
    return result


async def _without_code(judge: Judge, parts: Parts, names: list[str], now: Tally) -> tuple[list[NewTest], list[str]]:
    """What the new tests do, and the old ones that the patch has changed so that they need its code."""
    then = judge.before.suite
    assert then
    after: dict[str, Standing] = {name: now.tests[name] for name in names}
    if not parts.code:
        return [NewTest(name=name, before=now.tests[name], after=now.tests[name]) for name in names], []
    async with judge.builds.trial(parts.tests, _WITHOUT, "do the new tests fail?") as trial:
        before: dict[str, Without] = dict.fromkeys(names or [SUITE], "unbuilt")
        if not trial.failure:
            before = await _outcomes(trial, after, judge)
            suite = trial.suite
            assert suite
            failing = verdict.regressions(then, suite, ())
            lapsed = [n for n in failing if suite.tests.get(n) == "failed" and n in now.tests] if names else failing
            excused = {*names, *verdict.regressions(then, now, ())}
            before |= {name: "failed" for name in lapsed if name not in excused}
            # A test that fails only now and then would need many runs to show anything.
            shown = [n for n in before if before[n] == "failed" and after.get(n, "passed") == "passed"]
            before |= dict.fromkeys([] if suite.hung else await _lucky(trial, shown), "passed")
    sharpened = [name for name in before if name not in after and before[name] != "passed"]
    if parts.added_to and not parts.altered:
        # Where a runner names only whole programs, a new test is some more lines in an old one.
        after |= {n: "passed" for n in sharpened if (now.state if n == SUITE else now.tests.get(n)) == "passed"}
    new = [NewTest(name=name, before=before[name], after=standing) for name, standing in after.items()]
    return new, [name for name in sharpened if name not in after]


async def _lucky(trial: Trial, names: list[str]) -> list[str]:
    left = names
    for _ in range(steadiness.STEADY_RUNS - 1):
        if left:
            async with trial.anew() as again:
                left = [name for name, standing in (await again.sample(left, "failed")).items() if standing != "passed"]
    return [name for name in names if name not in left]


async def _outcomes(trial: Trial, after: dict[str, Standing], judge: Judge) -> dict[str, Without]:
    suite = (await judge.aligned(await trial.test(()))).suite
    assert suite
    unloaded = Wanted(verdict.failed_in(suite))
    found: dict[str, Without] = {}
    for name in after:
        found[name] = suite.tests.get(name) or ("unbuilt" if name in unloaded else "missing")
    # A crash or a hang takes the results of other tests with it.
    lost = [name for name in after if found[name] == "missing" and after[name] != "skipped"]
    if lost and (suite.state == "broken" or suite.crashed):
        is_tried = len(lost) > 1 and not suite.hung and trial.can_pick(lost)
        for name in lost:
            found[name] = "passed" if is_tried and (await trial.target(name)).state == "passed" else "failed"
    return found


async def _confirm(patched: Trial, proofs: dict[str, Standing]) -> bytes:
    """Takes back each pass that does not last, and gives the output of that run."""
    for _ in range(steadiness.RUNS_AFTER_STEADY - 1):
        if passing := [name for name, standing in proofs.items() if standing == "passed"]:
            async with patched.anew() as again:
                again.purpose = "was it luck?"
                proofs |= await again.sample(passing, "passed")
            if any(proofs[name] != "passed" for name in passing):
                return b"".join(dict.fromkeys(again.outputs.values()))
    return b""


def _unmet(named: Sequence[str], judge: Judge, targets: dict[str, Standing], now: Tally) -> str | None:
    standing = judge.course.work.job.project_baseline.targets
    if now.state != "broken" and (
        unknown := [n for n in named if standing[n] == "missing" and not select(n, now.tests)]
    ):
        return f"there is no test {one_line(unknown[0])}, with or without the patch"
    if named and not any(name in targets or select(name, targets) for name in named):
        return f"no fix can be shown, as {listed(named)} already passes without the patch, or was changed by it"
    return None


def _claims(new: list[NewTest], altered: list[str], sharpened: list[str]) -> list[Claim]:
    def that(before: str) -> list[str]:
        return [test.name for test in new if (test.before, test.after) == (before, "passed")]

    unrun = [test.name for test in new if {test.before, test.after} & {"missing", "skipped"}]
    groups = (
        (True, "new tests fail without the change, and pass with it", that("failed")),
        (True, "new tests do not build or load without the change, and pass with it", that("unbuilt")),
        (False, "a fix by new tests that pass with or without the change", that("passed")),
        (False, "a fix by new tests that did not run both with and without the change", unrun),
        (False, "a fix by changes to existing tests, which never count", [*altered, *sharpened]),
    )
    return [Claim("tests", shown, f"{words}: {listed(names)}") for shown, words, names in groups if names]
