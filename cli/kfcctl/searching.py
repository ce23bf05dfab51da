"""What `history search` does."""

from pathlib import Path

from kfc.history import searches
from kfc_crash.sources import sources
from kfc_history.cutoff import parse_cutoff
from kfc_schemas.defaults import MATCHES
from kfc_schemas.errors import BadInput
from kfcctl import exits
from kfcctl.render import matches
from kfcctl.render.terminal import answer, note


def search(
    files: list[Path],
    count: int = MATCHES,
    before: str | None = None,
    exclude_fix: list[str] | None = None,
    *,
    as_json: bool,
) -> int:
    status = exits.DONE
    notes: list[str] = []
    logs = (log for path in files for log in sources(path))
    for path, found in searches(logs, count, parse_cutoff(before, exclude_fix)):
        if isinstance(found, BadInput):
            note(f"kfcctl: {path}: {found}")
            status = exits.BAD_INPUT
            answer(as_json, {"file": str(path), "matches": [], "error": str(found)})
            continue
        notes += found.notes
        facts = {"file": str(path), "matches": list(map(matches.as_json, found.matches))}
        answer(as_json, facts, str(path), *(list(matches.lines(found.matches)) or ["  No match."]))
    for text in dict.fromkeys(notes):
        note(text)
    return status
