"""Having patches judged, by the validator and then by a reviewer."""

import hashlib

import msgspec

from kfc_agent.moves import DONE, Move, address, append, ask, outstanding
from kfc_schemas.address import Queue
from kfc_schemas.events import ComparisonRequested, PatchSubmitted, ReviewRequested
from kfc_schemas.job import KNOWN_FIX_ATTEMPT, Job, Submission
from kfc_schemas.spec import Repair

LEAST_REVIEW_SECONDS = 60
TIMES_SLOWEST_REPLY = 5


def validate(job: Job, patch: PatchSubmitted) -> Move:
    """The slot names the diff, so the log itself refuses a second roll of the dice, whichever attempt asks."""
    stage = "confirm" if patch.confirmation else "validate"
    return ask(job, address(job, Queue.VALIDATOR, stage, f"p{patch.diff.digest[:16]}"), patch)


def confirm(job: Job, submission: Submission) -> Move:
    return validate(job, msgspec.structs.replace(submission.patch, confirmation=True))


def compare(job: Job, request: ComparisonRequested) -> Move:
    """As with a patch, the slot allows a program one roll of the dice."""
    program = hashlib.sha256(request.program.encode()).hexdigest()
    where = address(job, Queue.VALIDATOR, "confirm", f"p{request.diff.digest[:16]}", f"c{program[:16]}")
    return ask(job, where, request)


def hold_to_programs(job: Job, submission: Submission) -> Move:
    """A patch that passes must also pass every program that is held against another patch of the job."""
    patch, run = submission.patch, {each.program for each in submission.comparisons}
    held = (each for other in job.submissions for each in other.comparisons if each.is_held)
    if not (submission.outcome.verdict.passed and (due := next((c for c in held if c.program not in run), None))):
        return DONE
    request = ComparisonRequested(attempt=patch.attempt, diff=patch.diff, program=due.program, objection=due.objection)
    return compare(job, request)


def last_runs(job: Job, submission: Submission) -> Move:
    """What must still be run before the job may end with this patch."""
    return confirm(job, submission) if needs_confirmation(job, submission) else hold_to_programs(job, submission)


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
    if submission.confirmation is None or submission.refutation:
        return submission.outcome.reason
    if submission.confirmation.verdict.passed:
        return f"confirmed by fresh runs: {submission.confirmation.reason}"
    return f"passed at first, but not in fresh runs: {submission.confirmation.reason}"
