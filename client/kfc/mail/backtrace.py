"""A kernel's report, trimmed for a commit message as `submitting-patches.rst` asks."""

import re
import textwrap
from collections.abc import Collection, Sequence
from itertools import takewhile

from kfc.mail.prose import WIDTH, single_line
from kfc_crash import functions
from kfc_crash.report import Frame, Report

_NOUNS = {
    "memory-leak": "leak",
    "KCSAN": "race",
    **dict.fromkeys(("hung-task", "rcu-stall", "soft-lockup", "hard-lockup"), "hang"),
    **dict.fromkeys(("WARNING", "lockdep", "refcount", "UBSAN"), "warning"),
}
_FRAMES = {"access": 8, "alloc": 4, "free": 4, "origin": 4, "race": 4, "lock": 4}
_STACKS = 3
_BEYOND_INTEREST = re.compile(r"do_syscall_|entry_SYSCALL|x64_sys_call|ret_from_fork|kthread$|(syscall_)?exit_to_user")
_LIBRARY = (functions.HELPERS, functions.WAITS)
_ABOUT_THE_SLAB = re.compile(r"which belongs|The buggy address|(?:allocated |freed )?\d+-byte region")
_TRIMMINGS = (
    (r"\+0x\w+/0x\w+(?: \S+:\d+)?|CPU: \d+ PID: \d+ |^[0-9a-f]{16} (?=\()| by task \S+$", ""),
    (r"(?<= )/src/", ""),
    # checkpatch takes a bare address for a commit.
    (r"(?<!\S)(?=[0-9a-f]{12,}\b)", "0x"),
)


def quoted(report: Report, patched: Collection[str]) -> str:
    """The kernel's own words, which people search for, and the stacks. `patched` are paths, whose frames all stay."""
    said = [_trimmed(fact) for fact in report.facts if not _ABOUT_THE_SLAB.match(fact)] or [single_line(report.title)]
    lines = [line for text in said for line in textwrap.wrap(text, WIDTH - 2, subsequent_indent="  ")]
    is_leak = report.kind == "memory-leak"
    stacks = [stack for stack in report.stacks if stack.role in _FRAMES]
    # Lockdep's chain needs every link, and its last is the stack of the access.
    chain = [stack for stack in stacks if stack.heading.startswith("-> #")]
    for stack in chain or stacks[:_STACKS]:
        frames = _telling(stack.frames, patched, of_memory=is_leak or stack.role in ("alloc", "free", "origin"))
        own = single_line(stack.heading).rstrip(":") or stack.role
        heading = own if stack.role != "access" else "backtrace" if is_leak else "Call Trace"
        if shown := frames[: _FRAMES[stack.role]]:
            lines += ["", f"{heading[: WIDTH - 3]}:", *(f" {_frame_line(frame)}" for frame in shown)]
    return f"The {_NOUNS.get(report.kind, 'crash')}, trimmed:\n\n" + textwrap.indent("\n".join(lines), "  ")


def _trimmed(fact: str) -> str:
    for pattern, replacement in _TRIMMINGS:
        fact = re.sub(pattern, replacement, fact)
    return single_line(fact)


def _telling(frames: Sequence[Frame], patched: Collection[str], *, of_memory: bool) -> list[Frame]:
    """From the code that called the library to the way into the kernel.

    The library's outermost function says what that code did, unless the stack's heading already does.
    """
    kept: list[Frame] = []
    for frame in frames:
        if frame.reliable and kept and _BEYOND_INTEREST.match(frame.function):
            break
        is_wrapper = kept and functions.spellings(frame.function)[0] == functions.spellings(kept[-1].function)[0]
        if frame.reliable and frame.function not in functions.REPORTING and not is_wrapper:
            kept.append(frame)
    library = (*_LIBRARY, functions.ALLOCATORS) if of_memory else _LIBRARY
    inside = len([*takewhile(lambda f: f.file not in patched and any(f.function in each for each in library), kept)])
    return kept[inside if of_memory else max(inside - 1, 0) :] or kept


def _frame_line(frame: Frame) -> str:
    located = f"{frame.function} {frame.file}:{frame.line}"
    return located if frame.file and frame.line and len(located) <= WIDTH - 3 else frame.function
