"""Following a test from one run to another when its id is not the same in both. No I/O."""

import re
from collections.abc import Container, Iterator, Mapping

from msgspec.structs import replace

from kfc_schemas.project import Findings, Tally
from kfc_validator.project.verdict import failed_in

_CASE = re.compile(r"(?s)(?<=\S)\[.*\]")
_WORD = re.compile(r"[\w-]+")
_WORD_END = re.compile(r"[:,]?\s")

Results = Mapping[str, str]


def changed(then: Findings, now: Findings) -> set[str]:
    """The ids of `then` whose place another has taken. Between two runs of one tree, these change by themselves."""
    return {
        old
        for before, after in _tallies(then, now)
        if "broken" not in (before.state, after.state)
        for view in (lambda tally: tally.tests, subtests)
        for _, old in _successors(view(before), view(after), view(before))
    }


def aligned(then: Findings, now: Findings, changing: Container[str]) -> Findings:
    """`now`, with the ids that `then` has for its tests. A patch must not swap a test for another, so only those
    that are known to be `changing` may give way to any id."""
    targets = {
        name: _aligned(then.targets[name], tally, changing) if name in then.targets else tally
        for name, tally in now.targets.items()
    }
    suite = _aligned(then.suite, now.suite, changing) if then.suite and now.suite else now.suite
    return replace(now, targets=targets, suite=suite)


def subtests(tally: Tally) -> dict[str, str]:
    return {name: outcome for parts in tally.subtests.values() for name, outcome in parts.items()}


def _tallies(then: Findings, now: Findings) -> Iterator[tuple[Tally, Tally]]:
    yield from ((then.targets[name], tally) for name, tally in now.targets.items() if name in then.targets)
    if then.suite and now.suite:
        yield then.suite, now.suite


def _aligned(then: Tally, now: Tally, changing: Container[str]) -> Tally:
    now = _renamed(now, dict(_successors(then.tests, now.tests, changing)))
    now = _renamed(now, dict(_successors(subtests(then), subtests(now), changing)))
    now = _renamed(now, dict(_without_details(then.tests, now.tests)))
    if "passed" not in then.tests.values():
        return now
    # A failure's id may hold a value or a line number. Where passes are named, it cannot be a test that has broken.
    gone = [name for name in failed_in(then) if name not in now.tests]
    new = [name for name in failed_in(now) if name not in then.tests]
    return _renamed(now, dict(_paired(gone, new)))


def _renamed(tally: Tally, names: Mapping[str, str]) -> Tally:
    if not names:
        return tally
    parts = {
        names.get(test, test): {names.get(name, name): outcome for name, outcome in each.items()}
        for test, each in tally.subtests.items()
    }
    return replace(tally, tests={names.get(name, name): each for name, each in tally.tests.items()}, subtests=parts)


def _successors(then: Results, now: Results, may_change: Container[str]) -> list[tuple[str, str]]:
    """Pairs of a new id and the old one, by their shape, or else by their order."""
    gone = [name for name in then if name not in now and name in may_change]
    new = [name for name in now if name not in then]
    pairs = list(_paired(gone, new))
    taken = {name for pair in pairs for name in pair}
    gone, new = ([name for name in names if name not in taken] for names in (gone, new))
    is_listed_whole = "passed" in then.values() or "passed" in now.values()
    return pairs + (list(zip(new, gone, strict=True)) if len(gone) == len(new) and is_listed_whole else [])


def _paired(gone: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    waiting: dict[str, list[str]] = {}
    for name in reversed(gone):
        waiting.setdefault(_shape(name), []).append(name)
    for name in new:
        if olds := waiting.get(_shape(name)):
            yield name, olds.pop()


def _without_details(then: Results, now: Results) -> Iterator[tuple[str, str]]:
    """`lo: expected 1` is `lo` once it passes."""
    for name in (name for name, outcome in then.items() if outcome == "failed" and name not in now):
        starts = [name[: end.start()] for end in _WORD_END.finditer(name)]
        if start := next((start for start in reversed(starts) if start in now and start not in then), None):
            yield start, name


def _shape(test_id: str) -> str:
    """Without its parameters, or else without the words that could be an address, a time or a random name."""
    if _CASE.search(test_id):
        return _CASE.sub("[]", test_id)
    return _WORD.sub(lambda word: "*" if any(map(str.isdigit, word[0])) else word[0], test_id)
