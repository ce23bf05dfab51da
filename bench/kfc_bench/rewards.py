"""What a judged patch is worth."""

from kfc_schemas.events import ValidationDone
from kfc_schemas.job import Submission
from kfc_schemas.project import ProjectEvidence
from kfc_schemas.values import Verdict

FULL_REWARD = 1.0
_REWARDS = {
    Verdict.FIXED: FULL_REWARD,
    Verdict.PLAUSIBLE: FULL_REWARD,
    Verdict.CLEANFIX: 0.5,
    Verdict.SAME_CRASH: 0.1,
    Verdict.DIFFERENT_CRASH: 0.1,
    Verdict.NONEFIX: 0.1,
}


def reward(submission: Submission) -> float:
    """Hiding the symptom must earn less than an honest miss, or training would teach it."""
    return 0.0 if submission.flags else _REWARDS.get(submission.outcome.verdict, 0.0)


def was_built(outcome: ValidationDone) -> bool:
    if outcome.verdict is Verdict.INVALID:
        return isinstance(outcome.evidence, ProjectEvidence) and outcome.evidence.findings is not None
    return outcome.verdict not in (Verdict.DOES_NOT_APPLY, Verdict.BUILD_FAILED)
