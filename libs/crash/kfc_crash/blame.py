"""Choosing the function that a title names."""

from collections.abc import Sequence

from kfc_crash import functions
from kfc_crash.patterns import compiled
from kfc_crash.report import Frame
from kfc_crash.rules import Blame, Rule


def is_helper(function: str) -> bool:
    return _is_library(function) or function in functions.ALLOCATOR_INTERNALS


def _is_library(function: str) -> bool:
    return function in functions.REPORTING or function in functions.TRAPS or function in functions.HELPERS


def trusted(frames: Sequence[Frame]) -> list[Frame]:
    """A kernel without an unwinder doubts every frame but the program counter, and then they are all there is."""
    reliable = [frame for frame in frames if frame.reliable]
    if sum(not frame.inline for frame in reliable) > 1:
        return reliable
    # What lies at the very end of one function is a pointer to the next, and no return address.
    return [frame for frame in frames if frame.reliable or not frame.size or frame.offset != frame.size] or list(frames)


def culprit(rule: Rule, frames: Sequence[Frame]) -> list[str]:
    """Return the names of the function to blame, best first, or none."""
    # Inlined frames are left out, so that a report has the same title before and after it is symbolized.
    called = [frame.function for frame in trusted(frames) if not frame.inline]
    names = [name for name in called if not _passes_on(rule, name)]
    if called and rule.blame is Blame.CALLER and is_helper(called[0]) and not _is_library(called[0]):
        return called[:1]
    if not names:
        # With nothing beneath it, the trap handler itself has gone wrong.
        traps = (frame.function for frame in trusted(frames) if frame.function in functions.TRAPS)
        return [name for name in traps if name not in functions.REPORTING][:1]
    if rule.blame in (Blame.WAITER, Blame.ENTRY) and rule.kind != "stack-overflow":
        for family, members in functions.FAMILIES.items():
            if names[0] in members:
                return [family, names[0]]
    return functions.spellings(_handler(names) if rule.blame is Blame.ENTRY else names[0])


def _passes_on(rule: Rule, name: str) -> bool:
    return bool(
        is_helper(name)
        or (rule.helpers and compiled(rule.helpers).fullmatch(name))
        or (rule.blame is Blame.WAITER and name in functions.WAITS)
        or (rule.blame is Blame.ALLOCATOR and ("alloc" in name or name in functions.ALLOCATORS))
    )


def _handler(names: list[str]) -> str:
    for index, name in enumerate(names[1:]):
        # A 32-bit entry point that only passes the call on is not the handler.
        if name in functions.DISPATCHERS or name.replace("compat_", "") == names[index] != name:
            return names[index]
    return names[0]
