"""One attempt: ask the model, answer its calls, and stop at a cap."""

import math
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from kfc_agent import calls, challenger_tools
from kfc_agent.compaction import fit
from kfc_agent.moves import DONE, Move, address, append, outstanding
from kfc_agent.templates import render
from kfc_agent.text_calls import written_as_text
from kfc_llm.replies import TRUNCATED
from kfc_schemas import events as ev
from kfc_schemas.address import Address, Queue
from kfc_schemas.codex import CodexOrder
from kfc_schemas.job import Attempt, Job
from kfc_schemas.spec import Limits, Repair
from kfc_schemas.values import SEARCH, ToolMode

MAX_UNUSABLE_REPLIES = 5
MAX_OVERFLOWS_PER_STEP = 5
TEXT_REPLIES_BEFORE_FALLBACK = 2
WARN_AT_STEPS_LEFT = (5, 2, 1)
ROUNDS_RETOLD = 4
LAST_WORD_SECONDS = 240

_UP_TO_DATE = (
    "[The kernel is ready. The task at the top is now up to date, and there may be more tools. "
    "Read it again: the crash that it shows is the one to fix.]"
)


def seat_of(task: Repair) -> Queue:
    """Where the replies come from."""
    if task.traits.awaits_caller:
        return Queue.EXTERNAL
    return Queue.CODEX if task.traits.has_own_loop else Queue.MODEL


def in_our_loop(task: Repair) -> Repair:
    """Another program's loop has only the tools of a patch's author."""
    return replace(task, driver="model") if task.traits.has_own_loop else task


def advance_challenge(job: Job, task: Repair, attempt: Attempt) -> Move:
    """A verdict does not fail for want of a challenge. What was left undone is said with it."""
    if attempt.end_reason is not None or attempt.challenge is None:
        return DONE
    budget = attempt.challenge.budget
    if challenger_tools.may_yet_object(job, attempt):
        # A run that has been paid for is not lost for want of one reply.
        steps, seconds = (
            max(budget.steps, attempt.replies + 1),
            max(budget.seconds, attempt.seconds + LAST_WORD_SECONDS),
        )
        budget = replace(budget, steps=steps, seconds=seconds, dollars=math.inf)
        attempt = replace(attempt, challenge=replace(attempt.challenge, budget=budget))
    limits = replace(task.limits, steps=budget.steps, seconds=budget.seconds)
    move = advance(job, replace(in_our_loop(task), limits=limits), attempt)
    return end(job, attempt, f"it could not go on: {move.failure.message}") if move.failure else move


def advance(job: Job, task: Repair, attempt: Attempt) -> Move:
    if attempt.turns:
        turn = attempt.turns[-1]
        if len(turn.results) < len(turn.reply.calls):
            return calls.answer_next(job, task, attempt)
        if not (turn.reply.calls or turn.reply.codex) and turn.correction is None:
            return _correct(job, attempt)
    step = len(attempt.turns) + 1
    resent = len(_refusals(attempt))
    where = address(job, seat_of(task), "model", f"a{attempt.number}", f"s{step}", *([f"r{resent}"] if resent else []))
    if move := outstanding(job, where):
        return move
    if attempt.end_reason is not None:
        return DONE
    if reason := _concluded(job, task, attempt) or _spent(job, task.limits, attempt):
        return end(job, attempt, reason)
    if task.traits.has_own_loop:
        return _next_codex_round(job, task.limits, attempt, where)
    early = job.brief_of(attempt.number) is job.early_brief
    update = _UP_TO_DATE if attempt.turns and attempt.turns[-1].request.early and not early else ""
    warning = _notice(attempt, task.limits.steps - len(attempt.turns)) if attempt.turns else ""
    request = ev.ModelRequested(
        attempt=attempt.number,
        step=step,
        mode=_mode(task, attempt),
        timeout=task.limits.seconds - attempt.seconds if task.traits.asks_model else None,
        notice=f"{update} {warning}".strip(),
        early=early,
    )
    fitted = fit(job, task.limits, request)
    return append(where, fitted) if fitted else end(job, attempt, _overflow(attempt))


def _next_codex_round(job: Job, limits: Limits, attempt: Attempt, where: Address) -> Move:
    """Codex keeps nothing from the rounds before, so the last few are retold."""
    if attempt.turns and (last := attempt.turns[-1].reply.codex) and last.ending:
        return end(job, attempt, last.ending)
    assert job.brief
    prompt = render("codex", task=job.brief.task, rounds=attempt.turns[-ROUNDS_RETOLD:])
    order = CodexOrder(prompt=prompt, diff=attempt.diff, replies=limits.steps - attempt.replies)
    step, seconds = len(attempt.turns) + 1, limits.seconds - attempt.seconds
    return append(where, ev.ModelRequested(attempt=attempt.number, step=step, timeout=seconds, codex=order))


def _mode(task: Repair, attempt: Attempt) -> ToolMode:
    if task.tool_mode != "auto":
        return task.tool_mode
    if not task.traits.asks_model:
        return "native"
    if any(refusal.reply.kind == "no-native-tools" for refusal in attempt.refusals):
        return "text"
    # A server may drop the tools without a word. They stay on offer, since the model may only have been slow to start.
    before_native_call = takewhile(lambda turn: not turn.reply.calls or written_as_text(turn.reply), attempt.turns)
    in_text = sum(turn.reply.finish_reason != TRUNCATED for turn in before_native_call)
    return "mixed" if in_text >= TEXT_REPLIES_BEFORE_FALLBACK else "native"


def _notice(attempt: Attempt, steps_left: int) -> str:
    if steps_left not in WARN_AT_STEPS_LEFT:
        return ""
    left = "This is your last reply" if steps_left == 1 else f"You have {steps_left} replies left"
    return f"[{left}. {_words(attempt).lost} is lost.]"


class _Words(NamedTuple):
    work: str
    lost: str


def _words(attempt: Attempt) -> _Words:
    if attempt.number == SEARCH:
        return _Words("run_program to try a program", "A program that is not run")
    if attempt.challenge:
        return _Words("compare to run a program", "A fault that no run has shown")
    return _Words("submit when the fix is in the tree", "An edit that is not submitted")


def _correct(job: Job, attempt: Attempt) -> Move:
    reply = attempt.turns[-1].reply
    if reply.finish_reason == TRUNCATED:
        text = "Your reply was cut off at the output limit before it held a whole call. Write less, and call a tool."
    elif reply.finish_reason == "content_filter":
        text = "The provider's content filter withheld your reply. Go on with a tool call."
    else:
        text = f"Your reply held no tool call. Call a tool: {_words(attempt).work}, or give_up to stop."
    step = len(attempt.turns)
    where = address(job, Queue.AGENT, "correct", f"a{attempt.number}", f"s{step}")
    return append(where, ev.ModelCorrected(attempt=attempt.number, step=step, text=text))


def _concluded(job: Job, task: Repair, attempt: Attempt) -> str | None:
    if attempt.turns and (reason := calls.ending(attempt.turns[-1])):
        return reason
    refusals = _refusals(attempt)
    for refusal in refusals:
        if refusal.kind == "trajectory-ended":
            return refusal.message
        if refusal.kind == "timeout":
            return _out_of_time(task.limits)
    if sum(refusal.kind == "context-overflow" for refusal in refusals) >= MAX_OVERFLOWS_PER_STEP:
        return _overflow(attempt)
    unusable = takewhile(lambda turn: not calls.has_usable_call(job, turn), reversed(attempt.turns))
    if task.traits.asks_model and len(list(unusable)) >= MAX_UNUSABLE_REPLIES:
        return f"the model gave {MAX_UNUSABLE_REPLIES} replies in a row with no usable tool call"
    return None


def _spent(job: Job, limits: Limits, attempt: Attempt) -> str | None:
    if reason := job.cap_reached(limits):
        return reason
    dollars = round(sum(turn.reply.usage.dollars or 0 for turn in attempt.turns), 9)
    if attempt.challenge and 0 < dollars >= attempt.challenge.budget.dollars:
        return f"its share of the cost cap, ${attempt.challenge.budget.dollars:.2f}, was spent"
    if attempt.replies >= limits.steps:
        return f"the step cap of {limits.steps} was reached"
    if attempt.seconds >= limits.seconds:
        return _out_of_time(limits)
    return None


def _out_of_time(limits: Limits) -> str:
    return f"the time cap of {limits.seconds:g} s was reached"


def _overflow(attempt: Attempt) -> str:
    said = next(refusal.message for refusal in reversed(_refusals(attempt)) if refusal.kind == "context-overflow")
    return f"context overflow: the request does not fit the model even when compacted ({said})"


def _refusals(attempt: Attempt) -> list[ev.ModelRefused]:
    """Of the step that has no reply yet."""
    return [refusal.reply for refusal in attempt.refusals if refusal.request.step > len(attempt.turns)]


def end(job: Job, attempt: Attempt, reason: str) -> Move:
    where = address(job, Queue.AGENT, "attempt", f"a{attempt.number}")
    return append(where, ev.AttemptEnded(attempt=attempt.number, reason=reason))
