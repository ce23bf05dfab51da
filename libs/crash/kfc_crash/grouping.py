"""Gathering the reports of many logs by bug."""

from collections import Counter
from dataclasses import dataclass, field

from kfc_crash.report import Report

MAX_BUGS = 1000
"""Each keeps a whole report in memory. Any more are only counted."""


@dataclass
class Bug:
    example: Report
    """The first report, or the first intact one."""
    example_file: str
    files: Counter[str] = field(default_factory=Counter)
    """How often each file shows it."""
    titles: dict[str, None] = field(default_factory=dict)
    """The titles that it was seen under, in order."""

    @property
    def count(self) -> int:
        return self.files.total()


class Bugs:
    """A report joins the first bug with which it shares a title, as in `same_crash`."""

    def __init__(self) -> None:
        self.found: list[Bug] = []
        self.left_out = 0
        self._by_title: dict[str, Bug] = {}

    def commonest_first(self) -> list[Bug]:
        """By files and not by reports: within one log the first crash matters most, as it often causes the rest."""
        return sorted(self.found, key=lambda bug: -len(bug.files))

    def add(self, file: str, report: Report) -> None:
        bug = next((self._by_title[title] for title in report.titles if title in self._by_title), None)
        if bug is None:
            if len(self.found) == MAX_BUGS:
                self.left_out += 1
                return
            self.found.append(bug := Bug(report, file))
        elif bug.example.corrupted and not report.corrupted:
            bug.example, bug.example_file = report, file
        bug.files[file] += 1
        bug.titles[report.title] = None
        for title in report.titles:
            self._by_title.setdefault(title, bug)
