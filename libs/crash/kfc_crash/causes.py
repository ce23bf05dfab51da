"""Ranking functions, on the stacks or not, by the report, the source and what the reproducer ran.

The weights are set by judgement: there is no data set of crashes with their trees and runs to fit them on.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from posixpath import dirname

from kfc_crash import atlas
from kfc_crash.execution import Execution, Visit
from kfc_crash.handlers import Handlers, Handling, Key
from kfc_crash.report import Report, Suspect
from kfc_crash.sightings import Sighting, is_telling, most_telling, sightings
from kfc_crash.suspects import MAX_SUSPECTS

_MAX_FILES = 80
_NEAR = 12
"""In functions: code that ran this long before the fault counts half."""
_USUAL = 0.5
_MAY_HAVE_RUN = 0.25
_DID_NOT_RUN = 0.05
_RECENT = 2


@dataclass
class _Case:
    """What there is against one function."""

    seen: list[Sighting] = field(default_factory=list)
    handlings: list[Handling] = field(default_factory=list)
    """The weightiest first."""
    visit: Visit | None = None
    nearness: float = 0


class Causes:
    def __init__(self, root: Path) -> None:
        self._handlers = Handlers(root)

    def of(self, report: Report, execution: Execution | None = None) -> tuple[Suspect, ...]:
        """The scores are shares of the whole, and not chances."""
        cases: dict[Key, _Case] = defaultdict(_Case)
        seen = [each for each in sightings(report) if each.frame.file]
        for each in seen:
            if is_telling(each.frame.function, each.frame.file):
                cases[each.frame.file or "", each.frame.function].seen.append(each)
        path = _with_files(execution.path(), seen) if execution else []
        _note_visits(cases, path, ends_in_crash=report.kind != "memory-leak")
        known, usual = set(cases), execution.usual_functions() if execution else set()

        def presence(key: Key) -> float:
            return 1 if key in known or not execution else _MAY_HAVE_RUN if key[1] in usual else _DID_NOT_RUN

        for handling in sorted(self._handlers.find(seen, self._files(report, path), presence), reverse=True):
            cases[handling.key].handlings.append(handling)
        scores = {key: presence(key) * _score(case, _affinity(report, key[0])) for key, case in cases.items()}
        total = sum(scores.values())
        best = sorted(filter(scores.__getitem__, scores), key=lambda key: -scores[key])[:MAX_SUSPECTS]
        return tuple(_suspect(key, cases[key], math.floor(scores[key] / total * 1e4) / 1e4) for key in best)

    def _files(self, report: Report, path: Sequence[Visit]) -> list[str]:
        """Those that may hold the cause: the report's, those that ran, and the likeliest one's neighbours."""
        files = [each.file for each in report.suspects if each.file and each.function]
        folder = dirname(files[0]) if files else ""
        files += [each.file for each in reversed(path)]
        files += [each.file for each in report.suspects if each.file]
        # In a folder such as fs/ or kernel/, neighbours have little to do with each other.
        files += self._handlers.files_in(folder) if "/" in folder else []
        return list(dict.fromkeys(files))[:_MAX_FILES]


def with_commits(suspects: Sequence[Suspect], commits: Mapping[Key, str]) -> tuple[Suspect, ...]:
    """`commits` are the recent ones, by the function that they changed."""
    changed = [
        replace(each, score=each.score * _RECENT, reason=f"{each.reason}; changed by commit {commit}")
        if (commit := commits.get((each.file or "", each.function)))
        else each
        for each in suspects
    ]
    scale = sum(each.score for each in suspects) / (sum(each.score for each in changed) or 1)
    scaled = (replace(each, score=math.floor(each.score * scale * 1e4) / 1e4) for each in changed)
    return tuple(sorted(scaled, key=lambda each: -each.score)) if commits else tuple(suspects)


def _with_files(path: list[Visit], seen: Sequence[Sighting]) -> list[Visit]:
    """Without debug info, only the functions of the stacks have files."""
    files = {each.frame.function: each.frame.file or "" for each in seen}
    return [each if each.file else replace(each, file=files.get(each.function, "")) for each in path]


def _note_visits(cases: dict[Key, _Case], path: Sequence[Visit], *, ends_in_crash: bool) -> None:
    """The fault is near the crash, or near where the object was allocated or freed."""
    marks = [len(path) - 1] if ends_in_crash else []
    for at, visit in enumerate(path):
        case = cases[visit.file, visit.function]
        case.visit = visit
        if any(each.functions_before == 0 and each.role.weight >= 0.5 for each in case.seen):
            marks.append(at)
    for at, visit in enumerate(path):
        distance = min((abs(at - mark) for mark in marks), default=_NEAR)
        cases[visit.file, visit.function].nearness = 1 / (1 + distance / _NEAR)


def _affinity(report: Report, file: str) -> float:
    """How much the report alone points at the file."""
    own = sum(each.score for each in report.suspects if each.file == file)
    folder = sum(each.score for each in report.suspects if each.file and dirname(each.file) == dirname(file))
    return math.sqrt(own) + 0.2 * math.sqrt(folder) + 0.1 * (0.5 + atlas.particularity(file))


def _score(case: _Case, affinity: float) -> float:
    stacked = sum(2 * each.role.weight**2 / (1 + each.functions_before) ** 1.5 for each in most_telling(case.seen))
    handled = sum(each.weight / 2**place for place, each in enumerate(case.handlings))
    ran = 0.0
    if case.visit:
        # More code has more room for a fault.
        ran = (0.3 + case.nearness) * math.log1p(len(case.visit.lines)) / 3 * (_USUAL if case.visit.is_usual else 1)
        handled *= 1 + ran
    return affinity * stacked + (0.5 + affinity) * (ran + handled) / 1.5


def _suspect(key: Key, case: _Case, score: float) -> Suspect:
    seen = most_telling(case.seen)
    reasons = [each.reason for each in seen[:2] if each is seen[0] or each.role.weight >= 0.5] + [
        each.words for each in case.handlings[:1]
    ]
    lines = [each.frame.line for each in seen] + [each.line for each in case.handlings]
    if case.visit and not seen:
        lines += case.visit.lines[-1:]
        reasons.append(
            f"{'took a branch' if case.visit.is_usual else 'ran'} with the reproducer, unlike in an idle guest"
        )
    return Suspect(key[0] or None, key[1], score, "; ".join(reasons), next(filter(None, lines), None))
