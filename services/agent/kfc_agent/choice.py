"""Choosing among a job's patches, and saying why."""

from kfc_agent.patches import is_acceptable
from kfc_schemas.job import KNOWN_FIX_ATTEMPT, Job, Submission
from kfc_schemas.values import Verdict

BEST_FIRST = (
    Verdict.FIXED,
    Verdict.INCONCLUSIVE,
    Verdict.REGRESSION,
    Verdict.DIFFERENT_CRASH,
    Verdict.SAME_CRASH,
    Verdict.DID_NOT_RUN,
    Verdict.BOOT_FAILED,
    Verdict.BUILD_FAILED,
    Verdict.DOES_NOT_APPLY,
    Verdict.PLAUSIBLE,
    Verdict.CLEANFIX,
    Verdict.NOISEFIX,
    Verdict.NONEFIX,
    Verdict.NEGFIX,
    Verdict.INVALID,
)
"""By how far the patch got. A job has the verdicts of a kernel or those of a project."""

_RIVALS_NAMED = 8


def best(job: Job) -> Submission | None:
    """Of equals, the latest: it was written knowing the verdicts before it."""
    candidates = (each for each in reversed(job.submissions) if job.earlier or _is_candidate(each))
    return min(candidates, key=lambda each: list(_faults(each).values()), default=None)


def why(job: Job, chosen: Submission) -> str:
    """Empty unless there was a choice among patches that passed."""
    rivals = [each for each in job.submissions if each is not chosen and is_acceptable(each)]
    if not rivals:
        return ""
    own = _faults(chosen)
    reasons = []
    for rival in rivals[:_RIVALS_NAMED]:
        fault = next((text for text, count in _faults(rival).items() if count != own[text]), "is as good, but older")
        reasons.append(f"{_name(rival)} {fault}")
    return f"{_name(chosen)} is the best of {len(rivals) + 1} that passed: {'; '.join(reasons)}"


def _is_candidate(submission: Submission) -> bool:
    """A fix for some other bug counts only if it is shown to mend this one."""
    return submission.patch.attempt != KNOWN_FIX_ATTEMPT or submission.outcome.verdict.passed


def _faults(submission: Submission) -> dict[str, int]:
    """What counts against a patch, weightiest first."""
    verdict, acceptable, claims = submission.outcome.verdict, is_acceptable(submission), submission.claims
    among_acceptable = {
        "met more objections in review": len(submission.objections),
        "has more checks that left something open": len({claim.check for claim in claims if not claim.shown}),
        "has fewer checks that speak for it": -len({claim.check for claim in claims if claim.shown}),
        "has more compiler or checkpatch remarks": len(submission.remarks),
        "was not accepted in review": submission.review is None or bool(submission.review.problem),
        "was not confirmed by fresh runs": submission.confirmation is None,
        "is larger": submission.patch.diff.size,
    }
    return {
        "has a worse verdict": BEST_FIRST.index(verdict) if verdict in BEST_FIRST else len(BEST_FIRST),
        "has more flags": len(submission.flags),
        "showed less": not acceptable,
        **(among_acceptable if acceptable else dict.fromkeys(among_acceptable, 0)),
    }


def _name(submission: Submission) -> str:
    patch = submission.patch
    if patch.attempt == KNOWN_FIX_ATTEMPT:
        return f"known fix {patch.round}"
    return f"attempt {patch.attempt}, round {patch.round}"
