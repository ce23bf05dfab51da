"""What `kfcctl triage` prints."""

import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from kfc.triage import Finding, Precedents
from kfc_crash.blame import is_helper, trusted
from kfc_crash.dumps.values import Overview
from kfc_crash.grouping import Bug, Bugs
from kfc_crash.report import Frame, Report, Stack, Suspect
from kfc_schemas.errors import BadInput
from kfcctl.render import matches
from kfcctl.render.dump import dump_summary
from kfcctl.render.terminal import say

_DETAILED_BUGS = 3
_SUSPECTS = 5
_FRAMES = 8
_SIDE_FRAMES = 4
_SIDE_STACKS = 3
_FILES = 3
_NAME_WIDTH = 44

# The first entry whose words are in the title explains it.
_MEANINGS = {
    "use-after-free": "Memory was used after it had been freed.",
    "out-of-bounds": "An access or index went past the bounds of its object.",
    "invalid-free": "Memory was freed twice, or was never allocated.",
    "uninit-value": "A value was used before anything had been written to it.",
    "infoleak": "Uninitialized kernel memory was copied out of the kernel.",
    "data-race": "Two threads touched the same memory without ordering, and one of them wrote.",
    "null-ptr-deref": "A NULL pointer was followed.",
    "NULL pointer": "A NULL pointer was followed.",
    "paging request": "A pointer led to memory that is not mapped, or not for that use.",
    "general protection": "A pointer was not a valid address. Under KASAN this is often a NULL pointer.",
    "possible deadlock": "Locks were taken in a way that can deadlock, though it need not have this time.",
    "inconsistent lock state": "A lock is taken both in an interrupt and with that interrupt enabled.",
    "suspicious RCU": "RCU was used without the protection that it needs.",
    "sleeping function": "Code that may sleep was called where sleeping is forbidden.",
    "task hung": "A task slept too long. The cause is often whoever holds what it waits for.",
    "rcu detected stall": "A CPU or task kept RCU waiting, usually by looping in the kernel.",
    "lockup in": "A CPU looped in the kernel without letting anything else run.",
    "memory leak": "Memory is still allocated, but nothing points to it.",
    "refcount bug": "A reference was taken on a dead object, or dropped once too often.",
    "corrupted list": "A list's links disagree: an entry was freed, added twice or changed without its lock.",
    "Missing ENDBR": "An indirect call reached a function that was not built to take one.",
    "CFI failure": "An indirect call reached a function of another type.",
    "SError": "A bus reported a failed access, often to a device that is off. The stack may be of a later moment.",
    "stack trace in": "The log holds this stack, but no line that is known to open a crash report.",
    "WARNING in": "A WARN() check failed.",
    "kernel BUG": "A BUG() check failed.",
}
_STACK_NAMES = {"access": "Stack", "interrupt": "Interrupt on top of it", "other": "Another stack"}
_TAINTS = {
    "P": "proprietary module",
    "F": "module loaded by force",
    "M": "machine check",
    "B": "earlier bad page",
    "D": "earlier oops",
    "W": "earlier warning",
    "C": "staging driver",
    "O": "out-of-tree module",
    "E": "unsigned module",
    "L": "soft lockup",
    "K": "live patch",
}


def print_json(findings: Iterable[Finding], precedents: Precedents) -> None:
    """Each line is written piece by piece, as a log may hold more reports than fit in memory."""
    started = False
    for path, finding in findings:
        if not started:
            sys.stdout.write(f'{{"file": {json.dumps(str(path))}, "reports": [')
        if isinstance(finding, Report):
            sys.stdout.write((", " if started else "") + json.dumps(_as_json(finding, precedents), default=_fields))
        elif isinstance(finding, Overview):
            print(f'], "dump": {json.dumps(finding, default=_fields)}}}', flush=True)
        else:
            print(f'], "error": {json.dumps(str(finding))}}}' if finding else "]}", flush=True)
        started = isinstance(finding, Report)


def _fields(value: Any) -> dict[str, Any]:
    """`asdict` copies every value, which takes longer than parsing the report."""
    return {name: getattr(value, name) for name in value.__dataclass_fields__}


def _as_json(report: Report, precedents: Precedents) -> dict[str, Any]:
    fields = {"title": report.title, "key": report.key, "corrupted": report.corrupted} | _fields(report)
    del fields["text"]
    leads = precedents.leads(report)
    return fields if leads is None else fields | {"matches": list(map(matches.as_json, leads))}


def print_summary(findings: Iterable[Finding], precedents: Precedents, *, full: bool, searched: bool) -> None:
    """`searched` says whether a tree or a vmlinux was given."""
    bugs, read, dumps = Bugs(), [], []
    for path, finding in findings:
        if isinstance(finding, Report):
            bugs.add(str(path), finding)
        elif not isinstance(finding, BadInput):
            read.append(str(path))
            if finding:
                dumps.append("\n".join(dump_summary(str(path), finding, full=full)))
    if read or bugs.found:
        say("\n".join(_summary(bugs, read, full=full, searched=searched)))
    for bug in bugs.commonest_first()[: None if full else _DETAILED_BUGS]:
        if leads := precedents.leads(bug.example):
            say("\n".join([f"Past bugs like {bug.example.title}", *matches.lines(leads)]))
    if dumps:
        say("\n\n".join(dumps))


def _summary(bugs: Bugs, files: list[str], *, full: bool, searched: bool) -> Iterator[str]:
    """`files` are those that were read to their end."""
    crashed = {file for bug in bugs.found for file in bug.files}
    quiet = [file for file in files if file not in crashed]
    found = bugs.commonest_first()
    if len(found) > 1:
        total = sum(bug.count for bug in found)
        yield f"{len(found)} bugs in {total} reports from {_count(len(crashed), 'file')}"
        yield from (f"  {bug.count:>4}x  {bug.example.title}" for bug in found)
        if bugs.left_out:
            yield f"  and {_count(bugs.left_out, 'report')} of further bugs; --json lists them all"
        yield ""
    shown = found if full else found[:_DETAILED_BUGS]
    for bug in shown:
        yield from _bug(bug, full=full)
        yield ""
    if len(shown) < len(found):
        yield f"--full shows the other {_count(len(found) - len(shown), 'bug')}."
    if not searched and any(bug.example.suspects and not bug.example.suspects[0].file for bug in shown):
        yield "Frames lack file names. --vmlinux gives files and lines, and --tree files."
    if quiet and not bugs.left_out:
        yield f"No crash found in {_some(quiet, full=full)}."


def _bug(bug: Bug, *, full: bool) -> Iterator[str]:
    report = bug.example
    yield report.title
    if report.not_a_bug:
        yield f"  Probably not a kernel bug. {report.not_a_bug}"
    elif meaning := next((text for words, text in _MEANINGS.items() if words in report.title), None):
        yield f"  {meaning}"
    yield ""
    yield from (f"  | {fact}" for fact in report.facts)
    yield ""
    yield from (f"  {name + ':':<11}{value}" for name, value in _details(bug, full=full) if value)
    for heading, ranked in (("Where to look", report.suspects), ("Functions to read", report.suspect_functions)):
        if suspects := [each for each in ranked if full or each.score >= 0.02][: None if full else _SUSPECTS]:
            yield f"\n  {heading}"
            for suspect in suspects:
                yield f"    {suspect.score:>4.0%}  {_place(suspect)}"
                yield f"          {suspect.reason}"
    # The chain's last link, #0, is the crashing stack over again.
    telling = [each for each in report.stacks if each.role != "other" and not each.heading.startswith("-> #0")]
    for stack in report.stacks if full else telling[: 1 + _SIDE_STACKS]:
        yield from _stack(stack, report, full=full)


def _details(bug: Bug, *, full: bool) -> Iterator[tuple[str, str | None]]:
    report = bug.example
    yield "Corrupted", report.damage
    yield "Log", f"{bug.example_file}:{report.line}"
    if bug.count > 1:
        yield "Seen", f"{bug.count} times, in {_some(list(bug.files), full=full)}"
    yield "Also as", "; ".join(title for title in bug.titles if title != report.title)
    yield "Kernel", report.kernel
    yield "Task", report.task
    yield (
        "Tainted",
        ", ".join(f"{flag} ({_TAINTS[flag]})" if flag in _TAINTS else flag for flag in report.taint if flag != "G"),
    )
    if report.out_of_tree_modules:
        yield "Modules", f"{', '.join(report.out_of_tree_modules)} (out of tree)"
    yield "Guilty", report.guilty_file


def _stack(stack: Stack, report: Report, *, full: bool) -> Iterator[str]:
    heading = "" if stack.role == "access" else stack.heading.partition(", migratetype")[0]
    yield f"\n  {heading or _STACK_NAMES.get(stack.role, 'Stack')}"
    frames = list(stack.frames) if full else trusted(stack.frames)
    shown = frames
    if not full:
        # One helper says what was being done. The rest of them would crowd out the callers.
        own = next((index for index, frame in enumerate(frames) if not is_helper(frame.function)), 0)
        shown = frames[max(own - 1, 0) :][: _FRAMES if stack.role == "access" else _SIDE_FRAMES]
    width = min(max(len(_name(frame)) for frame in shown), _NAME_WIDTH)
    for frame in shown:
        mark = ">" if stack.role == "access" and frame.function == report.function else " "
        yield f"  {mark} {_name(frame):<{width}}  {_at(frame.file, frame.line)}".rstrip()
    if len(shown) < len(frames):
        yield f"    ({_count(len(frames) - len(shown), 'frame')} not shown)"


def _name(frame: Frame) -> str:
    offset = f"+{frame.offset:#x}" if frame.offset is not None and not frame.line else ""
    notes = (" [inline]" if frame.inline else "") + (f" [{frame.module}]" if frame.module else "")
    return f"{'' if frame.reliable else '? '}{frame.function}{offset}{notes}"


def _place(suspect: Suspect) -> str:
    return "  ".join(filter(None, (_at(suspect.file, suspect.line), suspect.function)))


def _at(file: str | None, line: int | None) -> str:
    return f"{file}:{line}" if file and line else file or ""


def _some(files: list[str], *, full: bool) -> str:
    if full or len(files) <= _FILES:
        return ", ".join(files)
    return f"{', '.join(files[:_FILES])} and {len(files) - _FILES} more"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
