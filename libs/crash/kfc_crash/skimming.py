"""Passing over the stretches of a log that hold no report, at the cost of a few searches for fixed words."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice

from kfc_crash.decoding import MAX_LINE
from kfc_crash.prefixes import strip
from kfc_crash.rules import HINTS, NOTICES, match_header

_BLOCK = 64
_MARGIN = 3
"""Blocks that are read on either side of one that shows a report."""
_MAX_PASSAGE = 16 * _BLOCK
_NEED_NO_STACK = tuple(rule for rule in NOTICES if not rule.needs_stack)
_STACK_WORDS = ("+0x", "Call Trace", "Call trace", "COMMAND: ")


def passages(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Runs of lines, each with the number of its first."""
    rest = iter(lines)
    skipped: deque[list[str]] = deque(maxlen=_MARGIN)
    passage: list[str] = []
    count = wanted = 0
    while block := list(islice(rest, _BLOCK)):
        count += len(block)
        text = "\n".join(block)
        is_huge = len(text) > MAX_LINE
        if is_huge or _shows_a_report(block, text):
            wanted = 1 + _MARGIN
        if not wanted:
            skipped.append(block)
            continue
        while skipped:
            passage += skipped.popleft()
        passage += block
        wanted -= 1
        if is_huge or not wanted or len(passage) >= _MAX_PASSAGE:
            yield count - len(passage) + 1, passage
            passage = []
    if passage:
        yield count - len(passage) + 1, passage


def _shows_a_report(block: list[str], text: str) -> bool:
    if any(word in text for word in _STACK_WORDS):
        return True
    words = [word for word in HINTS if word in text]
    lines = {line for word in words for line in block if word in line}
    return any(_counts_without_a_stack(strip(0, line).text) for line in lines)


@lru_cache(maxsize=1 << 10)
def _counts_without_a_stack(text: str) -> bool:
    header = match_header(text) or match_header(text, _NEED_NO_STACK)
    return header is not None and not header[0].needs_stack
