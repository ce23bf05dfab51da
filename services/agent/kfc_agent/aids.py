"""Work that a job can do without: call graphs, history and memory. What fails or comes too late is left out."""

from kfc_agent import patches, sequels
from kfc_agent.moves import DONE, Move, address, outstanding
from kfc_schemas import events as ev
from kfc_schemas.address import Address, Entry, Queue
from kfc_schemas.job import KNOWN_FIX_ATTEMPT, Job
from kfc_schemas.spec import Repair

_SERVING = {"kernel": (Queue.TRACE, Queue.PLANNER), "project": ()}
"""Besides memory, which serves every kind of target."""


def ask_aid(job: Job, where: Address, request: ev.Request, seconds: float) -> Move:
    """The deadline comes first, so that no request is ever in the log without one. A failed request is done."""
    clock = Address(Queue.CLOCK, where.stage, where.slot)
    if move := outstanding(job, where):
        return DONE if move.failure else move
    return Move((Entry(clock, ev.DeadlineSet(seconds=seconds)), Entry(where, request)))


def offer_tools(job: Job, task: Repair) -> list[Move]:
    return [
        ask_aid(job, address(job, queue, "tools", queue), ev.ToolsRequested(), task.aids.seconds)
        for queue in _in_use(job, task)
        if queue not in job.tools
    ]


def try_known_fixes(job: Job, task: Repair) -> Move:
    """One at a time, best match first, until one passes."""
    if task.earlier:
        fixes = sequels.as_it_is(task.earlier)
    elif Queue.PLANNER not in _in_use(job, task):
        return DONE
    elif job.known_fixes:
        fixes = job.known_fixes.fixes
    else:
        return ask_aid(job, address(job, Queue.PLANNER, "known-fixes"), ev.KnownFixesRequested(), task.aids.seconds)
    for number, fix in enumerate(fixes, 1):
        submission = job.judged(fix.diff)
        if submission is None:
            patch = ev.PatchSubmitted(
                attempt=KNOWN_FIX_ATTEMPT, round=number, diff=fix.diff, subject=fix.subject, explanation=fix.explanation
            )
            return patches.validate(job, patch)
        if patches.needs_confirmation(job, submission):
            return patches.confirm(job, submission)
        if patches.is_proven(submission):
            break
    return DONE


def advise(job: Job, task: Repair) -> list[Move]:
    moves = []
    if Queue.PLANNER in _in_use(job, task) and job.plan is None:
        moves.append(ask_aid(job, address(job, Queue.PLANNER, "plan"), ev.PlanRequested(), task.aids.model_seconds))
    if task.aids.memory and task.traits.makes_attempts and job.recalled is None:
        moves.append(ask_aid(job, address(job, Queue.MEMORY, "recall"), ev.MemoryRequested(), task.aids.seconds))
    return moves


def learn(job: Job) -> Move:
    task = job.spec.task
    if not (job.learning and isinstance(task, Repair)):
        return DONE
    return ask_aid(job, address(job, Queue.MEMORY, "learn"), ev.LessonRequested(), task.aids.model_seconds)


def _in_use(job: Job, task: Repair) -> list[Queue]:
    wanted = {Queue.TRACE: task.aids.trace, Queue.PLANNER: task.aids.planner}
    return [queue for queue in _SERVING[job.spec.target.kind] if wanted[queue]]
