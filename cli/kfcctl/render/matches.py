"""Cases from the history, for a person or as JSON."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from kfc_text.showing import one_line

if TYPE_CHECKING:
    from kfc_history.search import Match


def as_json(match: "Match") -> dict[str, Any]:
    case = match.case
    return {
        "id": case.id,
        "score": match.score,
        "title": match.title,
        "weak": not match.is_lead,
        "url": case.url or None,
        "fixes": [
            {"commit": fix.commit or None, "subject": fix.subject or None, "files": fix.files, "merged": fix.merged}
            for fix in case.fixes
        ],
    }


def lines(matches: Iterable["Match"]) -> Iterator[str]:
    for match in matches:
        yield f"  {match.score:.2f}  {one_line(match.title)}{'' if match.is_lead else '  (weak match)'}"
        yield f"        {one_line(f'{match.case.id} {match.case.url}')}"
        for fix in match.case.fixes:
            named = one_line(f"{fix.commit[:12]} {fix.subject}") or "a patch with no subject"
            yield f"        {'proposed fix' if fix.merged is False else 'fixed by'}: {named}"
