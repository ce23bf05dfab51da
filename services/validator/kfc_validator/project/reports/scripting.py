"""The output of pytest, Minitest and Node's `spec` reporter."""

import re

from kfc_validator.project.reports.report import Counts, Report, subtests_of
from kfc_validator.project.reports.tap import node_counts
from kfc_validator.project.results import Outcome, TestResult

_WORDS = "PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS"
_NODE_ID = r"[^\s:]+\.py(?:::[^\s\[]+(?:\[.*?\])?)?"
_PYTEST_VERBOSE = re.compile(rf"(?m)^({_NODE_ID})(?: <- \S+)? ({_WORDS})\b")
_PYTEST_LISTED = re.compile(rf"(?m)^(?:\[gw\d+\] (?:\[ *\d+%\] )?)?({_WORDS}) ({_NODE_ID})(?: - .*| *)$")
_PYTEST_SUMMARY = re.compile(r"(?m)^(?:=+ )?((?:\d+ [a-z ]+(?:, )?)+|no tests ran) in [\d.]+ ?s")
# The first form is pytest's own, and the second that of the pytest-subtests plug-in.
_PYTEST_SUBTEST = re.compile(rf"(?m)^(?:SUBFAILED(.*?)|([\[(].*? |)SUBFAIL) ({_NODE_ID})(?: - .*| *)$")
_MINITEST = re.compile(r"(?m)^(\S.*#.+?) = [\d.]+ s = ([.FES])$")
_MINITEST_SUMMARY = re.compile(r"(?m)^(\d+) runs, \d+ assertions, (\d+) failures, (\d+) errors, (\d+) skips")
_SPEC = re.compile(r"(?m)^( *)([▶✔✖﹣⚠]) (.+?)(?: \([\d.]+ms\)( # .*)?)?$")
_OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("passed", ".", "✔"), "passed"),
    **dict.fromkeys(("failed", "error", "errors", "f", "e", "✖"), "failed"),
    **dict.fromkeys(("skipped", "xfail", "xfailed", "s", "﹣", "⚠"), "skipped"),
    # As in pytest's own JUnit report.
    **dict.fromkeys(("xpass", "xpassed"), "passed"),
}


def pytest(text: str) -> Report:
    summaries = _PYTEST_SUMMARY.findall(text)
    if not summaries and " test session starts " not in text:
        return Report()
    tests: dict[str, Outcome] = {}
    listed = [(name, word) for word, name in _PYTEST_LISTED.findall(text)]
    for name, word in _PYTEST_VERBOSE.findall(text) + listed:
        # A test that passed may still fail in its teardown.
        if tests.get(name) != "failed":
            tests[name] = _OUTCOMES[word.lower()]
    parts = _PYTEST_SUBTEST.findall(text)
    tests |= dict.fromkeys((name for _, _, name in parts), "failed")
    subtests = subtests_of((name, TestResult((own or old).strip() or "subtest", "failed")) for own, old, name in parts)
    numbers = [pair for summary in summaries for pair in re.findall(r"(\d+) (\w+)", summary)]
    counts = Counts.summed((_OUTCOMES[word], number) for number, word in numbers if word in _OUTCOMES)
    results = [TestResult(*test) for test in tests.items()]
    return Report(results, counts or (Counts() if summaries else None), subtests)


def minitest(text: str) -> Report:
    numbers: list[tuple[Outcome, int]] = []
    for summary in _MINITEST_SUMMARY.findall(text):
        runs, failures, errors, skips = map(int, summary)
        numbers += [("passed", runs - failures - errors - skips), ("failed", failures + errors), ("skipped", skips)]
    results = [TestResult(name, _OUTCOMES[mark.lower()]) for name, mark in _MINITEST.findall(text)]
    return Report(results, Counts.summed(numbers))


def node_spec(text: str) -> Report:
    counts = node_counts(text, "\N{INFORMATION SOURCE}")
    if counts is None:
        return Report()
    results = []
    groups: list[str] = []
    for indent, mark, name, remark in _SPEC.findall(text.partition("\n✖ failing tests:")[0]):
        del groups[len(indent) // 2 :]
        if mark == "▶":
            groups.append(name)
        else:
            results.append(TestResult(" > ".join([*groups, name]), "skipped" if remark else _OUTCOMES[mark]))
    return Report(results, counts)
