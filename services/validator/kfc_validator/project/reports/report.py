"""What the readers return."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kfc_validator.project.reports.ids import numbered
from kfc_validator.project.results import Outcome, TestResult


@dataclass(frozen=True)
class Counts:
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    @staticmethod
    def of(results: Iterable[TestResult]) -> "Counts":
        return Counts.summed((result.outcome, 1) for result in results) or Counts()

    @staticmethod
    def summed(numbers: Iterable[tuple[Outcome, str | int]]) -> "Counts | None":
        totals: Counter[str] = Counter()
        for outcome, number in numbers:
            totals[outcome] += int(number)
        return Counts(**totals) if totals else None


@dataclass(frozen=True)
class Report:
    results: Sequence[TestResult] = ()
    """No two have the same id. Some runners name only the tests that failed."""
    counts: Counts | None = None
    """The runner's own summary, if it gave one."""
    subtests: Mapping[str, Sequence[TestResult]] = field(default_factory=dict)
    """The parts of failed tests, where they are not results of their own."""
    logs: Sequence[tuple[str, str]] = ()
    """Tests that are whole programs, each with what it printed."""


def subtests_of(pairs: Iterable[tuple[str, TestResult]]) -> dict[str, Sequence[TestResult]]:
    """From each test's id and a part's result, which then takes that id as a prefix."""
    found: dict[str, list[TestResult]] = {}
    for test_id, part in pairs:
        found.setdefault(test_id, []).append(TestResult(f"{test_id} > {part.id}", part.outcome))
    return {test_id: numbered(parts) for test_id, parts in found.items()}
