"""The fault that was injected on the way to a crash. Its stack shows which error path the kernel took."""

import re
from collections.abc import Collection, Iterator, Sequence

from kfc_crash import functions
from kfc_crash.documents import unpack
from kfc_crash.frames import parse_frame
from kfc_crash.lines import Line, kernel_lines
from kfc_crash.parser import parse
from kfc_crash.rules import match_header

_HEADER = "FAULT_INJECTION: forcing a failure"
_PLACE = re.compile(r"name \S+, interval ")
_END = re.compile(r"\s*(?:</TASK>|[RE]IP: 00[237]3:)")
_MAX_QUIET = 16
"""Lines without a frame after which a trace is over. An interrupt's registers take fewer."""
_MAX_LINES = 200


def injected_fault(log: str, titles: Collection[str] = ()) -> str:
    """The last injection before the crash with one of the titles, or else before the first crash.

    Empty if there is none, or it has no stack. A log without a crash counts whole, as the console shows no leak.
    """
    if _HEADER not in log:
        return ""
    crashes = parse(log)
    crash = next((each for each in crashes if not set(titles).isdisjoint(each.titles)), next(iter(crashes), None))
    lines = [line for line in kernel_lines(unpack(log.split("\n"))) if crash is None or line.number < crash.line]
    starts = [index for index, line in enumerate(lines) if _HEADER in line.text]
    trace = list(_trace(lines[starts[-1] :])) if starts else []
    return "\n".join(trace) if any(map(parse_frame, trace)) else ""


def _trace(lines: Sequence[Line]) -> Iterator[str]:
    """Without other tasks' lines, registers, stale addresses and the frames that print it."""
    yield lines[0].text[lines[0].text.index(_HEADER) :]
    # The second line is part of the header's message, so some log forms give it no prefix.
    yield from (line.text for line in lines[1:2] if _PLACE.match(line.text))
    quiet = 0
    for text in [line.text for line in lines[1:] if line.caller == lines[0].caller][:_MAX_LINES]:
        if quiet == _MAX_QUIET or _END.match(text) or match_header(text):
            return
        printed = parse_frame(text)
        quiet = 0 if printed else quiet + 1
        if printed and printed.frame.reliable and printed.frame.function not in functions.REPORTING:
            yield text
