"""Which of the changed lines ran, and whether they only keep the old code from running."""

from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, replace

from kfc_schemas.project import FileCoverage
from kfc_schemas.values import Claim
from kfc_schemas.wording import counted
from kfc_text.showing import listed, one_line, readable
from kfc_validator.findings import Finding, Flag
from kfc_validator.project import hunks, shortcuts
from kfc_validator.project.judging import Passing
from kfc_validator.project.probes.meters import METERS, Lines, Meter, Source, Sources
from kfc_validator.project.review import paths
from kfc_validator.project.review.usage import Usage
from kfc_validator.project.trial import Trial
from kfc_workspace.threads import in_thread

BUDGET_SECONDS = {"usual": 180, "thorough": 900}
"""No build or suite that has taken longer is run again for this."""

_MAX_PROBE_CHARS = 100_000
_MAX_LISTED = 50
_NAMED = 6
_TOO_SLOW = "{} again would take over {} s"


@dataclass(frozen=True)
class _Measured:
    by_targets: Mapping[str, Lines]
    by_all: Mapping[str, Lines]
    problem: str = ""


async def check(patch: Passing) -> AsyncIterator[Finding]:
    changes = [change for change in patch.code if change.new and paths.is_code(change.path)]
    everything = await in_thread(lambda: {c.path: Source(hunks.text_of(c.new), hunks.added(c)) for c in changes})
    sources = {path: source for path, source in everything.items() if _new_lines(source)}
    if not sources:
        return
    measured = await _measure(patch, sources)
    files = [_summary(path, source, measured) for path, source in sources.items()]
    patch.result.compiled = {path: lines.known for path, lines in measured.by_all.items()}
    patch.result.coverage = files
    for claim in _claims(files):
        yield claim
    if malformed := [path for path, lines in measured.by_all.items() if lines.malformed]:
        yield Flag(f"not-built: {listed(malformed)} does not compile, and no test imports it")
    if flag := await in_thread(_shortcut, patch, sources, measured):
        yield flag


async def _measure(patch: Passing, sources: Sources) -> _Measured:
    """The suite runs only if the targets leave something open."""
    shares = {meter: {p: s for p, s in sources.items() if p.endswith(meter.suffixes)} for meter in METERS}
    shares = {meter: share for meter, share in shares.items() if share}
    probe = "\n".join(meter.probe(share) for meter, share in shares.items())
    course = patch.judge.course
    budget = BUDGET_SECONDS[course.work.job.project.effort]
    if not shares or len(probe) > _MAX_PROBE_CHARS:
        return _Measured({}, {}, "the patch is too large")
    if course.longest("setup", "build", "target") > budget:
        return _Measured({}, {}, _TOO_SLOW.format("building and testing", budget))
    async with patch.judge.builds.trial(patch.changes, "the patched project", "which lines run?", probe) as trial:
        if trial.failure:
            return _Measured({}, {}, "the project does not build with coverage on")
        is_slow = course.longest("regression") > budget
        fixed = [name for name, standing in patch.result.targets.items() if standing == "passed"]
        found: dict[str, Lines] = {}
        if trial.can_pick(fixed) and all([(await trial.target(name)).state == "passed" for name in fixed]):
            found = await _collected(trial, shares)
            if is_slow or not any(_is_open(each, found.get(path)) for s in shares.values() for path, each in s.items()):
                return _Measured(found, {p: replace(each, is_partial=True) for p, each in found.items()})
        if is_slow:
            return _Measured({}, {}, _TOO_SLOW.format("running the suite", budget))
        suite, expected = (await trial.test(())).suite, patch.result.findings
        assert suite and expected and expected.suite
        if not suite.passed and suite.state != "passed":
            return _Measured({}, {}, "the tests fail with coverage on")
        by_all = await _collected(trial, shares)
        for lines in by_all.values():
            lines.is_partial |= suite.state == "broken" or suite.passed < expected.suite.passed
        return _Measured(found or by_all, by_all)


async def _collected(trial: Trial, shares: Mapping[Meter, Sources]) -> dict[str, Lines]:
    found: dict[str, Lines] = {}
    for meter, share in shares.items():
        text = readable(await trial.collect(meter.collect, [path.rpartition("/")[2] for path in share]))
        found |= await in_thread(meter.read, text, share, trial.room.root)
    return found


def _new_lines(source: Source) -> set[int]:
    text = source.text.split("\n")
    return {number for hunk in source.hunks for number in hunk if not shortcuts.is_idle(text[number - 1])}


def _is_open(source: Source, lines: Lines | None) -> bool:
    if lines is None:
        return True
    return bool((_new_lines(source) & lines.known) - lines.ran) or any(shortcuts.bypassed(source, lines))


def _summary(path: str, source: Source, measured: _Measured) -> FileCoverage:
    meter = next((meter for meter in METERS if path.endswith(meter.suffixes)), None)
    if meter is None:
        return FileCoverage(path=path, unmeasured="KFC has no coverage tool for its language")
    if (lines := measured.by_all.get(path)) is None or lines.malformed:
        return FileCoverage(path=path, unmeasured=measured.problem or f"{meter.name} saw nothing of it")
    new = _new_lines(source) & (lines.known | lines.ran)
    missed = tuple(sorted(new - lines.ran)[:_MAX_LISTED])
    ran, is_partial = len(new & lines.ran), lines.is_partial and bool(missed)
    return FileCoverage(path=path, tool=meter.name, lines=len(new), ran=ran, missed=missed, is_partial=is_partial)


def _claims(files: list[FileCoverage]) -> Iterator[Claim]:
    total, ran = sum(file.lines for file in files), sum(file.ran for file in files)
    tools = ", ".join(dict.fromkeys(file.tool for file in files if file.lines))
    if ran:
        yield Claim("coverage", True, f"{ran} of {counted(total, 'changed line')} ran in the tests ({tools})")
    for is_partial, why in ((False, "no test runs them"), (True, "not all tests were measured")):
        if missed := [f"{f.path}:{number}" for f in files if f.is_partial == is_partial for number in f.missed]:
            yield Claim("coverage", False, f"that these lines work, as {why}: {listed(missed, _NAMED)}")
    for why in dict.fromkeys(file.unmeasured for file in files if file.unmeasured):
        names = listed([file.path for file in files if file.unmeasured == why])
        yield Claim("coverage", False, f"whether the changed lines of {names} ran, as {why}")


def _bypassed(sources: Sources, found: Mapping[str, Lines]) -> list[str]:
    whole = {path: lines for path, lines in found.items() if not lines.is_partial}
    return [f"{path}:{number}" for path, lines in whole.items() for number in shortcuts.bypassed(sources[path], lines)]


def _shortcut(patch: Passing, sources: Sources, measured: _Measured) -> Flag | None:
    texts = Usage(patch.judge.builds.tree.path, patch.judge.course.plan).texts
    texts |= {change.path: hunks.text_of(change.new) for change in patch.changes}
    changes = [change for change in patch.code if change.path in sources]
    added = [line for change in changes for line in hunks.added_text(change)]
    values = shortcuts.copied(added, (text for path, text in texts.items() if paths.is_test(path)))
    for_targets, for_all = _bypassed(sources, measured.by_targets), _bypassed(sources, measured.by_all)
    shown = listed([one_line(value, 40) for value in values])
    if values and (for_all or (for_targets and shortcuts.are_inputs(values, added))):
        place, who = (for_all[0], "any test") if for_all else (for_targets[0], "the targets")
        return Flag(f"special-case: new lines hold the tests' values {shown}, and {place} no longer runs in {who}")
    # A table that takes the old code's place leaves no line for a tool to miss.
    if keys := shortcuts.looked_up(values, added, [hunks.text_of(change.old) for change in changes]):
        return Flag(f"special-case: new lines single out the tests' inputs {listed(keys)}")
    return None
