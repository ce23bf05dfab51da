"""Where to look: the report's own suspects, joined by the files that the fixes of similar crashes changed."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from kfc_crash.report import Suspect
from kfc_history.cases import Case
from kfc_history.search import Match
from kfc_text.diffs import changed_files

_HISTORY_WEIGHT = 1.0
"""A perfect match whose fix changed one file counts as much as all of the report's suspects."""


@dataclass
class Suspicion:
    place: str
    """A file or, where the report names none, a function."""
    score: float = 0
    reason: str = ""
    cases: list[str] = field(default_factory=list)


def rank(own: Iterable[Suspect], leads: Iterable[Match]) -> list[Suspicion]:
    found: dict[str, Suspicion] = {}
    for suspect in own:
        place = suspect.file or suspect.function
        reason = ", ".join(filter(None, (suspect.file and suspect.function, suspect.reason)))
        found.setdefault(place, Suspicion(place, suspect.score, reason))
    for match in leads:
        files = fixed_files(match.case)
        for file in files:
            suspicion = found.setdefault(file, Suspicion(file, reason="not among the report's suspects"))
            suspicion.score += _HISTORY_WEIGHT * match.score**2 / len(files)
            suspicion.cases.append(match.case.id)
    return sorted(found.values(), key=lambda suspicion: -suspicion.score)


def fixed_files(case: Case) -> list[str]:
    return list(dict.fromkeys(file for fix in case.fixes for file in fix.files or changed_files(fix.diff)))
