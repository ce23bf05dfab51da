"""The fixes of close matches, as patches for the job's tree."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from kfc_bus.service import Blobs
from kfc_history.cases import Case, Fix
from kfc_history.search import Match
from kfc_planner.accounts import body_of, name_of
from kfc_planner.backport import backport
from kfc_planner.hunks import Misfit
from kfc_schemas.events import KnownFixesFound
from kfc_schemas.plans import KnownFix
from kfc_schemas.values import Blob
from kfc_text.showing import clip, one_line
from kfc_workspace.threads import scratch_in
from kfc_workspace.trees import Tree

MAX_FIXES = 3
"""Each costs a build and a run."""

_MAX_PER_CASE = 4
_MAX_NOTES = 3
_MESSAGE_CHARS = 8000


async def find(leads: Sequence[Match], tree: Tree, scratch: Path, blobs: Blobs) -> KnownFixesFound:
    fixes: dict[Blob, KnownFix] = {}
    present, unusable = [], []
    for case, series in ((match.case, series) for match in leads for series in list(_ways(match.case))[:_MAX_PER_CASE]):
        if len(fixes) == MAX_FIXES:
            break
        named = f"{' and '.join(map(name_of, series))}, the fix of the similar case {case.id}"
        try:
            async with scratch_in(scratch) as folder:
                diff = await backport(series, tree, folder)
        except Misfit as misfit:
            unusable.append(f"cannot try {named}: {misfit}")
            continue
        if diff:
            blob = await blobs.put(diff)
            fixes.setdefault(blob, _known_fix(case, series, blob))
        else:
            present.append(f"this tree already has {named}")
    notes = tuple(map(one_line, [*present, *unusable][:_MAX_NOTES]))
    return KnownFixesFound(fixes=tuple(fixes.values()), notes=notes)


def _ways(case: Case) -> Iterator[Sequence[Fix]]:
    """Merged commits may need each other. Posted patches are rivals, of which the last is likeliest to be right."""
    merged = [fix for fix in case.fixes if fix.merged is not False]
    if len(merged) > 1:
        yield merged
    yield from ([fix] for fix in merged)
    yield from ([fix] for fix in reversed(case.fixes) if fix.merged is False)


def _known_fix(case: Case, series: Sequence[Fix], diff: Blob) -> KnownFix:
    origin = f"Backport of {' and '.join(map(name_of, series))}, from {case.url or f'the history case {case.id}'}."
    if series[0].merged is False:
        origin += " That patch was posted, and is not known to have been merged."
    subject = series[0].subject or series[0].message.strip().partition("\n")[0] or f"Backport {name_of(series[0])}"
    explanation = "\n\n".join(filter(None, [one_line(origin, 1000), *map(body_of, series)]))
    return KnownFix(case=case.id, diff=diff, subject=one_line(subject), explanation=clip(explanation, _MESSAGE_CHARS))
