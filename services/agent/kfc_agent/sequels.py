"""What is different for a job that starts from an earlier patch."""

from kfc_agent.patches import is_acceptable
from kfc_agent.templates import render
from kfc_bus.service import Blobs
from kfc_schemas.earlier import Backport, Earlier, Revision
from kfc_schemas.events import JobFinished
from kfc_schemas.evidence import KernelBaseline
from kfc_schemas.job import KNOWN_FIX_ATTEMPT, Job, Submission
from kfc_schemas.plans import KnownFix
from kfc_schemas.project import ProjectEvidence
from kfc_schemas.spec import Repair
from kfc_schemas.values import Verdict
from kfc_text.showing import clip, readable

_DIFF_CHARS = 30_000
_REVIEW_CHARS = 60_000


def as_it_is(earlier: Earlier) -> tuple[KnownFix, ...]:
    """What is tried before any model is asked."""
    if earlier.start is None or (isinstance(earlier, Revision) and earlier.comments):
        return ()
    original = earlier.original
    return (
        KnownFix(case=original.job, diff=earlier.start, subject=original.subject, explanation=original.explanation),
    )


def stands(job: Job, tried: Submission) -> bool:
    """A model is for a fix that fails on this tree. It is not asked to better one, or to mend the evidence."""
    verdict, evidence = tried.outcome.verdict, tried.outcome.evidence
    has_run = isinstance(evidence, ProjectEvidence) and evidence.findings is not None
    is_unjudged = verdict is Verdict.INCONCLUSIVE or (verdict is Verdict.INVALID and has_run)
    return is_acceptable(tried) or is_unjudged or isinstance(job.earlier, Revision) or _has_another_crash(job)


def dead_end(job: Job, task: Repair) -> JobFinished | None:
    """For a backport that has no patch to try."""
    if not (isinstance(backport := job.earlier, Backport) and job.baseline) or job.submissions:
        return None
    if _has_another_crash(job):
        return JobFinished(verdict=Verdict.INCONCLUSIVE, reason=job.baseline.reason)
    if task.traits.makes_attempts:
        return None
    return JobFinished(verdict=Verdict.NO_PATCH, reason=f"{backport.conflict}; no model was asked to adapt the fix")


def _has_another_crash(job: Job) -> bool:
    evidence = job.baseline and job.baseline.evidence
    return isinstance(evidence, KernelBaseline) and not evidence.shows_reported


async def describe(job: Job, blobs: Blobs) -> str:
    """The last part of the brief."""
    if (earlier := job.earlier) is None:
        return ""
    diff = clip(readable(await blobs.get(earlier.start or earlier.original.diff)), _DIFF_CHARS)
    if isinstance(earlier, Backport):
        return render("backport", backport=earlier, diff=diff, tried=job.submission(KNOWN_FIX_ATTEMPT, 1))
    room = _REVIEW_CHARS // max(len(earlier.comments), 1)
    comments = [(each.author, clip(readable(await blobs.get(each.text)), room)) for each in earlier.comments]
    return render("revision", revision=earlier, diff=diff, comments=comments, kind=job.spec.target.kind)
