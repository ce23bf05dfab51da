"""Letting the attempts read the source, going by the user's report, while the baseline is built and measured.

They begin on an early brief, and carry on under the real one. What they spend is lost if the crash does not reproduce.
"""

from msgspec.structs import replace

from kfc_agent import aids, attempts, own_tools
from kfc_agent.moves import DONE, Move, address, ask
from kfc_schemas import events as ev
from kfc_schemas.address import Queue
from kfc_schemas.job import Attempt, Job
from kfc_schemas.spec import KernelTarget, Repair

SHARE_OF_STEPS = 5
SHARE_OF_SPENDING = 10
"""One part in this many, of the caps on tokens and dollars."""


def moves(job: Job, task: Repair) -> list[Move]:
    """A failure here ends no job that has yet to get its baseline."""
    target = job.spec.target
    is_possible = isinstance(target, KernelTarget) and target.report and task.traits.asks_model and not task.single_shot
    # What the search finds would change the whole task.
    if (
        job.baseline
        or job.is_searching
        or task.earlier
        or not (task.head_start and is_possible and task.limits.steps >= SHARE_OF_STEPS)
    ):
        return []
    return [Move(move.entries) for move in _moves(job, task)]


def _moves(job: Job, task: Repair) -> list[Move]:
    if Queue.SANDBOX not in job.tools or any(move.active for move in aids.offer_tools(job, task)):
        return []
    if task.aids.planner and job.early_fixes is None:
        where = address(job, Queue.PLANNER, "known-fixes", "early")
        if (search := aids.ask_aid(job, where, ev.KnownFixesRequested(early=True), task.aids.seconds)) != DONE:
            return [search]
    if job.early_fixes and job.early_fixes.fixes:
        # One that passes ends the job, and then no model has been paid.
        return []
    if job.early_brief is None:
        return [ask(job, address(job, Queue.MODEL, "brief", "early"), ev.BriefRequested(early=True))]
    at_hand = {tool.name for tool in job.early_brief.tools} - {tool.name for tool in own_tools.SPECS}
    every = map(job.attempt, range(1, task.attempts + 1))
    return [attempts.advance(job, task, each) for each in every if _may_go_on(job, task, each, at_hand)]


def _may_go_on(job: Job, task: Repair, attempt: Attempt, at_hand: set[str]) -> bool:
    """Any other call waits for all tools to be known, so that its answer does not depend on when it was made."""
    if attempt.turns and (unanswered := (turn := attempt.turns[-1]).reply.calls[len(turn.results) :]):
        return unanswered[0].name in at_hand
    limits = task.limits
    share = replace(limits, dollars=limits.dollars / SHARE_OF_SPENDING, tokens=limits.tokens // SHARE_OF_SPENDING)
    return attempt.replies < limits.steps // SHARE_OF_STEPS and not job.cap_reached(share)
