"""Keeping the answer from a job that has a cut-off."""

import re
from datetime import UTC, datetime

import msgspec

from kfc_memory.situation import blamed_function
from kfc_schemas.job import Job
from kfc_schemas.spec import Cutoff

_SHORTEST_HASH = 7
_HASH = re.compile(rf"[0-9a-f]{{{_SHORTEST_HASH},}}")


def too_late(learned_at: float, cutoff: Cutoff) -> bool:
    day = datetime.fromtimestamp(learned_at, UTC).date().isoformat()
    return cutoff.before is not None and day >= cutoff.before[:10]


def may_know_the_answer(teacher: Job, job: Job) -> bool:
    """Whether `teacher` worked on the same bug, or met a fix that `job` excludes."""
    if _marks_of_bug(teacher) & _marks_of_bug(job):
        return True
    seen = _seen_by(teacher).lower()
    hashes = set(_HASH.findall(seen))
    return any(
        fix in seen or any(fix.startswith(short) for short in hashes)
        for fix in map(str.lower, job.spec.cutoff.excluded_fixes)
    )


def _marks_of_bug(job: Job) -> set[object]:
    """One bug goes by several titles, which mostly blame one function."""
    target, titles = job.spec.target, {job.title, job.spec.title}
    marks: set[object] = {target.repro, target.report}
    if target.kind == "project":
        marks |= {job.spec.source.tree_id or job.spec.source, *target.test_ids}
    elif job.baseline:
        titles |= {job.kernel_baseline.reported_title, *job.kernel_baseline.alt_titles}
    marks |= {blamed_function(title) or title for title in titles if title}
    return marks - {None}


def _seen_by(job: Job) -> str:
    """A job that excludes the same fix counts too: it is on the same bug, under whatever title."""
    outputs = [result.output for attempt in job.conversations for turn in attempt.turns for result in turn.results]
    patches = [(each.patch.subject, each.patch.explanation) for each in job.submissions]
    task = job.brief.task if job.brief else ""
    parts = [job.spec.source.commit, job.spec.cutoff, job.known_fixes, job.plan, task, outputs, patches]
    return str(msgspec.to_builtins(parts))
