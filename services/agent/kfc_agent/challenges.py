"""When a patch is challenged, and with what budget. A challenge then takes the course of an attempt."""

from msgspec.structs import replace

from kfc_agent import patches
from kfc_agent.moves import DONE, Move, address, ask
from kfc_schemas.address import Queue
from kfc_schemas.events import ChallengeRequested
from kfc_schemas.job import KNOWN_FIX_ATTEMPT, Job, Submission
from kfc_schemas.spec import ChallengeBudget, Repair

BUDGETS = {
    "usual": ChallengeBudget(steps=15, programs=3, seconds=600, dollars=0.1),
    "thorough": ChallengeBudget(steps=40, programs=8, seconds=1800, dollars=0.3),
}
"""Here, `dollars` is a share of the job's cap. There is none for `quick`."""


def scrutiny(job: Job, task: Repair, submission: Submission) -> Move:
    """The review comes first, since its objections are leads for the challenger."""
    review = patches.review(job, task, submission)
    return review if review.active else _challenge(job, task, submission)


def _challenge(job: Job, task: Repair, submission: Submission) -> Move:
    patch, budget = submission.patch, BUDGETS.get(job.spec.target.effort)
    # A first verdict never changes, so all replicas count the same.
    passed = [s.patch for s in job.submissions if s.validation.verdict.passed and s.patch.attempt != KNOWN_FIX_ATTEMPT]
    if not (task.challenge and budget and patch in passed) or submission.challenge_end is not None:
        return DONE
    number = -1 - passed.index(patch)
    if number in job.challenges:
        return Move(waiting=True)
    if not patches.is_proven(submission):
        return DONE
    seconds = max(min(budget.seconds, task.limits.seconds - job.attempt(patch.attempt).seconds), 0)
    budget = replace(budget, seconds=round(seconds), dollars=budget.dollars * task.limits.dollars)
    where = address(job, Queue.MODEL, "challenge", f"p{patch.diff.digest[:16]}")
    return ask(job, where, ChallengeRequested(attempt=number, diff=patch.diff, budget=budget))
