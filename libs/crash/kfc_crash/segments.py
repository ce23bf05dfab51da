"""Cutting a log into the lines of each report, in one pass and in bounded memory."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from kfc_crash.frames import Printed, parse_frame, parse_shortened_frame
from kfc_crash.lines import Line
from kfc_crash.rules import CRASHES, STACK_TRACE, Blame, Headers, Place, Rule

MAX_LINES = 2500
"""The longest reports, lockdep's with many dependency chains, stay under this."""
_LOOKBACK = 200
_MAX_OPEN = 32
_MAX_QUIET = 120
"""Lines without a frame after which a report is over: not every kind has a closing line."""
_MAX_WAIT = 1000
"""The same for one that has yet to show its stack, which a list of modules or a driver's state may precede."""
_NEARBY = 12
"""How many lines may part a cause from its header, or a piece of advice from its stack."""

_END = re.compile(r"(?:\S+ )?---\[ end |Kernel Offset: |Rebooting in \d|---?$|```")
_BOTTOM = re.compile(r"</TASK>|RIP: 0033|entry_SYS|ret_from_fork|ret_f\w+_syscall|el0t?_")
_RULER = re.compile(r"={40,}$|---\[ end trace")
_CUT_HERE = re.compile(r"-\[ cut here \]-|8<--- cut here")
_CAUSE = re.compile(
    r"usercopy: |skbuff: skb_|page dumped because|[Aa]ssertion fail|VERIFY|ASSERT|detected buffer over"
    r"|\[Hardware Error\]|invoked oom-killer|VFS: Cannot open root"
)
# Words of the stack, bytes of an object, and modules that a console has put one to a line
_FILLER = re.compile(r"[0-9a-f]{4}: +[0-9a-f]{8} |[A-Z][a-z]+ +\S+: [0-9a-f]{2} |(?: [\w-]++(?:\([A-Z+-]+\))?)++$")
_TRACE = re.compile(r"\s*(?:Call [Tt]race|[Bb]acktrace):")
_HAS_ITS_OWN_STACK = re.compile(r"FAULT_INJECTION|invoked oom-killer|allocation failure|nobody cared")
_NO_MESSAGE = re.compile(r"\s*(?:$|<|R[\w]{1,2}: |Code: |crash> )")
_RULED_KINDS = frozenset({"KASAN", "KMSAN", "KCSAN", "KFENCE", "UBSAN"})
_QUOTED_TITLE = re.compile(r" in \w+(?: \(\d+\))?$")


@dataclass(slots=True)
class Segment:
    rule: Rule
    header: re.Match[str]
    start: Line
    before: list[str]
    """What leads up to the header and is part of the report, such as a WARN's message."""
    lines: list[str] = field(default_factory=list)
    frames: list[Printed | None] = field(default_factory=list)
    """One for each of `lines`."""
    calls: int = 0
    quiet: int = 0
    ended: bool = False
    confirmed: bool = False
    """A later line shows that this is a crash, whatever the header."""
    superseded: bool = False
    headless: bool = False
    """The start of the report is not in the log."""
    cut_off_by: "Segment | None" = None
    """A crash in the code that was printing this report. Its stack runs on into the one that was to be shown."""

    @property
    def is_whole(self) -> bool:
        return self.ended and (self.cut_off_by is None or self.cut_off_by.ended)

    @property
    def is_crash(self) -> bool:
        return not self.superseded and (self.confirmed or self.calls > 0 or not self.rule.needs_stack)

    def add(self, text: str) -> None:
        printed = parse_frame(text)
        self.lines.append(text)
        self.frames.append(printed)
        if printed:
            self.quiet = 0
            self.calls += not printed.is_pc
        else:
            self.quiet += not _FILLER.match(text)
            ruled_off = self.calls and self.rule.kind in _RULED_KINDS and _RULER.match(text)
            self.ended = bool(ruled_off or _END.match(text)) or self.quiet > self._patience
            # Advice does not own the stack of what comes after it.
            if (not self.is_crash and len(self.lines) > 1) or self.quiet > _MAX_QUIET:
                self.ended |= bool(_HAS_ITS_OWN_STACK.search(text))
        self.ended |= len(self.lines) >= MAX_LINES

    def pass_over(self, skipped: int) -> None:
        self.quiet += skipped
        self.ended |= self.quiet > self._patience

    @property
    def _patience(self) -> int:
        if not self.is_crash:
            return _NEARBY
        return _MAX_WAIT if self.rule.has_stack and self.rule.title_is_sure and not self.calls else _MAX_QUIET

    def continues_with(self, rule: Rule) -> bool:
        """Whether a header of this rule is a part of this report, and not the start of the next."""
        if not self.is_crash:
            is_its_stack = rule.title == STACK_TRACE or (self.rule.kind == "page-fault" and rule.place is Place.DIE)
            return is_its_stack and not self.ended
        if self.quiet > _MAX_QUIET and not self.ended:
            return False
        if rule.place is Place.LATE:
            return True
        if self.ended or self.calls > 2:
            return False
        # A symbolizer repeats the header for each inlined function.
        if "[inline]" in self.lines[-1] and rule.kind == self.rule.kind and not self.calls:
            return True
        # Old kernels' WARN() printed its message after its header.
        if rule.place is Place.CAUSE and rule.title == self.rule.title and self.rule.place is Place.FIRST:
            return not self.calls and len(self.lines) < 4
        if self.rule.place is Place.CAUSE:
            return len(self.lines) <= _NEARBY and rule.place is not Place.CAUSE and not self.calls
        # One overflow is announced by the fault handler, die() and panic() in turn.
        return rule.place is Place.DIE or rule.kind == self.rule.kind == "stack-overflow"

    def was_cut_off_by(self, rule: Rule) -> bool:
        """Lockdep and the stall detector walk the structures that the bug has broken, and may crash doing so."""
        is_walker = self.rule.kind in ("lockdep", "rcu-stall") and rule.kind in ("WARNING", "page-fault", "GPF")
        return is_walker and not self.calls and len(self.lines) <= 2 * _NEARBY

    def only_quotes(self, other: "Segment") -> bool:
        """Prose often gives a report's first line, as well as the report."""
        if self.calls or not other.calls:
            return False
        if not self.start.prefix and other.start.prefix:
            return self.rule is other.rule or self.start.text in other.lines or self.header.start() > 0
        is_set_off = not "".join(self.lines[1:2]).strip("`") or other.start.text in self.start.text[1:]
        return self.rule is other.rule and self.rule.has_stack and is_set_off

    def is_false_start_of(self, line: Line) -> bool:
        """A console that replays its buffer starts a report again, and a mail names a bug before it shows it."""
        if line.text == self.start.text:
            return not any(_BOTTOM.search(text) for text in self.lines) and self.rule.has_stack
        return not self.calls and bool(_QUOTED_TITLE.search(self.start.text)) and self.rule.kind != "KCSAN"


def segments(lines: Iterable[Line], rules: Headers = CRASHES) -> Iterator[Segment]:
    """Yield the reports in the order in which they start."""
    held = last = None
    for segment in filter(lambda each: each.is_crash, map(_completed, _cut(lines, rules))):
        if held and not held.only_quotes(segment):
            yield held
        held = None
        if segment.calls:
            yield (last := segment)
        elif not (last and segment.only_quotes(last)):
            held = segment
    if held:
        yield held


def _cut(lines: Iterable[Line], rules: Headers) -> Iterator[Segment]:
    cutter = _Cutter(rules)
    pending = cutter.pending
    for line in lines:
        cutter.feed(line)
        while pending and (pending[0].is_whole or len(pending) > _MAX_OPEN):
            pending[0].ended = True
            yield pending.popleft()
    yield from pending


def _completed(segment: Segment) -> Segment:
    if later := segment.cut_off_by:
        segment.lines += later.lines
        segment.frames += later.frames
        segment.calls += later.calls
    if not segment.calls:
        start = next((index for index, text in enumerate(segment.lines) if _TRACE.match(text)), len(segment.lines))
        shortened = [parse_shortened_frame(text) for text in segment.lines[start:]]
        if (calls := sum(map(bool, shortened))) > 1:
            segment.frames[start:], segment.calls = shortened, calls
        else:
            del segment.lines[_MAX_QUIET:], segment.frames[_MAX_QUIET:]
    return segment


class _Cutter:
    def __init__(self, rules: Headers) -> None:
        self._rules = rules
        self.pending: deque[Segment] = deque()
        self._latest: dict[str | None, Segment] = {}
        self._last: Segment | None = None
        self._unclaimed: deque[Line] = deque(maxlen=_LOOKBACK)
        self._claimed_at = self._number = 0

    def feed(self, line: Line) -> None:
        if (skipped := line.number - self._number) > _MAX_QUIET:
            self._unclaimed.clear()
            for segment in self._latest.values():
                segment.pass_over(skipped)
        self._number = line.number
        owner = self._owner(line)
        if header := self._rules.match(line.text):
            rule, found = header
            # An oops may go on under another caller id, as when it kills its task.
            earlier = owner or (self._last if rule.place is Place.LATE else None)
            recent = earlier and (not earlier.ended or line.number - self._claimed_at < _LOOKBACK)
            if not (earlier and recent and earlier.continues_with(rule)):
                self._open(rule, found, line)
                return
            earlier.confirmed |= not rule.needs_stack
        if owner and not owner.ended:
            owner.add(line.text)
            self._claimed_at = line.number
        else:
            self._unclaimed.append(line)

    def _owner(self, line: Line) -> Segment | None:
        own, last = self._latest.get(line.caller), self._last
        if last and last is not own and not last.ended:
            # The first line of a paste has often lost its prefix, or is the only one to have kept it.
            is_pasted = last.start.caller is None and len(last.lines) == 1
            is_pasted |= line.caller is None and len(last.lines) == 1 and line.text.startswith("CPU: ")
            # A stalled CPU prints its own stack, when the one that noticed sends it an NMI.
            is_asked = last.rule.blame is Blame.ENTRY and line.text.startswith("NMI backtrace for cpu")
            is_free = not own or own.ended
            if (is_pasted and is_free) or (is_asked and (is_free or (own and own.calls))):
                if own:
                    own.ended = True
                self._latest[line.caller] = last
                return last
        return own

    def _open(self, rule: Rule, header: re.Match[str], line: Line) -> None:
        earlier = [each.text for each in self._unclaimed if each.caller == line.caller]
        self._unclaimed = deque((each for each in self._unclaimed if each.caller != line.caller), maxlen=_LOOKBACK)
        cut_off = None
        if (previous := self._latest.pop(line.caller, None)) and not previous.ended:
            cut_off = previous if previous.was_cut_off_by(rule) else None
            previous.ended = True
            previous.superseded = previous.is_false_start_of(line)
            if not previous.is_crash:
                earlier = previous.lines
            elif cut := len(_lead_in(previous.lines[1:], rule)):
                earlier = previous.lines[-cut:]
                del previous.lines[-cut:], previous.frames[-cut:]
        segment = Segment(rule, header, line, _lead_in(earlier, rule))
        if cut_off:
            cut_off.cut_off_by = segment
        if rule.place is Place.LATE and self._rules is CRASHES and (stack := _stack_just_before(earlier)):
            segment.headless, segment.before = True, []
            for text in stack:
                segment.add(text)
        segment.add(line.text)
        while len(self._latest) > _MAX_OPEN:
            self._latest.pop(next(iter(self._latest))).ended = True
        self._latest[line.caller] = self._last = segment
        self._claimed_at = line.number
        self.pending.append(segment)


def _lead_in(earlier: list[str], rule: Rule) -> list[str]:
    if rule.title == STACK_TRACE:
        # Code that dumps its stack says why just before.
        return [text for text in earlier[-1:] if not parse_frame(text) and not _NO_MESSAGE.match(text)]
    recent = earlier[-_NEARBY:]
    starts = (index for index, text in enumerate(recent) if _leads_in(text))
    lead = recent[next(starts, len(recent)) :]
    return [] if any(parse_frame(text) for text in lead) else lead


@lru_cache(maxsize=1 << 12)
def _leads_in(text: str) -> bool:
    return bool(_CUT_HERE.search(text) or _CAUSE.search(text))


def _stack_just_before(earlier: list[str]) -> list[str]:
    numbers = [index for index, text in enumerate(earlier) if parse_frame(text)]
    return earlier[numbers[0] :] if numbers and len(earlier) - numbers[-1] < 30 else []
