"""Replacing text that the model quotes, in bytes that it cannot quite see: CRs, and bytes shown as `\\xNN`."""

import difflib
import itertools
import re

from kfc_sandbox.tools.files import numbered, split
from kfc_schemas.errors import BadCall

_ESCAPE = re.compile(rb"\\x[89a-f][0-9a-f]")
_PIECE = re.compile(rb"(\n|%s)" % _ESCAPE.pattern)
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
_BARE_LINE_FEED = re.compile(rb"(?<!\r)\n")
_MAX_PLACES = 10
_MAX_LINES_TO_COMPARE = 50_000


def replace_once(body: bytes, old: bytes, new: bytes) -> tuple[bytes, int, int]:
    """The new body, and the first and last line of the replacement."""
    # The lookahead finds matches that overlap, which are ambiguous too.
    matches = list(itertools.islice(re.finditer(b"(?=(%s))" % _pattern(old), body), _MAX_PLACES + 1))
    if not matches:
        raise BadCall(f"`old` is not in the file. {_hint(body, old)}")
    numbers = [body.count(b"\n", 0, match.start()) + 1 for match in matches]
    if len(matches) > 1:
        places = ", ".join(map(str, numbers[:_MAX_PLACES])) + " and more" * (len(numbers) > _MAX_PLACES)
        raise BadCall(f"`old` occurs more than once, at lines {places}. Add nearby lines to it to single one out.")
    start, end = matches[0].span(1)
    # A model that writes CRs in `old` has seen them, and means the line ends in `new`.
    line_end = b"\n" if b"\r" in old else _line_end_at(body, start)
    stored = _as_stored(body[start:end], old, new, line_end)
    return body[:start] + stored + body[end:], numbers[0], numbers[0] + stored.rstrip().count(b"\n")


def _pattern(old: bytes) -> bytes:
    def alternatives(piece: bytes) -> bytes:
        if piece == b"\n" and b"\r" not in old:
            return rb"(?:\r\n|(?<!\r)\n)"
        return b"(?:%s|%s)" % (re.escape(piece), piece) if _ESCAPE.fullmatch(piece) else re.escape(piece)

    return b"".join(map(alternatives, _PIECE.split(old)))


def _line_end_at(body: bytes, offset: int) -> bytes:
    end = body.find(b"\n", offset)
    end = body.rfind(b"\n") if end < 0 else end
    return b"\r\n" if end > 0 and body[end - 1 : end] == b"\r" else b"\n"


def _as_stored(found: bytes, old: bytes, new: bytes, line_end: bytes) -> bytes:
    """Lines that stay keep their very bytes. The others get the file's line end, and the bytes that `old` stood for."""

    def unescaped(escape: re.Match[bytes]) -> bytes:
        stood_for_byte = old.count(escape[0]) > found.count(escape[0])
        return bytes([int(escape[0][2:], 16)]) if stood_for_byte else escape[0]

    found_lines, old_lines, new_lines = (_LINE.findall(text) for text in (found, old, new))
    stored = [_ESCAPE.sub(unescaped, _BARE_LINE_FEED.sub(line_end, line)) for line in new_lines]
    for in_old, in_new, size in difflib.SequenceMatcher(None, old_lines, new_lines).get_matching_blocks():
        stored[in_new : in_new + size] = found_lines[in_old : in_old + size]
    return b"".join(stored)


def _hint(body: bytes, old: bytes) -> str:
    lines, wanted = split(body), [b"".join(line.split()) for line in split(old)]
    squeezed = [b"".join(line.split()) for line in lines[:_MAX_LINES_TO_COMPARE]]
    if all(re.match(rb"\d+:", line) for line in wanted):
        return "Leave out the line numbers that view adds."
    longest = max(wanted, key=len)
    similar = [line for line in squeezed if longest in line][:1] or difflib.get_close_matches(longest, squeezed, 1)
    if not longest or not similar:
        return "Nothing there is like it; view the file again."
    starts = [max(at - wanted.index(longest), 0) for at, line in enumerate(squeezed) if line == similar[0]]
    start = max(starts, key=lambda at: sum(map(bytes.__eq__, wanted, squeezed[at : at + len(wanted)])))
    only_spacing = b"".join(wanted) in b"".join(squeezed[start : start + len(wanted)])
    lead = (
        "These lines differ only in white space; copy their tabs exactly" if only_spacing else "The closest lines are"
    )
    return "\n".join([f"{lead}:", *numbered(lines, start + 1, start + len(wanted))])
