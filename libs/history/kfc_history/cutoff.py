"""Which cases a job with a cut-off may see."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime

from msgspec.structs import replace

from kfc_history.cases import Case, Fix, same_commit, same_fix
from kfc_schemas.errors import BadInput
from kfc_schemas.spec import Cutoff

UNDATED = 99991231

_CITED_HASH = re.compile(r"\b[0-9a-f]{12,64}\b")


def day_of(date: str) -> int:
    """In UTC, as YYYYMMDD."""
    try:
        moment = datetime.fromisoformat(date.strip())
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return UNDATED
    return moment.year * 10000 + moment.month * 100 + moment.day


def known_since(case: Case) -> int:
    """A fix can precede its report, so both dates count. What has no date cannot be shown to be old enough."""
    if case.fixes and not case.fixed_at:
        return UNDATED
    return max((day_of(date) for date in (case.reported_at, case.fixed_at) if date), default=UNDATED)


class Screen:
    """Excluding a case excludes its fixes, and excluding a fix excludes every case that has it under any hash."""

    def __init__(self, cutoff: Cutoff, neighbours: Iterable[Case]) -> None:
        """`neighbours` are the cases in which to look for the excluded fixes' other names."""
        self._names = cutoff.excluded_fixes
        self._before = day_of(cutoff.before) if cutoff.before else None
        self._fixes = [fix for case in neighbours for fix in case.fixes if self._is_named(case) or self._is_cited(fix)]
        self._names += tuple(fix.commit for fix in self._fixes if fix.commit)

    def shown(self, case: Case) -> Case | None:
        if self._is_named(case) or any(map(self._is_excluded, case.fixes)):
            return None
        if self._before is None:
            return case
        if known_since(case) >= self._before:
            return None
        return replace(case, discussion=tuple(each for each in case.discussion if day_of(each.date) < self._before))

    def _is_named(self, case: Case) -> bool:
        ids = (case.id, *case.aliases)
        return any(
            name == id or (_CITED_HASH.fullmatch(id) and same_commit(name, id)) for name in self._names for id in ids
        )

    def _is_cited(self, fix: Fix) -> bool:
        """A backport names the commit that it was taken from."""
        hashes = [fix.commit, *_CITED_HASH.findall(fix.message)]
        return any(same_commit(name, commit) for name in self._names for commit in hashes)

    def _is_excluded(self, fix: Fix) -> bool:
        alike = (same_fix(fix, other) or (fix.subject and fix.subject == other.subject) for other in self._fixes)
        return self._is_cited(fix) or any(alike)


def parse_cutoff(before: str | None, excluded: Sequence[str] | None) -> Cutoff:
    try:
        day = None if before is None else date.fromisoformat(before.strip()).isoformat()
    except ValueError:
        raise BadInput(f"--before takes a date such as 2024-03-31, not {before}") from None
    return Cutoff(before=day, excluded_fixes=tuple(filter(None, map(str.strip, excluded or ()))))
