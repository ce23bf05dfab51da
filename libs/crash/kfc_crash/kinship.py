"""Whether two reports are of one bug, even under different titles."""

from kfc_crash import functions
from kfc_crash.blame import is_helper, trusted
from kfc_crash.report import Report, same_crash

_PLACE_FRAMES = 2


def same_bug(seen: Report, reported: Report) -> bool:
    """When in doubt they are not: a patch for the one must not pass for a fix of the other."""
    return same_crash(seen, reported) or _inlined_otherwise(seen, reported) or _same_object(seen, reported)


def _inlined_otherwise(seen: Report, reported: Report) -> bool:
    """Another compiler or config inlines other functions, so the title names a neighbour in the stack."""
    frames = [frame for stack in reported.stacks[:1] for frame in trusted(stack.frames)]
    places = [number for number, frame in enumerate(frames) if not frame.inline]
    own = next((rank for rank, place in enumerate(places) if frames[place].function == reported.function), None)
    if own is None or seen.kind != reported.kind:
        return False
    if seen.function in {frame.function for frame in frames[places[own - 1] + 1 if own else 0 : places[own]]}:
        return True
    # A fault in the caller's own code would look the same, unless lines show the reported function inlined there.
    caller = frames[places[own + 1]].function if own + 1 < len(places) else None
    inlined = {frame.function for stack in seen.stacks[:1] for frame in stack.frames if frame.inline}
    return seen.function == caller and reported.function in inlined


def _same_object(seen: Report, reported: Report) -> bool:
    """An object that is freed too early shows wherever it is next used."""
    return all((place := _place(seen, role)) and place == _place(reported, role) for role in ("alloc", "free"))


def _place(report: Report, role: str) -> list[str]:
    frames = (frame for stack in report.stacks if stack.role == role for frame in trusted(stack.frames))
    names = (frame.function for frame in frames if not frame.inline)
    return [name for name in names if not is_helper(name) and name not in functions.ALLOCATORS][:_PLACE_FRAMES]
