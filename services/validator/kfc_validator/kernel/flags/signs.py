"""What all rules read, and what they give."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kfc_crash.report import Report
from kfc_validator.kernel.flags.source import Call, ChangedFile, calls

AFTER_GRACE = re.compile(r"call_s?rcu\w*|kv?free_rcu\w*")


@dataclass(frozen=True)
class Sign:
    kind: str
    where: str
    what: str
    blinds: bool = False
    """The crash could still happen, unseen."""
    leaks_if_wrong: bool = False
    """As often right as wrong, and a scan for leaks can tell."""


@dataclass(frozen=True)
class Crash:
    """The one that the patch is meant to fix."""

    titles: Sequence[str]
    report: Report | None = None
    reproducer: str = ""

    def is_a(self, pattern: str) -> bool:
        """By the kernel's words for it. A function's name says nothing of the kind."""
        return any(re.search(pattern, title.partition(" in ")[0], re.IGNORECASE) for title in self.titles)

    @property
    def is_recursive_locking(self) -> bool:
        """Its title is that of any other deadlock."""
        return self.report is not None and "possible recursive locking" in self.report.text

    @property
    def functions(self) -> set[str]:
        """Where it was noticed: the function in the title, what that has called, and its caller."""
        named = {title.rpartition(" in ")[2] for title in self.titles}
        for stack in self.report.stacks[:1] if self.report else ():
            names = [frame.function for frame in stack.frames if frame.reliable]
            depth = next((index for index, name in enumerate(names) if name in named), -2)
            named.update(names[: depth + 2])
        return named | {name.partition("_sys_")[2] for name in named if "_sys_" in name}


@dataclass(frozen=True)
class Change:
    """One function that a patch changes, or with an empty name all that lies outside functions."""

    file: ChangedFile
    function: str
    before: str
    after: str

    @property
    def where(self) -> str:
        return f"{self.file.path}, {self.function}()" if self.function else self.file.path


@dataclass(frozen=True)
class Site:
    change: Change
    call: Call

    @property
    def where(self) -> str:
        return self.change.where


def changes(files: Sequence[ChangedFile]) -> Iterator[Change]:
    for file in files:
        for function, bodies in file.changed_functions.items():
            yield Change(file, function, *bodies)


def balance(files: Sequence[ChangedFile], names: re.Pattern[str]) -> tuple[list[Site], list[Site]]:
    """The calls that a function has lost, and those that one has gained."""
    lost: list[Site] = []
    gained: list[Site] = []
    for change in changes(files):
        for sites, body, other in ((lost, change.before, change.after), (gained, change.after, change.before)):
            spare = Counter(map(str, calls(other, names)))
            for call in calls(body, names):
                spare[str(call)] -= 1
                if spare[str(call)] < 0:
                    sites.append(Site(change, call))
    return lost, gained


def added(files: Sequence[ChangedFile], names: re.Pattern[str]) -> list[Site]:
    """Gained calls, beyond those that have only moved or changed."""
    lost, gained = balance(files, names)
    return gained[len(lost) :]


def removed(files: Sequence[ChangedFile], names: re.Pattern[str]) -> list[Site]:
    lost, gained = balance(files, names)
    return lost[len(gained) :]
