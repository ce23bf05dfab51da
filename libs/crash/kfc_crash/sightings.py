"""Where in a report each function is seen, and how to say so truly."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from kfc_crash import functions
from kfc_crash.blame import is_helper, trusted
from kfc_crash.guilt import is_shared
from kfc_crash.report import Frame, Report, Stack


class Role(NamedTuple):
    name: str
    weight: float
    """Roughly, how much such a stack says about the cause."""
    words: str


_ROLES = {
    role.name: role
    for role in (
        Role("access", 1, "the crashing stack"),
        Role("origin", 1, "the stack that made the uninitialized value"),
        Role("race", 1, "the other side of the race"),
        Role("interrupt", 1, "the interrupt that was running"),
        Role("alloc", 0.6, "the stack that allocated the object"),
        Role("free", 0.6, "the stack that freed the object"),
        Role("lock", 0.5, "a stack that took one of the locks"),
        Role("other", 0.2, "another stack of the report"),
    )
}
# The parser's roles are coarser than the kernel's headings.
_BY_HEADING = {
    "page last allocated": Role("page", 0.1, "the stack that last allocated the page"),
    "page last free": Role("page", 0.1, "the stack that last freed the page"),
    "Uninit was stored": Role("stored", 0.5, "a stack that copied the uninitialized value"),
    "ast potentially related": Role("queued", 0.5, "a stack that may have queued work on the object"),
}
_LEAK = Role("access", 1, "the stack that allocated the leaked object")

_MACHINERY = re.compile(
    r"""
      mm/(?:k[am]san/|kfence/|(?:sl[auo]b\w*|kmemleak|page_alloc|page_owner|vmalloc|percpu|mempool|fail\w+)\.[ch])
    | include/linux/(?:slab|gfp|k[am]san|kmemleak|page_owner|instrumented)\w*\.h
    | lib/(?:dump_stack|ubsan|stackdepot|fault-inject)\.c | kernel/(?:kcsan/|(?:kcov|stacktrace|kallsyms)\.c)
    """,
    re.VERBOSE,
)

_WRAPPER = re.compile(r"__(?:x64|x32|ia32|arm64|riscv|s390x?|se)_(?:compat_)?sys_")


class Sighting(NamedTuple):
    frame: Frame
    role: Role
    key: str
    """The file or, in a report without file names, the function."""
    keys_before: int
    """How many others, shared code aside, are further in on that stack."""
    functions_before: int
    """The same for functions."""
    is_innermost: bool

    @property
    def reason(self) -> str:
        if self.is_innermost:
            return f"first on {self.role.words}"
        if not is_own(self.frame.function, self.frame.file):
            return f"shared code on {self.role.words}"
        return f"{'further down' if self.functions_before else 'first past the shared code'} on {self.role.words}"


@lru_cache(maxsize=1 << 12)
def is_machinery(function: str, file: str | None) -> bool:
    """Allocators and detectors. They are on the stacks of nearly all memory bugs, and the cause of nearly none."""
    if function in functions.ALLOCATION or function in functions.REPORTING:
        return not file or is_shared(file)
    return bool(file and _MACHINERY.match(file))


@lru_cache(maxsize=1 << 12)
def is_own(function: str, file: str | None) -> bool:
    return not is_helper(function) and not (file and is_shared(file))


def is_telling(function: str, file: str | None) -> bool:
    """Worth a reader's time as a function. A system call's wrappers have no source of their own."""
    return is_own(function, file) and not is_machinery(function, file) and not _WRAPPER.match(function)


def sightings(report: Report) -> list[Sighting]:
    by_file = any(frame.file for stack in report.stacks for frame in trusted(stack.frames))
    found = []
    for stack in report.stacks:
        role, frames = _role(report, stack), trusted(stack.frames)
        keys: dict[str, int] = {}
        names: dict[str, int] = {}
        for at in range(_past_the_allocator(frames, role), len(frames)):
            frame = frames[at]
            # In a symbolized report, a frame without a file is assembly, or in a module that was not at hand.
            key = frame.file or (frame.function if frame.module or not by_file else None)
            if key is None or is_machinery(frame.function, frame.file):
                continue
            before = keys.get(key, len(keys)), names.get(frame.function, len(names))
            found.append(Sighting(frame, role, key, *before, is_innermost=frame is stack.frames[0]))
            if is_own(frame.function, frame.file):
                keys[key], names[frame.function] = before
    return found


def most_telling(seen: Iterable[Sighting]) -> list[Sighting]:
    """The best first, and one for each kind of stack."""

    def order(each: Sighting) -> tuple[bool, float]:
        return not is_own(each.frame.function, each.frame.file), -each.role.weight / (1 + each.functions_before)

    best: dict[Role, Sighting] = {}
    for each in sorted(seen, key=order):
        best.setdefault(each.role, each)
    return list(best.values())


def _role(report: Report, stack: Stack) -> Role:
    if stack.role == "access" and report.kind == "memory-leak":
        return _LEAK
    return next((role for words, role in _BY_HEADING.items() if words in stack.heading), _ROLES[stack.role])


def _past_the_allocator(frames: Sequence[Frame], role: Role) -> int:
    """These stacks are recorded inside an allocator, whose helpers have all sorts of names and files."""
    if role.name not in ("alloc", "free", "page") and role is not _LEAK:
        return 0
    inside = [at for at, frame in enumerate(frames) if frame.function in functions.ALLOCATION]
    # A page is allocated for the slab, which is an allocator too.
    return inside[-1 if role.name == "page" else 0] if inside else 0
