"""The output of pytest, Minitest and Node's `spec` reporter."""

import re

from kfc_validator.project.reports.ids import Outcome, Result
from kfc_validator.project.reports.report import Counts, Report, outcome_of, subtests_of
from kfc_validator.project.reports.tap import node_counts

_WORDS = "PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS"
_NODE_ID = r"[^\s:]+\.py(?:::[^\s\[]+(?:\[.*?\])?)?"
_PYTEST_VERBOSE = re.compile(rf"(?m)^({_NODE_ID})(?: <- \S+)? ({_WORDS})\b")
_PYTEST_LISTED = re.compile(rf"(?m)^(?:\[gw\d+\] (?:\[ *\d+%\] )?)?({_WORDS}) ({_NODE_ID})(?: - .*| *)$")
_PYTEST_SUMMARY = re.compile(r"(?m)^(?:=+ )?((?:\d+ [a-z ]+(?:, )?)+|no tests ran) in [\d.]+ ?s")
_PYTEST_NUMBER = re.compile(r"(\d+) (x?passed|x?failed|errors?|skipped)\b")
# The first form is pytest's own, and the second that of the pytest-subtests plug-in.
_PYTEST_SUBTEST = re.compile(rf"(?m)^(?:SUBFAILED(.*?)|([\[(].*? |)SUBFAIL) ({_NODE_ID})(?: - .*| *)$")
_MINITEST = re.compile(r"(?m)^(\S.*#.+?) = [\d.]+ s = ([.FES])$")
_MINITEST_SUMMARY = re.compile(r"(?m)^(\d+) runs, \d+ assertions, (\d+) failures, (\d+) errors, (\d+) skips")
_SPEC = re.compile(r"(?m)^( *)([▶✔✖﹣⚠]) (.+?)(?: \([\d.]+ms\)( # .*)?)?$")


def pytest(text: str) -> Report:
    summaries = _PYTEST_SUMMARY.findall(text)
    if not summaries and " test session starts " not in text:
        return Report()
    tests: dict[str, Outcome] = {}
    listed = [(name, word) for word, name in _PYTEST_LISTED.findall(text)]
    for name, word in _PYTEST_VERBOSE.findall(text) + listed:
        # A test that passed may still fail in its teardown.
        if tests.get(name) != "failed":
            # An unexpected pass counts as in pytest's own JUnit report.
            tests[name] = "passed" if word == "XPASS" else outcome_of(word)
    parts = _PYTEST_SUBTEST.findall(text)
    tests |= dict.fromkeys((name for _, _, name in parts), "failed")
    subtests = subtests_of((name, (own or old).strip() or "subtest", "failed") for own, old, name in parts)
    counts = Counts.summed((word, number) for number, word in _PYTEST_NUMBER.findall(" ".join(summaries)))
    return Report(list(tests.items()), counts or (Counts() if summaries else None), subtests)


def minitest(text: str) -> Report:
    numbers = []
    for summary in _MINITEST_SUMMARY.findall(text):
        runs, failures, errors, skips = map(int, summary)
        numbers += [("passed", runs - failures - errors - skips), ("failed", failures + errors), ("skipped", skips)]
    results = [(name, outcome_of(mark)) for name, mark in _MINITEST.findall(text)]
    return Report(results, Counts.summed(numbers))


def node_spec(text: str) -> Report:
    counts = node_counts(text, "\N{INFORMATION SOURCE}")
    if counts is None:
        return Report()
    results: list[Result] = []
    groups: list[str] = []
    for indent, mark, name, remark in _SPEC.findall(text.partition("\n✖ failing tests:")[0]):
        del groups[len(indent) // 2 :]
        if mark == "▶":
            groups.append(name)
        else:
            results.append((" > ".join([*groups, name]), "skipped" if remark else outcome_of(mark)))
    return Report(results, counts)
