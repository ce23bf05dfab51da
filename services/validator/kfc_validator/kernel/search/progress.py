"""How far a program got along a report's stacks. Pure."""

from collections.abc import Collection, Iterator

from kfc_crash.execution import Execution, Visit
from kfc_crash.report import Frame, Report
from kfc_crash.sightings import is_telling, sightings
from kfc_validator.kernel.machine_code import source_name

_LEAST_WEIGHT = 0.5
_FRAMES = 10
_LINES = 24
_LAST_FUNCTIONS = 15


def stacks_of(report: Report) -> dict[str, dict[str, Frame]]:
    """The functions that say something, innermost first, by the words for their stack."""
    stacks: dict[str, dict[str, Frame]] = {}
    for frame, role, *_ in sightings(report):
        if role.weight >= _LEAST_WEIGHT and is_telling(frame.function, frame.file):
            frames = stacks.setdefault(role.words, {})
            if len(frames) < _FRAMES:
                frames.setdefault(source_name(frame.function), frame)
    return stacks


def functions_of(report: Report) -> set[str]:
    return {name for frames in stacks_of(report).values() for name in frames}


def along(report: Report, symbols: Collection[str], entered: Collection[str], execution: Execution | None) -> str:
    """`symbols` are the kernel's functions. Without an `execution`, all that is known is which were `entered`."""
    visits = {source_name(visit.function): visit for visit in execution.visits()} if execution else {}
    usual = set(map(source_name, execution.usual_functions())) if execution else set()
    knows_inlined = any(visit.file for visit in visits.values())

    def state(name: str, frame: Frame) -> str:
        if name in visits:
            return _ran(visits[name])
        if name in usual:
            return "ran as in an idle guest"
        if name in entered:
            return "ran"
        if name in symbols:
            return "NOT REACHED"
        return "NOT SEEN" if frame.inline and knows_inlined else "not known: it is inlined, or not in this kernel"

    parts = [
        "\n".join([f"Along {words}, from the outside in:", *(f"  {_place(f)}: {state(n, f)}" for n, f in outside_in)])
        for words, frames in stacks_of(report).items()
        if (outside_in := list(reversed(frames.items())))
    ]
    return "\n\n".join([*parts, *(_last(execution) if execution else ())])


def _place(frame: Frame) -> str:
    return f"{frame.function} ({frame.file}:{frame.line})" if frame.file and frame.line else frame.function


def _ran(visit: Visit) -> str:
    if not visit.file:
        return "ran"
    beyond = " beyond those of an idle guest" if visit.is_usual else ""
    return f"ran lines {', '.join(map(str, visit.lines[-_LINES:]))}{beyond}"


def _last(execution: Execution) -> Iterator[str]:
    if path := execution.path()[-_LAST_FUNCTIONS:]:
        yield "\n".join(["The last functions to run code that an idle guest does not:", *(f"  {v}" for v in path)])
