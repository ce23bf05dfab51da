"""Passing over the stretches of a log that hold no report, at the cost of one search for fixed words."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from itertools import chain, compress, count, islice
from typing import NamedTuple

from kfc_crash.prefixes import MAX_WIDTH, strip
from kfc_crash.rules import CRASHES, Place, notices

_BLOCK = 1 << 15
_HUGE = 4 * _BLOCK
"""Such a block ends a passage, so that long lines cannot fill the memory."""
_MARGIN = 160
"""Lines that are read on either side of those that show a report."""
_BEFORE_ITS_START = 16
_AFTER_ITS_END = 32
_GAP = 2 * _MARGIN
"""Two that are no further apart are read with all that lies between."""
_MAX_PASSAGE = 1024
_STACK_WORDS = ("+0x", "Call Trace", "Call trace", "COMMAND: ", "#0  ")
_NO_NUMBERS = bytes.maketrans(b"123456789", b"0" * 9)


class _Margins(NamedTuple):
    before: int = _MARGIN
    after: int = _MARGIN


def passages(pieces: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Runs of lines, each with the number of its first. A piece is one or more lines, without the last one's end."""
    blocks = _blocks(pieces)
    head = list(islice(blocks, 2))
    if len(head) == 1:
        return iter([(1, head[0].split("\n"))])
    return _skimmed(chain(head, blocks))


def _skimmed(blocks: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    window: list[str] = []
    previous = None
    # Line numbers: of the window's start and the block's, and the open passage's start, last telling line and end.
    top = number = 1
    first = last = end = 0
    for block in blocks:
        telling, lines = _telling(block)
        if telling and not last:
            is_far = telling[0][0] >= _MARGIN
            window = [] if previous is None or is_far else previous.rsplit("\n", _MARGIN)[-_MARGIN:]
            top = number - len(window)
        if telling or last:
            # If the block goes on beyond the gap, its passage ends here and the rest is not needed.
            window += block.split("\n", max(telling[-1][0] if telling else last - number, 0) + _GAP + 1)
        for index, margins in telling:
            if last and number + index - last > _GAP:
                yield first, window[first - top : end - top]
                last = 0
            first = first if last else max(number + index - margins.before, top, end)
            last = number + index
            end = last + 1 + margins.after
        number += lines
        previous = block
        if last and (number - last > _GAP or len(block) > _HUGE):
            yield first, window[first - top : end - top]
            last, end = 0, min(end, number)
        elif last - first > _MAX_PASSAGE:
            yield first, window[first - top : last - top]
            first = last
        if last:
            window, top = window[first - top :], first
    if last:
        yield first, window[first - top : end - top]


def _blocks(pieces: Iterable[str]) -> Iterator[str]:
    held: list[str] = []
    room = _BLOCK
    for piece in pieces:
        start = 0
        while (end := piece.find("\n", start + room)) >= 0:
            yield "\n".join([*held, piece[start:end]])
            held, room, start = [], _BLOCK, end + 1
        held.append(piece[start:])
        room -= len(piece) - start + 1
        if room <= 0:
            yield "\n".join(held)
            held, room = [], _BLOCK
    if held:
        yield "\n".join(held)


@cache
def _word_search() -> Callable[[bytes], bool]:
    """`re` tries each word at each place. pydantic's engine, Rust's, finds any of them in one pass."""
    from pydantic_core import SchemaValidator, core_schema

    words = (*_STACK_WORDS, *CRASHES.words_without_a_stack, *notices().words_without_a_stack)
    return SchemaValidator(core_schema.str_schema(pattern="|".join(map(re.escape, words)))).isinstance_python


def _telling(block: str) -> tuple[list[tuple[int, _Margins]], int]:
    """The lines that show a report, by index, and the number of all lines."""
    data = block.replace("\xa0", " ").encode(errors="replace")
    if not _word_search()(data):
        return [], block.count("\n") + 1
    # A log gets large by repeating itself, with other numbers.
    lines = data.translate(_NO_NUMBERS).split(b"\n")
    telling = {line: margins for line in filter(_word_search(), set(lines)) if (margins := _margins(line))}
    indexes = compress(count(), map(telling.__contains__, lines)) if telling else ()
    return [(index, telling[lines[index]]) for index in indexes], len(lines)


def _margins(line: bytes) -> _Margins | None:
    # A long line may be many, whose ends were lost.
    return _Margins() if len(line) > MAX_WIDTH // 4 else _margins_of_one(line)


@lru_cache(maxsize=1 << 12)
def _margins_of_one(line: bytes) -> _Margins | None:
    text = strip(0, line.decode()).text
    header = CRASHES.match(text) or notices().match(text)
    if header and not header[0].needs_stack:
        return _Margins(after=_AFTER_ITS_END) if header[0].place is Place.LATE else _Margins(_BEFORE_ITS_START)
    return _Margins() if any(word.encode() in line for word in _STACK_WORDS) else None
