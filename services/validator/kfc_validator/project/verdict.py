"""From what the tests showed before and after a patch, to a verdict. No I/O."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from kfc_schemas.project import Findings, Plan, Standing, Tally
from kfc_schemas.values import Verdict
from kfc_text.showing import listed
from kfc_validator.project.contract import selects
from kfc_validator.project.reports.ids import Wanted, dotted, select

SUITE = "the test suite"
"""Stands for all of it, as a target or a regression, where no single test can be named."""

_UNKNOWN = Tally(state="empty")
_PART_END = re.compile(r"::|[./]")
_FILE_NAME = re.compile(r"[^:\s]+\.[cm]?[jt]sx?")


def failed_in(tally: Tally) -> list[str]:
    return [name for name, outcome in tally.tests.items() if outcome == "failed"]


def own_tests(plan: Plan, test_id: str, tally: Tally) -> dict[str, str]:
    """The results that a target stands for. A contract's own filter decides by itself which those are."""
    if test_id == SUITE:
        return dict(tally.tests)
    chosen = select(test_id, tally.tests)
    if not chosen and any(selects(step) and not step.selector for step in plan.target_test):
        return dict(tally.tests)
    return chosen


def own_names(plan: Plan, test_id: str, findings: Findings) -> set[str]:
    """The ids of a target's results, alone and in the suite."""
    return {*own_tests(plan, test_id, findings.targets[test_id]), *_in_suite(plan, test_id, findings)}


def standing_before(plan: Plan, test_id: str, findings: Findings) -> Standing:
    """A test that passes alone and fails among the others does fail."""
    tally = findings.targets[test_id]
    alone = _standing(plan, test_id, tally)
    if alone == "passed" and tally.state == "failed" and not own_tests(plan, test_id, tally):
        return "missing"
    return "failed" if alone == "passed" and "failed" in _in_suite(plan, test_id, findings).values() else alone


def is_unsteady(plan: Plan, test_id: str, findings: Findings) -> bool:
    alone = own_tests(plan, test_id, findings.targets[test_id])
    return any(
        {alone.get(name), outcome} == {"passed", "failed"}
        for name, outcome in _in_suite(plan, test_id, findings).items()
    )


def standing_after(plan: Plan, test_id: str, before: Findings, after: Findings) -> Standing:
    then, now = before.targets.get(test_id, _UNKNOWN), after.targets[test_id]
    standing = _standing(plan, test_id, now)
    if standing != "passed":
        return standing
    if lost := _lost(own_tests(plan, test_id, then), own_tests(plan, test_id, now), now):
        return lost
    if not _names_passes(now) and now.skipped > then.skipped:
        return "skipped"
    if not _names_passes(now) and now.state == "failed" and not _is_accounted_for(then, now):
        return "failed"
    among_others = _in_suite(plan, test_id, after)
    if "failed" in among_others.values():
        return "failed"
    if after.suite and after.suite.state in ("passed", "failed"):
        return _lost(_in_suite(plan, test_id, before), among_others, after.suite) or "passed"
    return "passed"


def how_it_changed(then: Tally | None, now: Tally) -> str | None:
    """For a target that still fails."""
    if then is None or now.state not in ("failed", "broken"):
        return None
    before, after = manner(then), manner(now)
    return None if before == after else f"{before} before, {after} now"


def failures_of(suite: Tally) -> list[str]:
    """The targets of a job that names none."""
    named = failed_in(suite)
    return named if named and suite.state != "broken" else [SUITE] if suite.state in ("failed", "broken") else []


def standings_in_suite(plan: Plan, before: Tally, after: Tally) -> dict[str, Standing]:
    """For a job that names no target. A result's id is exact, so nothing that only resembles it will do."""
    targets = failures_of(before)
    if targets == [SUITE]:
        return {SUITE: standing_after(plan, SUITE, Findings(targets={SUITE: before}), Findings(targets={SUITE: after}))}
    if after.state in ("broken", "unverified"):
        return dict.fromkeys(targets, "failed" if after.state == "broken" else "unverified")
    if not _names_passes(after) and (not _is_accounted_for(before, after) or after.skipped > before.skipped):
        return dict.fromkeys(targets, "failed")
    lost = dict(_losses(dict.fromkeys(targets, "failed"), before.tests, after.tests, after))
    return {name: lost.get(name, "passed") for name in targets}


def regressions(before: Tally | None, after: Tally, targets: Collection[str]) -> list[str]:
    """Without a baseline, every failure counts, since nothing shows that it was there before."""
    then = before or _UNKNOWN
    if after.state == "unverified":
        return []
    if after.state == "broken" and then.state != "broken":
        return [SUITE]
    found = [name for name, outcome in then.tests.items() if outcome == "passed" != after.tests.get(name)]
    found = found if after.state != "broken" else [name for name in found if name in after.tests]
    # A file that could not be loaded had no results for its tests, and all of them failed.
    excused = Wanted([*(name for name in failed_in(then) if name not in after.tests), *targets])
    found += [
        name
        for name in failed_in(after)
        if then.tests.get(name) == "skipped" or (name not in then.tests and name not in excused)
    ]
    found += _broken_subtests(then, after, Wanted(targets))
    if found or before is None:
        return found
    fewer = after.state == "passed" and not _names_passes(after) and after.passed < then.passed
    worse = then.state == "passed" and after.state != "passed"
    skips = not _names_passes(after) and after.skipped > then.skipped
    return [SUITE] if fewer or worse or skips else []


def blind_spot(after: Tally) -> str | None:
    """Why the suite cannot show that nothing broke."""
    if after.state == "passed" or (after.state == "failed" and "failed" in after.tests.values()):
        return None
    if after.state == "failed":
        return f"the suite still fails and names no test ({after.note}), so a regression would not show"
    return f"the suite cannot show whether anything broke: {after.note}"


def judge(
    targets: Mapping[str, Standing], regressed: Sequence[str], suite: Tally, note: str = ""
) -> tuple[Verdict, str]:
    """`targets` are those that failed before the patch. With none, only regressions are judged."""
    unverified = [name for name, standing in targets.items() if standing == "unverified"]
    if unverified:
        return Verdict.INVALID, f"nothing shows that {listed(unverified)} ran: {note or suite.note}"
    fixed = [name for name, standing in targets.items() if standing == "passed"]
    words = {"failed": "still failing", "skipped": "skipped", "missing": "no longer run"}
    groups = {word: [name for name in targets if targets[name] == standing] for standing, word in words.items()}
    parts = [f"{len(fixed)} of {len(targets)} failing {'test' if len(targets) == 1 else 'tests'} fixed"]
    parts = parts if targets else ["there is no failing test to fix, so only regressions were judged"]
    parts += [f"{word}: {listed(names)}" for word, names in groups.items() if names]
    if regressed:
        detail = f" ({suite.note or 'fewer tests pass'})" if SUITE in regressed else ""
        reason = "; ".join([*parts, f"regressed: {listed(regressed)}{detail}"])
        return Verdict.NOISEFIX if fixed else Verdict.NEGFIX, reason
    if targets and not fixed:
        return Verdict.NONEFIX, "; ".join(parts)
    if blind := blind_spot(suite):
        return Verdict.INVALID, f"{parts[0]}, but {blind}"
    verdict = Verdict.PLAUSIBLE if len(fixed) == len(targets) else Verdict.CLEANFIX
    return verdict, "; ".join([*parts, "no regression"])


def _standing(plan: Plan, test_id: str, tally: Tally) -> Standing:
    own = own_tests(plan, test_id, tally)
    if tally.state == "broken" or "failed" in own.values():
        return "failed"
    if tally.state == "unverified":
        return "unverified"
    failed = failed_in(tally)
    if tally.state == "failed" and not failed:
        return "failed"
    if own:
        return "passed" if "passed" in own.values() else "skipped"
    if failed:
        could_hold_it = dotted(test_id) in Wanted(failed) or any(map(_FILE_NAME.fullmatch, failed))
        is_selected = any(map(selects, plan.target_test))
        if could_hold_it or is_selected or not (tally.passed or _names_passes(tally)):
            return "failed"
    elif tally.state == "empty":
        return "skipped" if tally.skipped and not tally.tests else "missing"
    # Some runners name only their failures, and count the rest.
    return "missing" if _names_passes(tally) else "passed"


def _in_suite(plan: Plan, test_id: str, findings: Findings) -> dict[str, str]:
    suite = findings.suite or _UNKNOWN
    names = own_tests(plan, test_id, findings.targets.get(test_id, _UNKNOWN))
    if all(name in suite.tests for name in names):
        return {name: suite.tests[name] for name in names}
    # Its ids may differ from run to run.
    return {name: suite.tests[name] for name in (*names, *select(test_id, suite.tests)) if name in suite.tests}


def _broken_subtests(then: Tally, now: Tally, targets: Wanted) -> Iterator[str]:
    """A test that fails anyway must not hide that more of it does. Some runners name only the parts that fail."""
    for test_id, parts in now.subtests.items():
        before = then.subtests.get(test_id, {})
        unnamed_passed = before and "passed" not in before.values() and test_id not in targets
        for name, outcome in parts.items():
            if outcome == "failed" and before.get(name, "passed" if unnamed_passed else None) == "passed":
                yield name


def _is_accounted_for(then: Tally, now: Tally) -> bool:
    """Where passes are only counted: whether a failure that is no longer named has become one of them."""
    before, after = (tally.passed + len(failed_in(tally)) for tally in (then, now))
    return now.passed > 0 and (after >= before or (now.state == "passed" and now.passed > then.passed))


def manner(tally: Tally) -> str:
    return "a signal" if tally.crashed else "a hang" if tally.hung else "a plain failure"


def _lost(then: Mapping[str, str], now: Mapping[str, str], tally: Tally) -> Standing | None:
    return next((standing for _, standing in _losses(then, then, now, tally)), None)


def _losses(
    wanted: Mapping[str, str], then: Mapping[str, str], now: Mapping[str, str], tally: Tally
) -> Iterator[tuple[str, Standing]]:
    """Every test that ran before must pass. A file that could not be loaded stands for the tests in it."""
    within: dict[str, set[str]] = {}
    for new in (name for name in now if name not in then):
        for end in _PART_END.finditer(new):
            within.setdefault(new[: end.start()], set()).add(now[new])
    names_passes = _names_passes(tally)
    for name in (name for name, outcome in wanted.items() if outcome != "skipped"):
        heirs = {now[name]} if name in now else within.get(name, set())
        if "failed" in heirs:
            yield name, "failed"
        elif "passed" not in heirs and (heirs or names_passes):
            yield name, "skipped" if heirs else "missing"


def _names_passes(tally: Tally) -> bool:
    return "passed" in tally.tests.values()
