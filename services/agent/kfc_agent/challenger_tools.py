"""`compare`, `object` and `give_up`, which the job's decisions answer for a challenger."""

from pydantic import BaseModel, Field

from kfc_agent import patches
from kfc_agent.moves import Move, address, append
from kfc_agent.own_tools import GIVE_UP, Answer, GiveUpArgs
from kfc_bus.tools import describe, parse_arguments
from kfc_schemas.address import Queue
from kfc_schemas.challenges import Comparison
from kfc_schemas.errors import BadCall
from kfc_schemas.events import ComparisonRequested, ObjectionRaised, ToolCall
from kfc_schemas.job import Attempt, Job, Submission
from kfc_text.showing import one_line

MAX_PROGRAM_CHARS = 6000
"""So that the author is shown all of it, beside what it did."""


class CompareArgs(BaseModel, extra="forbid"):
    program: str = Field(
        min_length=1,
        max_length=MAX_PROGRAM_CHARS,
        description="C source for a kernel, or a shell script for a project. It exits with 0 if all is well.",
    )


class ObjectArgs(BaseModel, extra="forbid"):
    reason: str = Field(min_length=1, description="What says that the program expects the right thing, in a sentence.")


COMPARE = describe("compare", "As the challenger, run a program with and without the patch.", CompareArgs)
OBJECT = describe("object", "As the challenger, hold the last program that you compared against the patch.", ObjectArgs)
SPECS = (COMPARE, OBJECT, describe(GIVE_UP.name, "Stop, when you see no other way to break the patch.", GiveUpArgs))

_IF_SO = {
    "changed-behaviour": "A right fix often refuses what used to be accepted. If this use is valid",
    "other-crash": "The runs do not show that the patch is to blame for this crash. If the source does",
    "fails-on-both": "No run can tell whether this is the bug. If it is the same fault, and the test is right",
}


def run(job: Job, call: ToolCall) -> Answer | Move:
    attempt, submission = job.attempt(call.attempt), job.challenged(call.attempt)
    assert submission
    if call.name == COMPARE.name:
        return _compare(job, call, attempt, submission)
    if call.name == OBJECT.name:
        return _object(job, call, attempt, submission)
    reason = one_line(parse_arguments(call.name, GiveUpArgs, call.arguments).reason)
    return Answer("The challenge is over.", ends_attempt=f"it gave up: {reason or 'no reason given'}")


def _compare(job: Job, call: ToolCall, attempt: Attempt, submission: Submission) -> Answer | Move:
    program, left = parse_arguments(call.name, CompareArgs, call.arguments).program, _left(attempt, submission)
    if (comparison := _of(submission, program)) is None:
        if "\0" in program:
            raise BadCall("A program cannot hold a NUL character. Write it as an escape.")
        if not left:
            raise BadCall("No more programs can be run. Object to the last one, or give up.")
        request = ComparisonRequested(attempt=call.attempt, diff=submission.patch.diff, program=program)
        return patches.compare(job, request)
    done = comparison.done
    told = f"The program {done.reason}.\n\n{done.detail}".strip()
    if done.verdict:
        return Answer(f"{told}\n\nThat refutes the patch: {done.verdict}.", ends_attempt="it refuted the patch")
    if done.sign:
        return Answer(f"{told}\n\n{_IF_SO[done.sign]}, call object now. Programs left: {left}.")
    return _go_on(f"{told}\n\nThat is nothing against the patch.", left, error=not done.ran)


def _object(job: Job, call: ToolCall, attempt: Attempt, submission: Submission) -> Answer | Move:
    reason = one_line(parse_arguments(call.name, ObjectArgs, call.arguments).reason)
    _, last = _last_compared(attempt, submission)
    if not reason:
        raise BadCall("Give the reason. The patch's author and a person will read it.")
    if not (last and last.done.sign):
        raise BadCall("Only what a run shows counts, and your last program showed nothing against the patch.")
    if last.objection:
        return _go_on("The program will go to the patch's author, with your reason.", _left(attempt, submission))
    where = address(job, Queue.AGENT, "object", f"a{call.attempt}", f"s{call.step}", f"c{call.index}")
    return append(where, ObjectionRaised(attempt=call.attempt, program=last.done.program, text=reason))


def may_yet_object(job: Job, attempt: Attempt) -> bool:
    """The last reply's program showed something, and the challenger has had no chance to say what it makes of that."""
    submission = job.challenged(attempt.number)
    step, last = _last_compared(attempt, submission) if submission else (0, None)
    return bool(last and last.done.sign and not last.objection and step == len(attempt.turns))


def _last_compared(attempt: Attempt, submission: Submission) -> tuple[int, Comparison | None]:
    """With its step."""
    for call, _, result in reversed(attempt.answered_calls()):
        if call.name == COMPARE.name and not result.error:
            return result.step, _of(submission, parse_arguments(call.name, CompareArgs, call.arguments).program)
    return 0, None


def _left(attempt: Attempt, submission: Submission) -> int:
    assert attempt.challenge
    budget, used = attempt.challenge.budget, sum(c.done.ran and not c.is_inherited for c in submission.comparisons)
    return budget.programs - used if attempt.seconds < budget.seconds else 0


def _go_on(text: str, left: int, *, error: bool = False) -> Answer:
    if left:
        return Answer(f"{text} Programs left: {left}. If you see no other fault, call give_up.", error)
    return Answer(text, error, ends_attempt="its programs or its time were used up")


def _of(submission: Submission, program: str) -> Comparison | None:
    return next((each for each in submission.comparisons if each.program == program), None)
