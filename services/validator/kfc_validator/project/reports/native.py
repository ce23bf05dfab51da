"""The output of CTest, Meson, Bazel, GoogleTest, Cargo and Go."""

import re

from kfc_validator.project.reports.ids import Outcome, Result
from kfc_validator.project.reports.report import Counts, Report, after_each, outcome_of, subtests_of

_CTEST = re.compile(r"(?m)^ *\d+/\d+ Test +#(\d+): (.+?) \.*(?: +|\*\*\*)([A-Z].*?) +[\d.]+ sec$")
_CTEST_SUMMARY = re.compile(r"(?m)^\d+% tests passed, .*")
_MESON = re.compile(
    r"(?m)^ *(\d+/\d+) (\S.*?) +(OK|FAIL|SKIP|IGNORED|TIMEOUT|INTERRUPT|ERROR|EXPECTEDFAIL|UNEXPECTEDPASS) +[\d.]+s\b"
)
_MESON_POINT = re.compile(r"(?m)^▶ +(\d+/\d+) (?:- )?(\S.*?) +FAIL *$")
_BAZEL = re.compile(r"(?m)^(@*[\w.~+-]*//\S+) +(?:\(.*?cached\) )?(PASSED|FAILED|FLAKY|TIMEOUT|SKIPPED|NO STATUS)\b")
_BAZEL_LOG = re.compile(r"(?ms)^={20} Test output for (\S+):$(.*?)^={80}$")
_CARGO = re.compile(r"(?m)^test (.+?) \.\.\. ")
_CARGO_SUMMARY = re.compile(r"(?m)^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored")
_CARGO_REMARKS = re.compile(r" \(line \d+\)| - (?:should panic|compile fail|compile)$")
_GO = re.compile(r"(?m)^(?:=== RUN +(\S+)|.*--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)|(ok|FAIL) *\t(\S+).*)$")
_GOOGLETEST = re.compile(r"(?m)\[ +(RUN|OK|FAILED|SKIPPED) +\] ([\w/]+\.[\w/]+)(?:$|.* \(\d+ ms\)$)")


def ctest(text: str) -> Report:
    tests = sorted(_CTEST.findall(text), key=lambda test: int(test[0]))
    results = [(name, outcome_of(word)) for _, name, word in tests]
    counts = Counts.of(results) if "% tests passed, " in text else None
    return Report(results, counts, logs=after_each(_CTEST, 2, _CTEST_SUMMARY.sub("", text)))


def meson(text: str) -> Report:
    # The summary repeats the lines of failed tests.
    results = [(name, outcome_of(word)) for _, name, word in dict.fromkeys(_MESON.findall(text))]
    names = {number: name for number, name, _ in _MESON.findall(text)}
    points = _MESON_POINT.findall(text)
    subtests = subtests_of((names[number], name, "failed") for number, name in points if number in names)
    logs = after_each(_MESON, 2, text.partition("\nSummary of Failures:")[0])
    return Report(results, Counts.of(results) if results else None, subtests, logs)


def bazel(text: str) -> Report:
    results = [(label, outcome_of(word)) for label, word in _BAZEL.findall(text)]
    return Report(results, Counts.of(results) if results else None, logs=_BAZEL_LOG.findall(text))


def googletest(text: str) -> Report:
    """A test that starts and never ends has crashed."""
    results: list[Result] = []
    for word, name in _GOOGLETEST.findall(text):
        if word == "RUN":
            results.append((name, "failed"))
        elif results and results[-1][0] == name:
            results[-1] = (name, outcome_of(word))
    return Report(results)


def cargo(text: str) -> Report:
    results: list[Result] = []
    for run in re.split(r"(?m)^running \d+ tests?$", text)[1:]:
        # What follows is the failed tests' own output.
        listing, found = run.partition("\nfailures:\n")[0], []
        for name, rest in after_each(_CARGO, 1, listing):
            # On one thread the name comes first, then whatever the test's children print, then the outcome.
            words = re.findall(r"(?m)^(ok|FAILED|ignored)(?:, .*)?$", rest)
            found.append((name, outcome_of(words[-1] if words else "FAILED")))
        # Line numbers leave the ids of doc tests, since a patch moves them. Their order has to tell them apart.
        found.sort(key=lambda test: re.sub(r"\d+", lambda number: number[0].zfill(9), test[0]))
        results += [(_CARGO_REMARKS.sub("", name), outcome) for name, outcome in found]
    order = ("passed", "failed", "ignored")
    numbers = (pair for summary in _CARGO_SUMMARY.findall(text) for pair in zip(order, summary, strict=True))
    return Report(results, Counts.summed(numbers))


def go(text: str) -> Report:
    """A package is named after its tests. One that starts and never ends has crashed or timed out."""
    results: list[Result] = []
    tests: dict[str, Outcome] = {}
    for started, word, ended, verdict, package in _GO.findall(text):
        if started or ended:
            tests[started or ended] = outcome_of(word)
            continue
        results += [(f"{package}::{name}", outcome) for name, outcome in tests.items()]
        if verdict == "FAIL" and "failed" not in tests.values():
            results.append((package, "failed"))
        tests = {}
    return Report([*results, *tests.items()])
