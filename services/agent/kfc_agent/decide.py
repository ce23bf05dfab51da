"""The whole course of a job, as a pure function of its state.

Replicas may decide on different prefixes of the log. That is safe because an event's address follows from its cause:
two replicas that disagree compete for one address, or one of them appends an event that the fold ignores.
"""

from kfc_agent import aids, attempts, bisecting, challenges, choice, head_start, patches, search, sequels
from kfc_agent.moves import DONE, Move, address, ask
from kfc_schemas import events as ev
from kfc_schemas.address import Entry, Queue, end_of
from kfc_schemas.job import Job, Submission
from kfc_schemas.spec import Bisect, Repair, Reproduce, Validate
from kfc_schemas.values import Verdict

TOOL_QUEUES = (Queue.SANDBOX, Queue.COMPILER)
"""Each is asked which tools it serves."""


def decide(job: Job) -> list[Entry]:
    if job.end is not None:
        return _entries(aids.learn(job))
    if job.baseline is not None and job.baseline.verdict is not None:
        return _end(job, ev.JobFinished(verdict=job.baseline.verdict, reason=job.baseline.reason))
    match task := job.spec.task:
        case Validate():
            return _validate(job, task)
        case Reproduce() if not job.is_searching:
            return _end(job, search.outcome(job))
        case Bisect():
            move = bisecting.advance(job, task) if job.baseline else _baseline(job)
            return _end(job, bisecting.outcome(job.bisection.blame)) if move == DONE else _follow(job, move)
        case Repair():
            preparations = _preparations(job, task)
            if any(move != DONE for move in preparations):
                return _follow(job, *preparations)
            if (searching := search.advance(job, task)) != DONE:
                return _follow(job, searching)
            return _repair(job, task) if job.brief else _open(job, task)


def _baseline(job: Job) -> Move:
    return DONE if job.baseline else ask(job, address(job, Queue.VALIDATOR, "baseline"), ev.BaselineRequested())


def _preparations(job: Job, task: Repair) -> list[Move]:
    """What must be in the log before the first patch or model request, in stages."""
    if task.traits.uses_model and not (task.endpoint_checked or job.endpoint):
        return [ask(job, address(job, attempts.seat_of(task), "endpoint"), ev.EndpointCheckRequested())]
    if job.brief or (job.search and job.is_searching) or not task.traits.makes_attempts:
        return [_baseline(job)]
    # What the validator can offer depends on what the baseline left, such as a dump.
    unasked = [queue for queue in TOOL_QUEUES if queue not in job.tools and (job.baseline or queue != Queue.COMPILER)]
    again = ["again"] if job.reproducer else []
    offers = [ask(job, address(job, queue, "tools", queue, *again), ev.ToolsRequested()) for queue in unasked]
    return [_baseline(job), *offers, *aids.offer_tools(job, task), *head_start.moves(job, task)]


def _open(job: Job, task: Repair) -> list[Entry]:
    """From the baseline to the brief. A known fix that passes ends the job before any model is asked."""
    known = aids.try_known_fixes(job, task)
    if known != DONE:
        return _follow(job, known)
    if (bisection := bisecting.advance(job, task.bisect)) != DONE:
        return _follow(job, bisection)
    best = choice.best(job)
    if best and (sequels.stands(job, best) if task.earlier else patches.is_proven(best)):
        return _finish(job, best)
    if end := sequels.dead_end(job, task):
        return _end(job, end)
    advice = aids.advise(job, task)
    if any(move.active for move in advice):
        return _entries(*advice)
    if task.traits.makes_attempts:
        return _follow(job, ask(job, address(job, Queue.MODEL, "brief"), ev.BriefRequested()))
    if best:
        return _finish(job, best)
    found = "no known fix mends this crash" if job.submissions else "history has no fix for this crash that applies"
    return _end(job, ev.JobFinished(verdict=Verdict.NO_PATCH, reason=f"{found}, and no model was asked"))


def _validate(job: Job, task: Validate) -> list[Entry]:
    if job.baseline is None:
        return _follow(job, _baseline(job))
    if job.submissions:
        return _finish(job, job.submissions[0])
    return _follow(job, patches.validate(job, ev.PatchSubmitted(attempt=1, round=1, diff=task.patch)))


def _repair(job: Job, task: Repair) -> list[Entry]:
    moves = {number: attempts.advance(job, task, job.attempt(number)) for number in range(1, task.attempts + 1)}
    moves |= {number: attempts.advance_challenge(job, task, each) for number, each in job.challenges.items()}
    best = choice.best(job)
    if best and _is_final(job, task, best) and not task.all_attempts:
        if (runs := patches.last_runs(job, best)) != DONE:
            moves[0] = runs
        else:
            # Whoever submitted the patch hears the verdict first.
            authors = [move for number, move in moves.items() if job.attempt(number).diff == best.patch.diff]
            free = [entry for entry in _entries(*authors) if entry.address.queue in (Queue.INLINE, Queue.AGENT)]
            return free or _finish(job, best)
    if any(move.active for move in moves.values()):
        return _entries(*moves.values())
    return _conclude(job, best, [move for move in moves.values() if move.failure])


def _is_final(job: Job, task: Repair, submission: Submission) -> bool:
    """Other attempts may better a patch that met objections. Remarks are for its author alone to mend."""
    is_tidied = not submission.remarks or job.attempt(submission.patch.attempt).end_reason is not None
    is_unopposed = not (submission.objections or challenges.scrutiny(job, task, submission).active)
    return patches.is_clean(submission) and is_tidied and is_unopposed


def _conclude(job: Job, best: Submission | None, stalled: list[Move]) -> list[Entry]:
    """Every attempt has ended or is stalled."""
    if best and (runs := patches.last_runs(job, best)) != DONE:
        return _follow(job, runs)
    # An outage must not settle the job on a patch that a stalled attempt could still better.
    if best and (patches.is_clean(best) or not stalled):
        return _finish(job, best)
    if stalled:
        return _follow(job, *stalled)
    reasons = dict.fromkeys(attempt.end_reason or "" for _, attempt in sorted(job.attempts.items()))
    return _end(job, ev.JobFinished(verdict=Verdict.NO_PATCH, reason="; ".join(reasons) or "no attempt was made"))


def _follow(job: Job, *moves: Move) -> list[Entry]:
    """For work that the job cannot do without."""
    failure = next((move.failure for move in moves if move.failure), None)
    return _end(job, ev.JobFailed(kind=failure.kind, message=failure.message)) if failure else _entries(*moves)


def _entries(*moves: Move) -> list[Entry]:
    """Two attempts may ask for the same validation."""
    first: dict[object, Entry] = {}
    for move in moves:
        for entry in move.entries:
            first.setdefault(entry.address, entry)
    return list(first.values())


def _finish(job: Job, chosen: Submission) -> list[Entry]:
    finished = ev.JobFinished(
        verdict=chosen.outcome.verdict,
        reason=patches.reason(chosen),
        flags=chosen.flags,
        attempt=chosen.patch.attempt,
        round=chosen.patch.round,
        patch=chosen.patch.diff,
        choice=choice.why(job, chosen),
    )
    return _end(job, finished)


def _end(job: Job, event: ev.JobEnd) -> list[Entry]:
    return [Entry(end_of(job.epoch), event)]
