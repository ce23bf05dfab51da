"""Having patches judged, by the validator and then by a reviewer."""

import msgspec

from kfc_agent.moves import DONE, Move, address, append, ask, outstanding
from kfc_schemas.address import Queue
from kfc_schemas.events import PatchSubmitted, ReviewRequested
from kfc_schemas.job import KNOWN_FIX_ATTEMPT, Job, Submission
from kfc_schemas.spec import Repair
from kfc_schemas.values import Blob

LEAST_REVIEW_SECONDS = 60
TIMES_SLOWEST_REPLY = 5


def validate(job: Job, patch: PatchSubmitted) -> Move:
    """The slot names the diff, so the log itself refuses a second roll of the dice, whichever attempt asks."""
    stage = "confirm" if patch.confirmation else "validate"
    return ask(job, address(job, Queue.VALIDATOR, stage, f"p{patch.diff.digest[:16]}"), patch)


def confirm(job: Job, submission: Submission) -> Move:
    return validate(job, msgspec.structs.replace(submission.patch, confirmation=True))


def review(job: Job, task: Repair, submission: Submission) -> Move:
    """A flagged patch already goes back to its author and to a person, and people have reviewed a known fix."""
    patch = submission.patch
    if not task.review or submission.review or not is_clean(submission) or patch.attempt == KNOWN_FIX_ATTEMPT:
        return DONE
    where = address(job, Queue.MODEL, "review", f"p{patch.diff.digest[:16]}")
    if move := outstanding(job, where):
        return move
    attempt = job.attempt(patch.attempt)
    # A verdict is waiting, so an endpoint that has been quick is not given long.
    slowest = max((turn.reply.seconds for turn in attempt.turns), default=0)
    patience = max(LEAST_REVIEW_SECONDS, TIMES_SLOWEST_REPLY * slowest)
    timeout = min(patience, task.aids.model_seconds, task.limits.seconds - attempt.seconds)
    if timeout <= 0 or job.cap_reached(task.limits):
        return DONE
    return append(where, ReviewRequested(attempt=patch.attempt, round=patch.round, timeout=timeout))


def judged(job: Job, diff: Blob) -> Submission | None:
    return next((submission for submission in job.submissions if submission.patch.diff == diff), None)


def is_acceptable(submission: Submission) -> bool:
    """No other patch could get a better verdict."""
    return submission.outcome.verdict.passed or submission.outcome.best_possible


def is_clean(submission: Submission) -> bool:
    return is_acceptable(submission) and not submission.flags


def is_proven(submission: Submission) -> bool:
    return submission.outcome.verdict.passed and not submission.flags


def needs_confirmation(job: Job, submission: Submission) -> bool:
    """Among many patches against a flaky bug, one is likely to pass by luck."""
    if submission.confirmation or not submission.validation.verdict.passed or not (job.baseline and job.baseline.flaky):
        return False
    unjudged = [*job.pending.values(), *(asked for asked, _ in job.failures)]
    tried = [other.patch for other in job.submissions] + [entry.event for entry in unjudged]
    return any(isinstance(patch, PatchSubmitted) and patch.diff != submission.patch.diff for patch in tried)


def reason(submission: Submission) -> str:
    if submission.confirmation is None:
        return submission.validation.reason
    if submission.confirmation.verdict.passed:
        return f"confirmed by fresh runs: {submission.confirmation.reason}"
    return f"passed at first, but not in fresh runs: {submission.confirmation.reason}"
