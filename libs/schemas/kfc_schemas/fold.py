"""Job state as a pure fold over the job's events."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from kfc_schemas import events as ev
from kfc_schemas.address import AID_QUEUES, Entry, Queue, Record
from kfc_schemas.challenges import Comparison
from kfc_schemas.job import KNOWN_FIX_ATTEMPT, Attempt, Job, Refusal, Submission, Turn
from kfc_schemas.programs import Candidate, Reproducer
from kfc_schemas.spec import Repair, Task
from kfc_schemas.values import SEARCH, Blob, Usage
from kfc_schemas.wire import Wire


def fold(records: Iterable[Record], job: Job | None = None) -> Job | None:
    for record in records:
        job = evolve(job, record)
    return job


def evolve(job: Job | None, record: Record) -> Job | None:
    if job is None:
        if not isinstance(record.event, ev.CrashSubmitted):
            return None
        wire = _first_wire(record.event.task)
        return Job(record.job, record.event, record.at, record.seq, record.seq, record.at, wire=wire)
    if record.seq <= job.last_seq:
        return job
    return _apply(replace(job, last_seq=record.seq, updated_at=record.at), record)


def _first_wire(task: Task) -> Wire:
    if not isinstance(task, Repair):
        return Wire()
    return Wire(model=task.model or "", protocol=task.protocol, effort=task.reasoning_effort)


def _apply(job: Job, record: Record) -> Job:
    match event := record.event:
        case ev.ModelRequested() if job.attempt(event.attempt).end_reason is not None:
            # From a replica that had not yet seen the budget run out.
            return job
        case ev.Request() if job.is_current(record.address):
            return replace(job, pending={**job.pending, record.address.reply: Entry(record.address, event)})
        case ev.Reply():
            return _settle(job, record, event)
        case ev.ModelCorrected() if len(job.attempt(event.attempt).turns) == event.step:
            attempt = job.attempt(event.attempt)
            return _with(job, _with_last_turn(attempt, replace(attempt.turns[-1], correction=event.text)))
        case ev.BisectionEnded():
            return replace(job, bisection=replace(job.bisection, blame=event.blame))
        case ev.CodexEvent():
            return _billed(job, event.usage)
        case ev.AttemptEnded():
            return _ended(job, event.attempt, event.reason)
        case ev.ObjectionRaised() if challenged := job.challenged(event.attempt):
            held = (
                replace(each, objection=event.text) if each.done.program == event.program else each
                for each in challenged.comparisons
            )
            return _amended(job, challenged, comparisons=tuple(held))
        case ev.JobFinished() | ev.JobFailed() | ev.JobCancelled() if job.end is None and job.is_current(
            record.address
        ):
            return replace(job, end=event)
        case ev.JobResumed():
            return replace(job, epoch=job.epoch + 1, pending={}, failures=(), end=None)
        case _:
            return job


def _billed(job: Job, usage: Usage) -> Job:
    return replace(job, usage=job.usage + usage, known_dollars=job.known_dollars + (usage.dollars or 0))


def _settle(job: Job, record: Record, reply: ev.Reply) -> Job:
    if isinstance(reply, ev.Billed):
        # A reply that came too late to be used was still paid for.
        job = _billed(job, reply.usage)
    asked = job.pending.get(record.address)
    if asked is None:
        return job
    job = replace(job, pending={address: entry for address, entry in job.pending.items() if entry is not asked})
    if isinstance(reply, ev.EndpointChecked | ev.ModelReplied | ev.ModelRefused | ev.ReviewDone) and reply.wire:
        job = replace(job, wire=reply.wire)
    match asked.event, reply:
        case ev.ToolCall() as call, ev.WorkFailed(message=message) if asked.address.queue in AID_QUEUES:
            output = f"The tool {call.name} failed ({message}). Go on without it."
            result = ev.ToolResult(attempt=call.attempt, step=call.step, index=call.index, output=output, error=True)
            return _with(job, _advanced(job.attempt(call.attempt), call, result))
        case ev.ReviewRequested() as wanted, ev.WorkFailed(message=message):
            return _reviewed(job, ev.ReviewDone(attempt=wanted.attempt, round=wanted.round, problem=message))
        case ev.ChallengeRequested() as challenge, ev.BriefReady() | ev.WorkFailed():
            return _challenged(job, challenge, reply)
        case ev.ComparisonRequested() as compared, ev.ComparisonDone() as done:
            return _compared(job, compared, done)
        case _, ev.ReviewDone() as review:
            return _reviewed(job, review)
        case _, ev.WorkFailed() as failure:
            return replace(job, failures=(*job.failures, (asked, failure)))
        case _ if _is_of_the_search(asked.event):
            return _charged(_searched(job, asked.event, reply), SEARCH, reply.seconds)
        case _, ev.ToolsOffered(tools=tools):
            return replace(job, tools={**job.tools, asked.address.queue: tools})
        case ev.PatchSubmitted() as patch, ev.ValidationDone() as validation:
            return _judged(job, patch, validation)
        case ev.ModelRequested() | ev.ToolCall() as request, _:
            return _with(job, _advanced(job.attempt(request.attempt), request, reply))
        case _:
            return _prepared(job, reply, early=getattr(asked.event, "early", False))


def _prepared(job: Job, reply: ev.Reply, *, early: bool) -> Job:
    match reply:
        case ev.EndpointChecked():
            return replace(job, endpoint=reply)
        case ev.BaselineDone():
            return replace(job, baseline=reply)
        case ev.CommitsListed():
            return replace(job, bisection=replace(job.bisection, lines=(*job.bisection.lines, reply.line)))
        case ev.ProbeDone():
            return replace(job, bisection=replace(job.bisection, probes=(*job.bisection.probes, reply.probe)))
        case ev.KnownFixesFound():
            return replace(job, early_fixes=reply) if early else replace(job, known_fixes=reply)
        case ev.PlanReady():
            return replace(job, plan=reply)
        case ev.MemoryRecalled():
            return replace(job, recalled=reply)
        case ev.BriefReady():
            return replace(job, early_brief=reply) if early else replace(job, brief=reply)
        case ev.LessonLearned():
            return replace(job, learned=reply)
        case _:
            return job


def _advanced(attempt: Attempt, request: ev.Request, reply: ev.Reply) -> Attempt:
    attempt = replace(attempt, seconds=attempt.seconds + reply.seconds)
    match request, reply:
        case ev.ModelRequested() as asked, ev.ModelReplied() as replied:
            diff = replied.codex.diff if replied.codex else attempt.diff
            return replace(attempt, turns=(*attempt.turns, Turn(asked, replied)), diff=diff)
        case ev.ModelRequested() as asked, ev.ModelRefused() as refused:
            return replace(attempt, refusals=(*attempt.refusals, Refusal(asked, refused)))
        case ev.ToolCall(), ev.ToolResult() as result if attempt.turns:
            if result.diff is not None:
                attempt = replace(attempt, diff=result.diff if result.diff.size else None)
            turn = attempt.turns[-1]
            return _with_last_turn(attempt, replace(turn, results=(*turn.results, result)))
        case _:
            return attempt


def _judged(job: Job, patch: ev.PatchSubmitted, validation: ev.ValidationDone) -> Job:
    job = _charged(job, patch.attempt, validation.seconds)
    if not patch.confirmation:
        return replace(job, submissions=(*job.submissions, Submission(patch, validation)))
    return _amended(job, job.submission(patch.attempt, patch.round), confirmation=validation)


def _reviewed(job: Job, review: ev.ReviewDone) -> Job:
    return _amended(job, job.submission(review.attempt, review.round), review=review)


def _challenged(job: Job, challenge: ev.ChallengeRequested, reply: ev.Reply) -> Job:
    brief = reply if isinstance(reply, ev.BriefReady) else None
    job = _with(job, Attempt(challenge.attempt, diff=challenge.diff, challenge=challenge, brief=brief))
    if isinstance(reply, ev.WorkFailed):
        return _ended(job, challenge.attempt, f"it could not start: {reply.message}")
    return job


def _compared(job: Job, request: ev.ComparisonRequested, done: ev.ComparisonDone) -> Job:
    if (submission := job.judged(request.diff)) is None:
        return job
    comparison = Comparison(request.program, done, request.objection, is_inherited=request.attempt >= 0)
    job = _amended(job, submission, comparisons=(*submission.comparisons, comparison))
    return _charged(job, request.attempt, done.seconds)


def _is_of_the_search(request: ev.Event) -> bool:
    is_measuring = isinstance(request, ev.BaselineRequested) and request.repro is not None
    return is_measuring or isinstance(request, ev.SearchRequested | ev.ProgramSubmitted | ev.ShrinkRequested)


def _searched(job: Job, request: ev.Event, reply: ev.Reply) -> Job:
    match request, reply:
        case ev.SearchRequested(), ev.BriefReady() as brief:
            return _with(job, Attempt(SEARCH, brief=brief))
        case ev.ProgramSubmitted() as program, ev.ProgramRan() as ran:
            return replace(job, candidates=(*job.candidates, Candidate(program, ran)))
        case ev.ShrinkRequested(), ev.ProgramShrunk() as shrunk:
            return _with_last_candidate(job, shrunk=shrunk)
        case ev.BaselineRequested(repro=Blob() as repro), ev.BaselineDone(verdict=None) as done:
            # With a reproducer, the validator has more tools to offer.
            tools = {queue: offered for queue, offered in job.tools.items() if queue != Queue.COMPILER}
            return replace(job, baseline=done, reproducer=Reproducer.of(job.candidates[-1], repro, done), tools=tools)
        case ev.BaselineRequested(repro=Blob() as repro), _:
            return _with_last_candidate(job, missed=(*job.candidates[-1].missed, repro))
        case _:
            return job


def _with_last_candidate(job: Job, **changes: Any) -> Job:
    return replace(job, candidates=(*job.candidates[:-1], replace(job.candidates[-1], **changes)))


def _ended(job: Job, number: int, reason: str) -> Job:
    """A challenger's time counts as that of the patch's author."""
    attempt, challenged = job.attempt(number), job.challenged(number)
    job = _with(job, replace(attempt, end_reason=reason))
    if challenged is None:
        return job
    return _charged(_amended(job, challenged, challenge_end=reason), challenged.patch.attempt, attempt.seconds)


def _charged(job: Job, number: int, seconds: float) -> Job:
    attempt = job.attempt(number)
    return job if number == KNOWN_FIX_ATTEMPT else _with(job, replace(attempt, seconds=attempt.seconds + seconds))


def _amended(job: Job, submission: Submission | None, **changes: Any) -> Job:
    return replace(job, submissions=tuple(replace(s, **changes) if s is submission else s for s in job.submissions))


def _with(job: Job, attempt: Attempt) -> Job:
    if attempt.number == SEARCH:
        return replace(job, search=attempt)
    if attempt.number < 0:
        return replace(job, challenges={**job.challenges, attempt.number: attempt})
    return replace(job, attempts={**job.attempts, attempt.number: attempt})


def _with_last_turn(attempt: Attempt, turn: Turn) -> Attempt:
    return replace(attempt, turns=(*attempt.turns[:-1], turn))
