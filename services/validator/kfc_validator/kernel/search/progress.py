"""How far a program got along a report's stacks. Pure."""

from collections.abc import Collection, Iterator
from posixpath import dirname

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
    if knows_inlined:
        parts.append(
            "Lines are in the order in which they first ran. Only those that follow a branch or call are known."
        )
    return "\n\n".join([*parts, *(_nearby(report, execution) if execution else ())])


def _place(frame: Frame) -> str:
    return f"{frame.function} ({frame.file}:{frame.line})" if frame.file and frame.line else frame.function


def _ran(visit: Visit) -> str:
    if not visit.file:
        return "ran"
    beyond = " beyond those of an idle guest" if visit.is_usual else ""
    return f"ran line{'s' * (len(visit.lines) > 1)} {', '.join(map(str, visit.lines[-_LINES:]))}{beyond}"


def _nearby(report: Report, execution: Execution) -> Iterator[str]:
    """Where a call turned back. Elsewhere, background work such as writeback would drown that."""
    known, usual = functions_of(report), execution.usual_functions()
    frames = (frame for frames in stacks_of(report).values() for frame in frames.values())
    folders = {dirname(frame.file) for frame in frames if frame.file and frame.function not in usual}

    def is_near(visit: Visit) -> bool:
        return dirname(visit.file) in folders if visit.file and folders else not visit.is_usual

    if near := [visit for visit in execution.path() if is_near(visit) and source_name(visit.function) not in known]:
        heading = "Other functions nearby that ran code which an idle guest does not, the last at the end:"
        yield "\n".join([heading, *(f"  {visit}" for visit in near[-_LAST_FUNCTIONS:])])
