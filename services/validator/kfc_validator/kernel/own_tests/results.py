"""What one of the kernel's tests said, and what it has lost since it ran unpatched. Pure."""

import re
from collections import Counter
from typing import Literal

import msgspec

from kfc_text.showing import readable
from kfc_validator.kernel.observation import Observation

Outcome = Literal["passed", "failed", "skipped"]

WHOLE = ""
"""Stands for the test itself, among the names of its cases."""

_SKIP_STATUS = 4
_HANG_MARGIN = 4
# TAP, and the lines of the networking scripts.
_CASE = re.compile(
    r"^[ \t#]*(?P<point>ok|not ok) +\d+(?: -)?(?P<title>[^#\n]*)(?P<note>#.*)?"
    r"|^[ \t]*TEST:(?P<name>.*?)\[ *(?P<mark>OK|PASS|X?FAIL|SKIP) *\]"
    r"|^(?P<word>PASS|FAIL|SKIP):(?P<subject>.*)",
    re.MULTILINE,
)
_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "OK": "passed", "PASS": "passed", "not ok": "failed", "FAIL": "failed"}


class Result(msgspec.Struct, frozen=True):
    ending: Outcome | Literal["crashed", "unfinished", "unstarted"]
    cases: dict[str, Outcome] = {}
    seconds: float = 0

    @property
    def passes(self) -> set[str]:
        outcomes = {**self.cases, WHOLE: self.ending}
        return {name for name, outcome in outcomes.items() if outcome == "passed"}

    @property
    def is_flawless(self) -> bool:
        return len(self.passes) > len(self.cases)


def result_of(seen: Observation) -> Result:
    cases = cases_in(readable(seen.output))
    if seen.outcome != "clean":
        return Result("crashed" if seen.crashed else "unstarted", cases, seen.seconds)
    if seen.exit_status is None:
        return Result("unfinished", cases, seen.seconds)
    ending: Outcome = "skipped" if seen.exit_status == _SKIP_STATUS else "failed" if seen.exit_status else "passed"
    return Result(ending, cases, seen.seconds)


def cases_in(text: str) -> dict[str, Outcome]:
    """Namesakes are numbered, lest one that always fails hide another that starts to."""
    cases: dict[str, Outcome] = {}
    repeats = Counter[str]()
    for line in _CASE.finditer(text):
        name = " ".join((line["title"] or line["name"] or line["subject"] or "").split()) or "unnamed"
        repeats[name] += 1
        is_skipped = re.match(r"# *(SKIP|XFAIL|TODO)", line["note"] or "", re.IGNORECASE)
        outcome = _OUTCOMES.get(line["point"] or line["mark"] or line["word"], "skipped")
        cases[name if repeats[name] == 1 else f"{name} <{repeats[name]}>"] = "skipped" if is_skipped else outcome
    return cases


def lost(before: Result, after: Result) -> set[str]:
    """What passed, and no longer does."""
    if after.ending == "unstarted":
        return set()
    gone = before.passes - after.passes
    # A test that was only a little slower was cut off by us.
    is_over = after.ending != "unfinished" or _HANG_MARGIN * before.seconds < after.seconds
    # A name may hold a process id or a time, so one that is missing counts only if there are fewer passes.
    if is_over and len(after.passes) < len(before.passes):
        return gone
    return gone & {*after.cases, *([WHOLE] if is_over else [])}


def steady(earlier: Result, later: Result) -> Result:
    """Of two runs on the unpatched kernel: only what passed in both counts as passing there."""
    cases = {name: outcome for name, outcome in earlier.cases.items() if later.cases.get(name) == outcome}
    ending = later.ending if earlier.ending == "passed" else earlier.ending
    return Result(ending, cases, max(earlier.seconds, later.seconds))
