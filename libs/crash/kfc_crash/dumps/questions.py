"""Answering one question about a dump, in text."""

from collections.abc import Iterator
from functools import partial

import drgn
from drgn.helpers.linux.sched import task_cpu

from kfc_crash.dumps.expressions import evaluate
from kfc_crash.dumps.reading import Dump, as_text
from kfc_crash.dumps.values import OPTIMIZED_OUT, Question, Task
from kfc_schemas.errors import BadCall
from kfc_text.showing import one_line

_MAX_PRINTED_BYTES = 1 << 15
_DMESG_LINES = 120


def answer(dump: Dump, question: Question) -> str:
    """Raises `BadCall` for whatever the dump cannot tell."""
    try:
        return "\n".join(_answer(dump, question))
    except BadCall:
        raise
    except drgn.ObjectAbsentError:
        raise BadCall("That variable is optimized out here. A caller's or callee's frame may have it.") from None
    except drgn.FaultError as fault:
        raise BadCall(f"The address {fault.address:#x} is not mapped, or not in the dump.") from None
    except Exception as error:
        raise BadCall(f"Cannot read that: {one_line(str(error))}") from None


def _answer(dump: Dump, question: Question) -> Iterator[str]:
    match question.action:
        case "stack":
            yield from _stack(dump.describe(_task(dump, question.pid)))
        case "frame":
            frame = dump.live(_frame(dump, question), variables=True)
            yield frame.describe(question.frame or 0)
            yield from list(frame.variables()) or ["It has no variables."]
        case "print":
            yield _printed(dump, question)
        case "cpus":
            for task in dump.running():
                yield from _stack(dump.describe(task))
        case "tasks":
            yield "    pid S name"
            yield from dump.tasks()
        case "dmesg":
            lines = [line for line in dump.dmesg().splitlines() if question.expression in line]
            if len(lines) > _DMESG_LINES:
                yield f"The last {_DMESG_LINES} of {len(lines)} lines. Give `expression` to search the others."
            yield from lines[-_DMESG_LINES:] or ["No line holds that text."]


def _stack(task: Task) -> Iterator[str]:
    yield task.heading
    yield from map(task.describe_frame, range(len(task.frames)))


def _task(dump: Dump, pid: int | None) -> drgn.Object:
    task = dump.crashed if pid is None else dump.task(pid)
    if task is None:
        problem = "The kernel had not panicked, so give a `pid`" if pid is None else f"No task has the pid {pid}"
        raise BadCall(f"{problem}. The actions `cpus` and `tasks` list them.")
    return task


def _frame(dump: Dump, question: Question) -> drgn.StackFrame:
    frames = dump.frames(_task(dump, question.pid))
    if question.frame is None or question.frame >= len(frames):
        raise BadCall(f"Give `frame`, from 0 to {len(frames) - 1}, as the action `stack` numbers them.")
    return frames[question.frame]


def _printed(dump: Dump, question: Question) -> str:
    if not question.expression.strip():
        raise BadCall("Give `expression`, such as `*file` or `current->mm`.")
    scope = partial(_variable, dump, question)
    value = evaluate(question.expression, dump.program, scope, lambda: task_cpu(_task(dump, question.pid)))
    if value.absent_:
        return f"{OPTIMIZED_OUT}; a caller's or callee's frame may have it"
    if value.type_.kind is not drgn.TypeKind.FUNCTION and drgn.sizeof(value) > _MAX_PRINTED_BYTES:
        raise BadCall(f"That {value.type_.type_name()} is too large to print. Ask for a member or an element.")
    return as_text(value)


def _variable(dump: Dump, question: Question, name: str) -> drgn.Object:
    if name == "current":
        return _task(dump, question.pid)
    if question.frame is not None and name in (frame := _frame(dump, question)):
        return frame[name]
    try:
        return dump.program[name]
    except KeyError:
        hint = "For a local variable, give `frame`." if question.frame is None else "The action `frame` lists them."
        raise BadCall(f"There is no variable named {name}. {hint}") from None
