"""The search for a reproducer. It takes the course of an attempt, whose tools are answered in `search_tools`."""

from msgspec.structs import replace

from kfc_agent import attempts
from kfc_agent.moves import DONE, Move, address, ask
from kfc_schemas import events as ev
from kfc_schemas.address import Queue
from kfc_schemas.job import Job
from kfc_schemas.spec import Repair, Reproduce
from kfc_schemas.values import SEARCH, Verdict

SHARE_IN_A_REPAIR = 0.5
"""Of the job's tokens and dollars. The rest is for the patch."""


def advance(job: Job, task: Repair) -> Move:
    if not job.is_searching:
        return DONE
    if job.search is None:
        return ask(job, address(job, Queue.MODEL, "brief", "search"), ev.SearchRequested(attempt=SEARCH))
    limits, is_repair = task.limits, not isinstance(task, Reproduce)
    if is_repair:
        share = SHARE_IN_A_REPAIR
        limits = replace(limits, dollars=limits.dollars * share, tokens=int(limits.tokens * share))
    move = attempts.advance(job, replace(attempts.in_our_loop(task), limits=limits), job.search)
    # A kernel that cannot boot, or a provider that will not write such programs, still allows a patch.
    if is_repair and move.failure and move.failure.kind == "input":
        return attempts.end(job, job.search, f"it could not go on: {move.failure.message}")
    return move


def outcome(job: Job) -> ev.JobFinished:
    """Of a job that was only to search."""
    if job.reproducer:
        return ev.JobFinished(verdict=Verdict.REPRODUCED, reason=job.reproducer.rate)
    return ev.JobFinished(verdict=Verdict.NOT_REPRODUCED, reason=job.search_failure or "no search was made")
