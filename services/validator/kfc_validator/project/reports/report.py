"""What the readers return, and what they share."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kfc_validator.project.reports.ids import Outcome, Result, numbered

_PASSED = ("ok", "OK", "pass", "PASS", "passed", "Passed", "PASSED", ".", "✔", "xpassed")
_SKIPPED = (
    *("SKIP", "skipped", "Skipped", "SKIPPED", "S", "﹣", "⚠", "ignored", "IGNORED", "todo", "pending", "Inconclusive"),
    *("disabled", "Not Run (Disabled)", "NotExecuted", "NO STATUS"),
    *("XFAIL", "xfailed", "EXPECTEDFAIL", "expected failure", "expected failures"),
)


def outcome_of(word: str) -> Outcome:
    """From any runner's word for it. One that is not known is a failure."""
    return "passed" if word in _PASSED else "skipped" if word in _SKIPPED else "failed"


@dataclass(frozen=True)
class Counts:
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    @staticmethod
    def of(results: Iterable[Result]) -> "Counts":
        return Counts.summed((outcome, 1) for _, outcome in results) or Counts()

    @staticmethod
    def summed(numbers: Iterable[tuple[str, str | int]]) -> "Counts | None":
        """From a runner's words, each with its number."""
        totals: Counter[str] = Counter()
        for word, number in numbers:
            totals[outcome_of(word)] += int(number)
        return Counts(**totals) if totals else None


@dataclass(frozen=True)
class Report:
    results: Sequence[Result] = ()
    """Some runners name only the tests that failed."""
    counts: Counts | None = None
    """The runner's own summary, if it gave one."""
    subtests: Mapping[str, dict[str, Outcome]] = field(default_factory=dict)
    """The parts of failed tests, where they are not results of their own."""
    logs: Sequence[tuple[str, str]] = ()
    """Tests that are whole programs, each with what it printed."""
    is_from_files: bool = False


def subtests_of(parts: Iterable[tuple[str, str, Outcome]]) -> dict[str, dict[str, Outcome]]:
    """From each test's id and a part's name and outcome. The part takes that id as a prefix."""
    found: dict[str, list[Result]] = {}
    for test_id, name, outcome in parts:
        found.setdefault(test_id, []).append((f"{test_id} > {name}", outcome))
    return {test_id: numbered(results) for test_id, results in found.items()}


def after_each(line: re.Pattern[str], name: int, text: str) -> list[tuple[str, str]]:
    """That group of each such line, and what stands between the line and the next."""
    pieces, step = line.split(text), line.groups + 1
    return list(zip(pieces[name::step], pieces[step::step], strict=True))
