"""Answering a reply's calls one after another: each goes to the queue that serves it, or is answered here."""

from kfc_agent import challenger_tools, own_tools, search_tools
from kfc_agent.aids import ask_aid
from kfc_agent.history import OVERSIZED, read_arguments
from kfc_agent.moves import Move, address, append, ask
from kfc_agent.own_tools import Answer
from kfc_llm.replies import TRUNCATED
from kfc_schemas.address import AID_QUEUES, Queue
from kfc_schemas.errors import BadCall
from kfc_schemas.events import ToolCall, ToolResult
from kfc_schemas.job import Attempt, Job, Turn
from kfc_schemas.spec import Repair
from kfc_schemas.values import SEARCH, Call
from kfc_text.showing import one_line

REPEAT_WINDOW = 12
REPEATS_RUN = 3
REPEATS_BEFORE_END = 6


def answer_next(job: Job, task: Repair, attempt: Attempt) -> Move:
    turn = attempt.turns[-1]
    index = len(turn.results)
    written = turn.reply.calls[index]
    call = ToolCall(
        attempt=attempt.number,
        step=len(attempt.turns),
        index=index,
        name=written.name,
        arguments=written.arguments,
        diff=attempt.diff,
        timeout=min(task.limits.command_seconds, max(task.limits.seconds - attempt.seconds, 1)),
    )
    # The queue depends on this attempt's past alone, so that all replicas choose the same.
    refusal = _refusal(job, task, attempt, index)
    queue = Queue.INLINE if refusal else _queues(job, attempt.number)[call.name]
    where = address(job, queue, "tool", f"a{call.attempt}", f"s{call.step}", f"c{index}")
    if queue in AID_QUEUES:
        return ask_aid(job, where, call, task.aids.tool_seconds)
    if queue != Queue.INLINE or where.reply not in job.pending:
        return ask(job, where, call)
    try:
        answer = refusal or _inline(job, task, attempt, call)
    except BadCall as mistake:
        answer = Answer(str(mistake), error=True)
    if isinstance(answer, Move):
        return answer
    return append(where.reply, ToolResult(attempt=call.attempt, step=call.step, index=index, **answer._asdict()))


def _inline(job: Job, task: Repair, attempt: Attempt, call: ToolCall) -> Answer | Move:
    if attempt.number == SEARCH:
        return search_tools.run(job, call)
    return challenger_tools.run(job, call) if attempt.challenge else own_tools.run(job, task, call)


def ending(turn: Turn) -> str | None:
    return next((result.ends_attempt for result in turn.results if result.ends_attempt), None)


def has_usable_call(job: Job, turn: Turn) -> bool:
    return any(_mistake(job, turn, index) is None for index in range(len(turn.reply.calls)))


def _queues(job: Job, attempt: int) -> dict[str, str]:
    served = {tool.name: queue for queue, tools in sorted(job.tools.items()) for tool in tools}
    if own := job.attempt(attempt).brief:
        return {tool.name: served.get(tool.name, Queue.INLINE) for tool in own.tools}
    return served | {tool.name: Queue.INLINE for tool in own_tools.SPECS}


def _refusal(job: Job, task: Repair, attempt: Attempt, index: int) -> Answer | None:
    turn = attempt.turns[-1]
    if ending(turn):
        return Answer("Not run: an earlier call ended the attempt.", error=True)
    if mistake := _mistake(job, turn, index):
        return Answer(mistake, error=True)
    call = turn.reply.calls[index]
    times = _repeats(attempt, call) + 1 if task.traits.asks_model else 1
    if times <= REPEATS_RUN:
        return None
    return Answer(
        f"Not run: you have made this same call {times} times on the same tree. Do something else.",
        error=True,
        ends_attempt=f"the model kept repeating one {call.name} call" if times >= REPEATS_BEFORE_END else None,
    )


def _mistake(job: Job, turn: Turn, index: int) -> str | None:
    call = turn.reply.calls[index]
    # Some servers close the JSON of a native call that was cut off, so valid JSON does not show that it is whole.
    if turn.reply.finish_reason == TRUNCATED and call.id and index == len(turn.reply.calls) - 1:
        return "Not run: your reply was cut off at the output limit during this call. Send a shorter one."
    if call.arguments == OVERSIZED:
        return "Not run: the arguments are too long. Do the work in smaller calls."
    arguments, names = read_arguments(call.arguments), _queues(job, turn.request.attempt)
    # Broken JSON in a call written as text can hide its name too.
    if call.name not in names and (call.name or isinstance(arguments, dict)):
        return f"There is no tool named {one_line(call.name, 80)!r}. The tools are: {', '.join(names)}."
    if isinstance(arguments, str):
        return f"Not run: the arguments are not a valid JSON object ({arguments}). Send the call again."
    return None


def _repeats(attempt: Attempt, call: Call) -> int:
    arguments = read_arguments(call.arguments)
    return sum(
        past.call.name == call.name and past.diff == attempt.diff and read_arguments(past.call.arguments) == arguments
        for past in attempt.answered_calls()[-REPEAT_WINDOW:]
    )
