"""`submit` and `give_up`, which the job's decisions answer themselves."""

from typing import NamedTuple

from pydantic import BaseModel, Field

from kfc_agent import challenges, patches
from kfc_agent.moves import DONE, Move
from kfc_bus.tools import MAX_OUTPUT_CHARS, describe, parse_arguments
from kfc_schemas.earlier import Response, Revision
from kfc_schemas.errors import BadCall
from kfc_schemas.events import PatchSubmitted, ToolCall
from kfc_schemas.job import Job, Submission
from kfc_schemas.spec import Repair
from kfc_schemas.values import ToolSpec, Verdict
from kfc_text.showing import clip, one_line


class SubmitArgs(BaseModel):
    subject: str = Field(description="The commit's subject: `subsystem: summary`, within 75 characters.")
    explanation: str = Field(description="The commit's body: how the bug arises, and why the change removes it.")


class RevisedArgs(SubmitArgs):
    changes: list[str] = Field(description="For a revision: each change since the last version, in a line.")
    replies: list[str] = Field(description="For a revision: one for each comment, in order; empty if it needs none.")


class GiveUpArgs(BaseModel):
    reason: str = ""


SUBMIT = describe("submit", "Have your changes to the tree built and tested. Returns the verdict.", SubmitArgs)
SUBMIT_REVISED = describe(SUBMIT.name, SUBMIT.description, RevisedArgs)
GIVE_UP = describe("give_up", "Stop, when you see no way to a better patch.", GiveUpArgs)
SPECS = (SUBMIT, GIVE_UP)

_ADVICE = {
    Verdict.SAME_CRASH: "They missed the cause. Check your theory against the report, and undo what did not help.",
    Verdict.DIFFERENT_CRASH: "Work out whether they cause this crash or uncover more of the same bug, and mend that.",
    Verdict.REGRESSION: "They break what used to work. Find a fix that keeps it working.",
    Verdict.BOOT_FAILED: "The kernel needs the code that they change in order to boot. Find what they broke.",
    Verdict.BUILD_FAILED: "Mend the build error.",
    Verdict.CLEANFIX: "They fix some of the tests and break none. Keep them, and mend the rest.",
    Verdict.NOISEFIX: "They break what used to work. Find a fix that keeps it working.",
    Verdict.NONEFIX: "They missed the cause. Check your theory against the output, and undo what did not help.",
    Verdict.NEGFIX: "They fix nothing and break other tests. Undo them, and look for the cause again.",
    Verdict.INVALID: "They cannot be judged as they are. Mend that, and leave the tests and how they run alone.",
}


class Answer(NamedTuple):
    output: str
    error: bool = False
    ends_attempt: str | None = None


def specs_for(job: Job) -> tuple[ToolSpec, ...]:
    return (SUBMIT_REVISED, GIVE_UP) if isinstance(job.earlier, Revision) else SPECS


def run(job: Job, task: Repair, call: ToolCall) -> Answer | Move:
    """A `Move` when the answer has to wait for the validator or the review."""
    if call.name == SUBMIT.name:
        return _submit(job, task, call)
    reason = one_line(parse_arguments(call.name, GiveUpArgs, call.arguments).reason)
    return Answer("The attempt is over.", ends_attempt=f"the model gave up: {reason or 'no reason given'}")


def _submit(job: Job, task: Repair, call: ToolCall) -> Answer | Move:
    args = parse_arguments(call.name, SubmitArgs, call.arguments)
    if call.diff is None:
        raise BadCall("There is nothing to submit: the tree is unchanged. Edit the source first.")
    response = _response(job.earlier, call) if isinstance(job.earlier, Revision) else None
    rounds = sum(submission.patch.attempt == call.attempt for submission in job.submissions)
    submission = job.judged(call.diff)
    if submission is None:
        patch = PatchSubmitted(
            attempt=call.attempt,
            round=rounds + 1,
            diff=call.diff,
            subject=one_line(args.subject),
            explanation=args.explanation.strip(),
            step=call.step,
            index=call.index,
            response=response,
        )
        return patches.validate(job, patch)
    if patches.is_clean(submission) and not task.all_attempts and patches.needs_confirmation(job, submission):
        # This patch would end the job. If it only got lucky, the model should get another round.
        return patches.confirm(job, submission)
    if (runs := patches.hold_to_programs(job, submission)) != DONE:
        return runs
    if (scrutiny := challenges.scrutiny(job, task, submission)).active:
        return scrutiny
    advice, ends_attempt = _next_round(job, task, call, submission, task.limits.rounds - rounds)
    text = "\n\n".join(filter(None, (_report(call, submission), advice)))
    return Answer(text, error=not patches.is_acceptable(submission), ends_attempt=ends_attempt)


def _response(revision: Revision, call: ToolCall) -> Response:
    args = parse_arguments(call.name, RevisedArgs, call.arguments)
    changes = tuple(filter(None, (one_line(change).lstrip("-* ") for change in args.changes)))
    if len(args.replies) != len(revision.comments):
        raise BadCall(f"replies must have {len(revision.comments)} entries, one for each comment in order.")
    if not changes and call.diff != revision.start:
        raise BadCall("The code differs from the last version's, so changes must say how.")
    return Response(changes=changes, replies=tuple(reply.strip() for reply in args.replies))


def _report(call: ToolCall, submission: Submission) -> str:
    patch = submission.patch
    lines = [f"Verdict: {submission.outcome.verdict} ({patches.reason(submission)})"]
    if (patch.attempt, patch.step, patch.index) != (call.attempt, call.step, call.index):
        lines.append("This exact patch was judged before, and was not run again.")
    lines += [f"Flag: {flag}" for flag in submission.flags]
    # One with a challenger's program is told below, with the program.
    held = [each for each in submission.comparisons if each.is_held]
    lines += [str(claim) for claim in submission.claims if claim.program not in [each.done.program for each in held]]
    lines += [f"Objection: {objection}" for objection in submission.objections]
    if patches.is_acceptable(submission):
        lines += [f"Remark: {remark}" for remark in submission.remarks]
    if submission.outcome.detail:
        lines += ["", submission.outcome.detail]
    lines += [f"\n{each.evidence}" for each in held if not submission.refutation]
    return clip("\n".join(lines), MAX_OUTPUT_CHARS)


def _next_round(
    job: Job, task: Repair, call: ToolCall, submission: Submission, rounds_left: int
) -> tuple[str, str | None]:
    """What the model should do now, and the reason if its attempt is over."""
    passed, criticism = patches.is_acceptable(submission), _criticism(submission)
    if passed and not criticism:
        return "", "its patch passed" if submission.outcome.verdict.passed else "its patch builds"
    if passed and _was_told(job, call):
        if submission.flags:
            return "The patch stands, with its flags.", "the model stood by its flagged patch"
        return "The patch stands.", "the model stood by its patch"
    if rounds_left <= 0:
        return "No submissions are left.", f"the round cap of {task.limits.rounds} was reached"
    if passed:
        return (
            f"{criticism} and submit again, or submit it unchanged to stand by it. "
            f"It is kept unless a better one passes. Submissions left: {rounds_left}.",
            None,
        )
    advice = _ADVICE.get(submission.outcome.verdict, "Improve them.")
    if submission.refutation:
        advice = "The reproducer is quiet, but not the program above. Find what they miss: later patches run it too."
    change = submission.outcome.evidence and submission.outcome.evidence.failure_change
    if change and submission.outcome.verdict == Verdict.NONEFIX:
        advice = f"They may be part of the fix, since the failure changed: {change}. Mend the rest."
    return f"Your changes are still in the tree. {advice} Then submit again. Submissions left: {rounds_left}.", None


def _criticism(submission: Submission) -> str:
    if any(each.is_held for each in submission.comparisons):
        return (
            "Later patches run that program too. It may expect what is wrong, such as a use that a right fix refuses: "
            "never weaken the fix for that. If it shows a real fault, mend it"
        )
    if submission.flags:
        return "The flags suggest that the patch hides the symptom. Fix the root cause"
    if submission.objections:
        return "A reviewer who saw only part of the source objects. Check each point, mend what holds,"
    return "A maintainer would send the patch back for these remarks. Mend them" if submission.remarks else ""


def _was_told(job: Job, call: ToolCall) -> bool:
    return any(
        past.call.name == SUBMIT.name and past.diff == call.diff and not past.result.error
        for past in job.attempt(call.attempt).answered_calls()
    )
