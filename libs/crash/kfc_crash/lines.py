"""Getting back the lines that the kernel printed from what consoles, log daemons and mailers made of them."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import pairwise, starmap
from operator import itemgetter

from kfc_crash.frames import parse_frame
from kfc_crash.prefixes import MAX_WIDTH, STAMPED, UPTIME, Affixes, Line, strip
from kfc_crash.skimming import passages

__all__ = ["Line", "kernel_lines", "strip"]

_NARROWEST_TERMINAL = 40
_WIDEST_MAIL = 100
_SHORT_PREFIX = 8
"""Quotes or a level, which a mailer repeats on both halves of a line."""

_ESCAPED_END = "#012"
"""How rsyslog writes a line end within a message."""
_LATER_FRAGMENT = re.compile(r"[^;]{0,160},ncfrag=[1-9]\d*/\d+[^;]{0,40};")
_NEXT_STAMP = re.compile(rf"(?={UPTIME})")
_STAMP = re.compile(UPTIME)
_FRAME_START = r"(?<!\?)(?<!\])(?<! in)(?<!:)(?<!\bat)(?<!\bis) (?=(?:\? )?[\w.]{1,200}\+0x)"
_NEXT_STATEMENT = re.compile(
    r" (?=Call [Tt]race:|RIP: |pc : |lr : |(?:Read|Write) of size|Allocated by|Freed by|Uninit was|Modules linked"
    rf"|---\[ |</?(?:TASK|IRQ)>|Oops: |Kernel panic|Hardware name)|(?<!WARNING:) (?=CPU: \d)|{_FRAME_START}"
    r"|(?<=[Tt]race:) |(?<=\d:) (?=\w)|(?<=[a-z]\]) "
)
_WRAPPED_SOURCE = re.compile(r"(?:[\w./+-]{1,200}\.[chS]:\d+(?: \[inline\])?|\[inline\])$")
_WHOLE_FRAME = re.compile(r"/0x[0-9a-f]+$")
_REST_OF_FRAME = re.compile(r"[0-9a-f]*(?: |$)")


def kernel_lines(raw_lines: Iterable[str]) -> Iterator[Line]:
    """Only those in and around reports and stacks."""
    recent: deque[Line] = deque(maxlen=3)
    for line in _rejoined(raw_lines):
        # A journal that also captures the console holds each line twice, behind different prefixes.
        for other in recent:
            if other.text == line.text and abs(other.prefix - line.prefix) > _SHORT_PREFIX:
                recent.remove(other)
                break
        else:
            recent.append(line)
            yield line


def _separated(first: int, raw_lines: list[str]) -> Iterator[tuple[int, str]]:
    """Split where line ends were lost."""
    for number, raw in enumerate(raw_lines, first):
        if _ESCAPED_END in raw:
            prefix = raw[: strip(number, raw).prefix]
            yield from ((number, prefix + piece) for piece in raw[len(prefix) :].split(_ESCAPED_END))
        elif len(_STAMP.findall(raw)) > 1 and not _is_double_stamp(pieces := _NEXT_STAMP.split(raw)):
            yield number, pieces[0] + pieces[1]
            yield from ((number, piece) for piece in pieces[2:])
        elif len(raw) > 160 and raw.count("+0x") > 2:
            yield from ((number, piece) for piece in _NEXT_STATEMENT.split(raw))
        else:
            yield number, raw


def _is_double_stamp(pieces: list[str]) -> bool:
    return len(pieces) == 3 and bool(STAMPED.fullmatch(pieces[1]))


def _rejoined(raw_lines: Iterable[str]) -> Iterator[Line]:
    """Join what a terminal, a mailer or netconsole broke in two."""
    affixes = Affixes()
    held: Line | None = None
    held_raw = last_raw = ""
    for first, passage in passages(raw_lines):
        numbered = list(_separated(first, passage))
        lines = list(starmap(strip, numbered))
        affixes.learn(lines)
        rows = list(zip(map(itemgetter(1), numbered), affixes.removed_from(lines), strict=True))
        wrapping = _Wrapping(rows)
        for raw, line in rows:
            rest = None
            if held and len(held_raw) < MAX_WIDTH:
                if "ncfrag=" in raw and (fragment := _LATER_FRAGMENT.match(raw)):
                    rest = raw[fragment.end() :]
                elif line.prefix < _SHORT_PREFIX < held.prefix:
                    rest = wrapping.rest(last_raw, raw, held, line)
                is_bare = rest is None and line.prefix < _SHORT_PREFIX and line.caller == held.caller
                if is_bare and _WRAPPED_SOURCE.match(line.text):
                    held_raw, rest = held_raw.rstrip(), " " + line.text
            last_raw = raw
            if held and rest is not None:
                held_raw += rest
                held = affixes.removed_from([strip(held.number, held_raw)])[0]
                continue
            if held:
                yield held
            held, held_raw = line, raw
    if held:
        yield held


class _Wrapping:
    """How the lines of a passage were broken, if they were. Other lines without a prefix are the output of programs."""

    def __init__(self, rows: list[tuple[str, Line]]) -> None:
        self._width = max((len(raw) for raw, line in rows if line.prefix > _SHORT_PREFIX), default=0)
        breaks = [
            len(raw)
            for (raw, line), (_, after) in (pairwise(rows) if self._width <= _WIDEST_MAIL else ())
            if after.prefix < _SHORT_PREFIX < line.prefix and self._has_no_room(raw, after.text)
        ]
        # A terminal breaks only lines that fill it, and a mailer those that have no room for their next word.
        early = sum(width < self._width - 1 for width in breaks)
        self._is_at_spaces = 3 * early > len(breaks)

    def rest(self, last_raw: str, raw: str, held: Line, line: Line) -> str | None:
        """What `line` adds to `held`, whose last row in the log was `last_raw`."""
        # dmesg indents the later lines of one message by the width of its prefix.
        if self._width < _NARROWEST_TERMINAL or not line.text or line.text.startswith(" " * _SHORT_PREFIX):
            return None
        if self._is_at_spaces:
            are_frames = parse_frame(held.text) and parse_frame(line.text)
            gap = "" if last_raw.endswith(" ") else " "
            return gap + line.text if self._has_no_room(last_raw, line.text) and not are_frames else None
        if line.prefix or len(last_raw) < self._width - 1 or len(raw) > self._width + 1:
            return None
        if _WHOLE_FRAME.search(held.text[-20:]) and not _REST_OF_FRAME.match(line.text):
            return None
        # A row that is one short has lost the space at its end.
        return " " * (self._width - len(last_raw)) + raw

    def _has_no_room(self, raw: str, rest: str) -> bool:
        word = rest.partition(" ")[0]
        return bool(word) and len(raw.rstrip()) + 1 + len(word) > self._width
