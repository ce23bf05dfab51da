"""What a test command's exit status, output and reports amount to."""

import re
import signal
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Literal

from kfc_runtime.process import Finished
from kfc_schemas.project import TIMED_OUT, Step, Tally
from kfc_schemas.sizes import MAX_RESULT_BYTES, in_units
from kfc_validator.project import reports
from kfc_validator.project.reports.ids import numbered
from kfc_validator.project.reports.report import Counts
from kfc_validator.project.transcript import Transcript

REPORTS = "{reports}"

State = Literal["passed", "failed", "broken", "empty", "unverified"]

_SANITIZER = re.compile(r"(?m)^(?:==\d+== ?)?(?:ERROR|WARNING|SUMMARY): \w+Sanitizer:|^\S+:\d+:\d+: runtime error: ")
_NO_TESTS = re.compile(r"(?m)^(?:No tests were found|ERROR: (?:file or directory )?not found|.*no tests to run)")
# As worded by pytest-cov and coverage.py; Jest, Vitest, nyc and c8; and SimpleCov.
_COVERAGE_GATE = re.compile(
    r"(?m)^(?:\x1b\[[\d;]*m)*(?:FAIL Required test coverage of .* not reached|(?:ERROR: )?Coverage failure: total of"
    r"|Jest: .*threshold|ERROR: (?:Coverage|Uncovered count) for .* threshold"
    r"|\w+ coverage .* is below the expected minimum).*"
)
_TAP_LINE = re.compile(r"(?m)^\s*(?:#|(?:not )?ok \d).*")
_CRASH = re.compile(r"Segmentation fault|SegFault|Bus error|Floating point exception|\bSIG(?:SEGV|BUS|FPE|ILL)\b")
_UNMARKED_UTF_16 = re.compile(rb"\0?[<{]\0")
_SIGNALS = {number.value: number.name for number in signal.Signals}
_SIGNAL_BASE = 128


def tally(
    step: Step, finished: Finished, transcript: Transcript, files: Mapping[str, bytes], *, pattern_required: bool
) -> Tally:
    """`step` still has its `{reports}`. A contract's evidence pattern is required; one of ours is a last resort."""
    output, gates = _COVERAGE_GATE.subn("", transcript.text.replace("\r\n", "\n"))
    report = reports.read(output, files)
    counts = report.counts or Counts.of(report.results)
    marks = len(re.findall(step.evidence_pattern, output, re.MULTILINE)) if step.evidence_pattern else 0
    tests = numbered(report.results)

    def found(state: State, note: str = "", passed: int = counts.passed) -> Tally:
        return Tally(
            state=state,
            note=note,
            tests=tests,
            passed=passed,
            skipped=counts.skipped,
            subtests=dict(report.subtests),
            crashed=state in ("failed", "broken") and (note.startswith("killed") or bool(_CRASH.search(output))),
        )

    if death := _death(finished):
        return found("broken", death)
    if not transcript.is_whole and not report.is_from_files:
        return found("unverified", f"the command printed over {in_units(MAX_RESULT_BYTES)} that may be results")
    if wide := next((name for name, data in files.items() if _UNMARKED_UTF_16.match(data)), None):
        return found("unverified", f"the report {PurePosixPath(wide).name} is in UTF-16 with no byte order mark")
    if counts.failed or "failed" in tests.values():
        return found("failed")
    if _SANITIZER.search(output):
        return found("broken", "a sanitizer reported an error")
    # Our own pattern is a guess, and must not overrule what TAP says in so many words.
    unread = _TAP_LINE.sub("", output) if tests and not pattern_required else output
    if step.failure_pattern and re.search(step.failure_pattern, unread, re.MULTILINE):
        return found("failed", "the output matches the failure pattern")
    if not counts.passed and (tests or report.counts or (_NO_TESTS.search(output) and not marks)):
        return found("empty", "no test ran")
    # Too little coverage is no test's failure, and one test alone always has too little.
    if finished.status and not (gates and counts.passed):
        aside = ", though no test is reported to fail" if counts.passed else ""
        return found("broken" if counts.passed else "failed", f"exit status {finished.status}{aside}")
    if _promises_report(step) and not report.is_from_files:
        return found("unverified", "the command exited 0 without writing its report")
    if step.evidence_pattern and not marks and (pattern_required or not counts.passed):
        return found("unverified", "the command exited 0, but its output does not show that tests ran")
    if not (counts.passed or marks):
        return found("unverified", "the command exited 0 with no test report, and has no evidence_pattern")
    return found("passed", passed=counts.passed or marks)


def combined(tallies: Sequence[Tally]) -> Tally:
    """A step that ran no test takes nothing from those that did."""
    worst = min(tallies, key=lambda each: ("broken", "unverified", "failed", "passed", "empty").index(each.state))
    tests = numbered(test for each in tallies for test in each.tests.items())
    # One step's named failures must not hide that another fails without naming any.
    nameless = next((each for each in tallies if each.state == "failed" and "failed" not in each.tests.values()), None)
    hidden = worst.state == "failed" and nameless and "failed" in tests.values()
    return Tally(
        state="broken" if hidden else worst.state,
        note=nameless.note if hidden and nameless else worst.note,
        tests=tests,
        passed=sum(each.passed for each in tallies),
        skipped=sum(each.skipped for each in tallies),
        subtests={name: parts for each in tallies for name, parts in each.subtests.items()},
        crashed=any(each.crashed for each in tallies),
    )


def _death(finished: Finished) -> str | None:
    if finished.timed_out:
        return TIMED_OUT
    number = -finished.status if finished.status < 0 else finished.status - _SIGNAL_BASE
    return f"killed by {_SIGNALS[number]}" if number in _SIGNALS else None


def _promises_report(step: Step) -> bool:
    """CTest before 3.21 cannot write one, and no test can print in its place."""
    return any(REPORTS in word for word in step.argv) and PurePosixPath(step.argv[0]).name != "ctest"
