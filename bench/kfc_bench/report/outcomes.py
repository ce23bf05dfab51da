"""What came of one job, as far as the figures need it."""

from dataclasses import dataclass, replace
from typing import Literal

from kfc_bench.ledger import GRADE, Ledger, Slot, event_at
from kfc_bench.sets.common import files_of
from kfc_bus.service import Blobs
from kfc_schemas import events as ev
from kfc_schemas.address import AID_QUEUES, Queue
from kfc_schemas.bench import Arm, Grade, RealFix
from kfc_schemas.job import Job
from kfc_schemas.values import Usage, Verdict

State = Literal["scored", "not-reproduced", "infrastructure", "bad-input", "unavailable", "cancelled", "unfinished"]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    bug: str
    arm: Arm
    sample: int
    state: State
    kind: str = ""
    job: str | None = None
    verdict: str | None = None
    reason: str = ""
    flags: tuple[str, ...] = ()
    has_patch: bool = False
    built: bool = False
    passed_at: int | None = None
    """The step at which a patch first passed, if the job's verdict is a pass."""
    files_hit: int = 0
    files_to_hit: int = 0
    grade: Grade | Literal["unusable"] | None = None
    grade_reason: str = ""
    steps: int = 0
    usage: Usage = Usage()  # noqa: RUF009 (it is frozen)
    grading_usage: Usage = Usage()  # noqa: RUF009
    aids_used: tuple[str, ...] = ()
    """Those that gave the job something."""
    aid_failed: bool = False
    replayed: bool = False


async def outcome_of(ledger: Ledger, slot: Slot, blobs: Blobs) -> Outcome:
    bug = ledger.fetched.get(slot.bug)
    outcome = Outcome(bug=slot.bug, arm=slot.arm, sample=slot.sample, state="unfinished", kind=bug.kind if bug else "")
    if not (bug and (job := await ledger.log.job(slot.job))):
        if not (refusals := ledger.refusals[slot.bug]):
            return replace(outcome, reason="not started")
        state: State = "unavailable" if refusals[-1].kind == "input" else "infrastructure"
        return replace(outcome, state=state, reason=refusals[-1].message)
    outcome = replace(outcome, job=job.id, steps=job.steps, usage=job.usage)
    match end := job.end:
        case None:
            return replace(outcome, reason="not finished")
        case ev.JobCancelled():
            return replace(outcome, state="cancelled", reason="it was cancelled")
        case ev.JobFailed():
            return replace(outcome, state="bad-input" if end.kind == "input" else end.kind, reason=end.message)
    outcome = replace(outcome, verdict=end.verdict.value, reason=end.reason, flags=end.flags)
    if job.baseline is None or job.baseline.verdict:
        return replace(outcome, state="not-reproduced")
    outcome = _scored(outcome, job, end, bug.fix, await blobs.get(end.patch) if end.patch else b"")
    if not (graded := await event_at(ledger.log, job.id, GRADE, ev.PatchGraded)):
        return outcome
    return replace(outcome, grade=graded.grade or "unusable", grade_reason=graded.reason, grading_usage=graded.usage)


def _scored(outcome: Outcome, job: Job, end: ev.JobFinished, fix: RealFix, patch: bytes) -> Outcome:
    chosen = job.submission(end.attempt, end.round)
    passes = [each.patch.step for each in job.submissions if each.outcome.verdict.passed]
    replies = [turn.reply for attempt in job.attempts.values() for turn in attempt.turns]
    trace_tools = {tool.name for tool in job.tools.get(Queue.TRACE, ())}
    used = {
        "planner": (job.plan and job.plan.cases) or (job.known_fixes and job.known_fixes.fixes),
        "trace": any(call.name in trace_tools for reply in replies for call in reply.calls),
        "memory": job.recalled and job.recalled.lessons,
    }
    return replace(
        outcome,
        state="scored",
        has_patch=end.patch is not None,
        built=chosen is not None and _was_built(chosen.outcome),
        passed_at=min(passes) if end.verdict.passed else None,
        files_hit=len(set(fix.files).intersection(files_of(patch))),
        files_to_hit=len(fix.files),
        aids_used=tuple(name for name, gave in used.items() if gave),
        aid_failed=any(asked.address.queue in AID_QUEUES for asked, _ in job.failures),
        replayed=any(reply.model in ("replay", "external") for reply in replies),
    )


def _was_built(outcome: ev.ValidationDone) -> bool:
    if outcome.verdict is Verdict.INVALID:
        return outcome.evidence is not None and outcome.evidence.findings is not None
    return outcome.verdict not in (Verdict.DOES_NOT_APPLY, Verdict.BUILD_FAILED)
