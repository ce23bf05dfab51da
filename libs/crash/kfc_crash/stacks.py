"""Sorting a report's frames into its separate stacks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kfc_crash import functions
from kfc_crash.frames import Printed
from kfc_crash.report import Frame, Stack

# A group's name is the stack's role. Of the `trace` stacks, one becomes `access` and the rest `other`.
_HEADINGS = re.compile(
    r"""\s*(?:rcu:\ )?(?:
      (?P<untitled>Call\ [Tt]race:|[Bb]acktrace:|backtrace\ \(crc)
    | (?P<trace>stack\ backtrace:|NMI\ backtrace\ for|Task\ dump\ for\ CPU|Stack\ dump\ where\ RCU)
    | (?P<alloc>Allocated(?:\ by\ task|:)|allocated\ by\ task|INFO:\ Allocated\ in|page\ last\ allocated)
    | (?P<free>Freed(?:\ by\ task|:)|freed\ by\ task|INFO:\ Freed\ in|page\ last\ free)
    | (?P<origin>Uninit\ was\ |Local\ variable\ |Origin:)
    | (?P<lock>->\ \#\d+\ |\{[\w-]+\}\ state\ was\ registered|\.\.\.\ (?:which\ became|acquired\ at)
        |[A-Z][A-Z\ -]+\ at:$|\.\.\.\ key\ |INFO:\ task\ .*\ likely\ (?:owned|last\ held))
    | (?P<race>(?:read|write|read-write|assert\ no\ \w+)\ (?:\([\w\ ,]+\)\ )?to\ 0x)
    | (?P<other>(?:Second\ to\ l|L)ast\ (?:potentially\ related|call_rcu)|RCU\ grace-period\ kthread\ stack
        |rcu_\w+\ kthread\ starved|Preemption\ disabled\ at|.{0,60}(?:\ in\ frame|\ created\ by):$|CPU\ ?\d+:\ stopping
        |Showing\ all\ locks)
    )""",
    re.VERBOSE,
)
_MACHINERY_DEPTH = 20
"""How far from the top the frames that print a report can reach."""


@dataclass
class _Draft:
    role: str
    heading: str = ""
    head: list[Frame] = field(default_factory=list)
    """Where the CPU was, from the registers that precede the trace."""
    calls: list[Frame] = field(default_factory=list)
    pending: list[Frame] = field(default_factory=list)
    """The same from later registers: an interrupted function if the trace goes on, and otherwise a repeat."""

    @property
    def is_stray(self) -> bool:
        """A lone frame is the wrapped end of a header, or all that could be read of a running task."""
        return sum(not frame.inline for frame in self.calls) < 2

    def add(self, printed: Printed) -> None:
        if printed.is_pc:
            place = self.pending if self.calls else self.head
            if place and not place[-1].inline:
                place.clear()
            place.append(printed.frame)
        else:
            self.calls += [*self.pending, printed.frame]
            self.pending.clear()

    @property
    def is_injection(self) -> bool:
        """An injected fault prints a stack too, and may do so in the midst of another task's report."""
        names = (frame.function for frame in self.calls if frame.reliable and not frame.inline)
        return not self.head and next((name for name in names if "dump_stack" not in name), "").startswith(
            "should_fail"
        )

    def frames(self) -> list[Frame]:
        """Most traces hold the program counter again, behind the trap handler."""
        if self.head:
            names = _names(self.calls)[: _MACHINERY_DEPTH * 2]
            for index, (name, frame) in enumerate(zip(names, self.calls, strict=False)):
                if (name, frame.offset) == (self.head[-1].function, self.head[-1].offset):
                    return [*self.head, *self.calls[index + 1 :]]
        return [*self.head, *self.calls]


def _names(frames: list[Frame]) -> list[str]:
    """Empty for a frame that the unwinder doubts, unless it doubts them all."""
    has_unwinder = any(frame.reliable for frame in frames[1:])
    return [frame.function if frame.reliable or not has_unwinder else "" for frame in frames]


def split_stacks(
    lines: list[str], frames: list[Printed | None], site: Frame | None, *, stall: bool
) -> tuple[Stack, ...]:
    """Return the stacks, `access` first. `site` is the function that the report's header names."""
    drafts = [_Draft("trace")]
    link = None
    for text, printed in zip(lines, frames, strict=True):
        draft = drafts[-1]
        if printed:
            # powerpc doubts its first frame, but the link register may bear it out.
            is_borne_out = text.endswith("(unreliable)") and printed.frame.function == link
            draft.add(Printed(replace(printed.frame, reliable=True), False) if is_borne_out else printed)
        elif text.startswith("LR ["):
            link = text.partition("] ")[2].lstrip(".").partition("+")[0].partition(".")[0]
        elif not (heading := _HEADINGS.match(text)):
            continue
        elif heading.lastgroup != "untitled":
            drafts.append(_Draft(str(heading.lastgroup), text.strip().removeprefix("rcu: ").rstrip(":")))
        elif draft.calls or draft.heading.startswith("Preemption"):
            drafts.append(_Draft("trace", head=draft.pending or (draft.head if draft.is_stray else [])))
    # A stray frame, or registers with no trace, count only when there is nothing better.
    found = [draft for draft in drafts if draft.calls] or [draft for draft in drafts if draft.head]
    traces = [draft for role in ("race", "trace") for draft in found if draft.role == role]
    main = min(traces, key=lambda draft: (draft.is_stray, draft.is_injection), default=None)
    stacks = [
        Stack("other" if draft.role == "trace" else draft.role, tuple(draft.frames()), draft.heading)
        for draft in found
        if draft is not main and (draft.heading or not draft.is_stray)
    ]
    if main:
        interrupt, access = _parted_at_the_tick(main.frames(), stall=stall)
        stacks[:0] = [Stack("access", tuple(_from_the_fault(access, site)), main.heading)]
        stacks[1:1] = [Stack("interrupt", tuple(interrupt))] if interrupt else []
    return tuple(replace(stack, frames=tuple(_without_machinery(stack.frames))) for stack in stacks)


def _parted_at_the_tick(frames: list[Frame], *, stall: bool) -> tuple[list[Frame], list[Frame]]:
    """Return the timer interrupt's own work, unless that is only to report the stall, and what it interrupted."""
    names = _names(frames)
    detector = next((index for index, name in enumerate(names) if name in functions.STALL_DETECTORS), None)
    if detector is None and not stall:
        return [], frames
    entries = (index for index in range(detector or 0, len(names)) if names[index] in functions.TICK_ENTRIES)
    entry = next(entries, detector)
    if entry is None or entry + 1 == len(frames):
        return [], frames
    return frames[:entry] if detector is None else [], frames[entry + 1 :]


def _from_the_fault(frames: list[Frame], site: Frame | None) -> list[Frame]:
    names = _names(frames)
    if site and site.function in names[: _MACHINERY_DEPTH * 2]:
        start = names.index(site.function)
        while start and frames[start - 1].inline:
            start -= 1
        return frames[start:]
    printers = [index for index, name in enumerate(names[:_MACHINERY_DEPTH]) if name in functions.PRINTERS]
    if not printers:
        return frames
    start = printers[-1] + 1
    # What shows a stack or panics, and is named for a fault, does so for its caller. A checker's caller does neither.
    while names[printers[-1]].startswith(("dump_stack", "panic")) and start < len(names) - 1:
        if not (frames[start].inline or not names[start] or names[start] in functions.COMPLAINTS):
            break
        start += 1
    while start > printers[-1] + 1 and (frames[start - 1].inline or not names[start - 1]):
        start -= 1
    return frames[start:] or frames


def _without_machinery(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Drop the leading frames that only record or print the stack."""
    any_reliable = any(frame.reliable for frame in frames)
    start = 0
    for index, frame in enumerate(frames):
        if frame.function in functions.REPORTING:
            start = index + 1
        elif not frame.inline and (frame.reliable or not any_reliable):
            break
    return frames[start:] or frames
