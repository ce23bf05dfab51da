"""The output of Python's unittest, and of runners that are built on it."""

import re

from kfc_validator.project.reports.ids import dotted
from kfc_validator.project.reports.report import Counts, Report, outcome_of, subtests_of

_TEST = r"\w[\w.]* \([\w.]+\)"
# Before Python 3.11, a test with a failed subtest prints no outcome, and the next starts on its line.
# So does Django's first, on that of its last migration.
_START = re.compile(rf"(?m)(?:^|(?<=\.\.\.) ?)({_TEST})(?:\n.*?)?? \.\.\.(?= |$)")
_END = re.compile(r"(?m)(ok|FAIL|ERROR|skipped(?= ['\"])|expected failure|unexpected success)(?: ['\"].*)?$")
_AFTER_THE_TESTS = re.compile(r"={70}\n(?:FAIL|ERROR|UNEXPECTED SUCCESS): |-{70}\nRan ")
_FAILURE = re.compile(rf"(?m)^(?:FAIL|ERROR|UNEXPECTED SUCCESS)(?: \[[\d.]+s\])?: ({_TEST})(?: (.+))?$")
_SUMMARY = re.compile(r"(?m)^Ran (\d+) tests? in [\d.]+s\n+(?:OK|FAILED|NO TESTS RAN)(.*)$")
_NOT_LOADED = re.compile(r"([\w.]+) \(unittest\.loader\..*")
_FIXTURE = re.compile(r"(?:setUp|tearDown)(?:Class|Module) \((.*)\)")


def unittest(text: str) -> Report:
    """Whatever a test prints comes between its name and its outcome. One that never ends has crashed."""
    _, *pieces = _START.split(text)
    summaries = _SUMMARY.findall(text)
    if not (summaries or any(map(_END.search, pieces))):
        return Report()
    results = []
    for name, said in zip(pieces[::2], pieces[1::2], strict=True):
        words = _END.findall(_AFTER_THE_TESTS.split(said, maxsplit=1)[0])
        results.append((_id(name), outcome_of(words[-1] if words else "FAIL")))
    failures = [(_id(name), label) for name, label in _FAILURE.findall(text)]
    failed, started = dict(failures), dict(results)
    results = [(name, "failed" if name in failed else outcome) for name, outcome in results]
    results += [(name, "failed") for name in failed if name not in started]
    subtests = subtests_of((name, label, "failed") for name, label in failures if label)
    return Report(results, _counts(summaries, repeats=len(failures) - len(failed)), subtests)


def _id(name: str) -> str:
    """A module that cannot be imported, or a class that cannot be set up, stands for the tests in it."""
    whole = _NOT_LOADED.fullmatch(name) or _FIXTURE.fullmatch(name)
    return whole[1] if whole else dotted(name)


def _counts(summaries: list[tuple[str, str]], repeats: int) -> Counts | None:
    """The summary counts a test once for each subtest that fails."""
    numbers = []
    for ran, remarks in summaries:
        others = [(word, int(number)) for word, number in re.findall(r"(\w[\w ]*)=(\d+)", remarks)]
        numbers += [*others, ("passed", int(ran) - sum(number for _, number in others))]
    total = Counts.summed(numbers)
    return total and Counts(max(total.passed + repeats, 0), max(total.failed - repeats, 0), total.skipped)
