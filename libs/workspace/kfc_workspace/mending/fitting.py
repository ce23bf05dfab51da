"""Putting hunks into a file's text. No line of context is ever passed over."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from kfc_workspace.mending.sections import Hunk

_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
_WHITE_SPACE = re.compile("\\s|\N{NO-BREAK SPACE}".encode())
_FLIPPED = {b"+": b"-", b"-": b"+", b" ": b" "}

_Key = Callable[[bytes], bytes]


class Misfit(Exception):
    pass


def patched(data: bytes, hunks: Sequence[Hunk], actions: list[str]) -> bytes:
    lines: list[bytes] = _LINE.findall(data)
    taken: list[tuple[int, int, list[bytes]]] = []
    position = shift = 0
    for hunk in hunks:
        at = _place(lines, hunk, position, shift)
        end = at + len(hunk.old)
        taken.append((at, end, _replacement(lines, at, hunk, actions)))
        position, shift = end, 0 if hunk.start is None else at - hunk.start
    result, position = [], 0
    for at, end, new in sorted(taken, key=lambda each: each[:2]):
        if at < position:
            raise Misfit(f"two hunks overlap at line {at + 1}")
        result += lines[position:at] + new
        position = end
    result += lines[position:]
    ending = b"\r\n" if _is_crlf(lines) else b"\n"
    return b"".join([line if line.endswith(b"\n") else line + ending for line in result[:-1]] + result[-1:])


def is_applied(data: bytes, hunks: Sequence[Hunk]) -> bool:
    """Whether the hunks fit in reverse."""
    backwards, grown = [], 0
    for hunk in hunks:
        lines = tuple(_FLIPPED[line[:1]] + line[1:] for line in hunk.lines)
        backwards.append(replace(hunk, lines=lines, start=None if hunk.start is None else hunk.start + grown))
        grown += len(hunk.new) - len(hunk.old)
    try:
        patched(data, backwards, [])
    except Misfit:
        return False
    return any(hunk.new for hunk in hunks)


def _place(lines: list[bytes], hunk: Hunk, position: int, shift: int) -> int:
    old = hunk.old
    if hunk.start is None:
        return _only_place(lines, hunk, position)
    stated = hunk.start + shift
    if not old:
        if stated > len(lines):
            raise Misfit(f"a hunk adds after line {stated}, and the file has {len(lines)}")
        return stated
    has_before, has_after = (hunk.lines[end].startswith(b" ") for end in (0, -1))
    if has_before and has_after and lines[stated : stated + len(old)] == old:
        return stated
    places = _places(lines, old, bytes) or _places(lines, old, bytes.rstrip)
    if not places:
        raise Misfit(_why_not(lines, old, f"the hunk at line {hunk.start + 1}"))
    # A diff leaves out the context on one side only at an end of the file.
    edge = len(lines) - len(old) if has_before else 0
    if has_before != has_after and edge in places and stated not in places:
        return edge
    at = min(places, key=lambda place: (abs(place - stated), -place))
    if not (has_before and has_after):
        new = [line.rstrip() for line in hunk.new]
        start = at if has_before else at + len(old) - len(new)
        if len(new) > len(old) and has_before != has_after and [*map(bytes.rstrip, lines[start:][: len(new)])] == new:
            raise Misfit(f"the hunk at line {hunk.start + 1} adds what is there")
        if at != stated and len(places) > 1:
            raise Misfit(f"the hunk at line {hunk.start + 1} has too little context, and fits in several places")
    return at


def _only_place(lines: list[bytes], hunk: Hunk, position: int) -> int:
    """A hunk without a number must fit in one place, or be the first to fit after the lines that its `@@` names."""
    old, after = hunk.old, None
    for anchor in hunk.anchors:
        rest = range(position if after is None else after, len(lines))
        named = [n for n in rest if lines[n].strip() == anchor] or [n for n in rest if anchor in lines[n]]
        if not named and not old:
            raise Misfit(f"a hunk fits nowhere: no line is `{anchor.decode(errors='replace')}`")
        after = named[0] + 1 if named else after
    if not old:
        return len(lines) if after is None or hunk.at_end else after
    # The context may start with the named line itself.
    first = position if after is None else after - 1
    for key in (bytes, bytes.rstrip):
        places = [at for at in _places(lines, old, key) if at >= first]
        if hunk.at_end:
            places = [at for at in places if at + len(old) == len(lines)]
        if len(places) > 1 and after is None:
            raise Misfit("a hunk fits in several places")
        if places:
            return places[0]
    raise Misfit(_why_not(lines, old, "a hunk"))


def _places(lines: list[bytes], wanted: list[bytes], key: _Key) -> list[int]:
    have, want = list(map(key, lines)), list(map(key, wanted))
    return [at for at, line in enumerate(have) if line == want[0] and have[at : at + len(want)] == want]


def _why_not(lines: list[bytes], old: list[bytes], hunk: str) -> str:
    if not _places(lines, old, bytes.rstrip) and _places(lines, old, lambda line: _WHITE_SPACE.sub(b"", line)):
        cause = "a terminal or a mailer turns tabs into spaces, or a web page spaces into no-break ones"
        return f"{hunk} differs from the file in white space, as when {cause}"
    return f"{hunk} fits nowhere"


def _replacement(lines: list[bytes], at: int, hunk: Hunk, actions: list[str]) -> list[bytes]:
    """Context keeps the file's very bytes. If its line ends differ from the patch's, so do those of new lines."""
    old = hunk.old
    found = lines[at : at + len(old)]
    if old and found == old:
        return hunk.new
    if old:
        wants_crlf = _is_crlf(found)
        converts = wants_crlf != _is_crlf(old)
    else:
        wants_crlf = _is_crlf(lines) and all(line.endswith(b"\r\n") for line in lines[:-1])
        converts = wants_crlf and not any(line.endswith(b"\r\n") for line in hunk.new)
    pairs = [(ours.rstrip(b"\r\n"), theirs.rstrip(b"\r\n")) for ours, theirs in zip(old, found, strict=True)]
    is_padded = any(ours.strip() for ours, _ in pairs) and all(len(a) > len(b) for a, b in pairs if a.strip())
    if converts:
        actions.append("normalised the line ends or encoding")
    if any(ours != theirs for ours, theirs in pairs):
        actions.append("removed the padding of the lines" if is_padded else "passed over white space at line ends")
    kept, new = iter(found), []
    for line in hunk.lines:
        if not line.startswith(b"+"):
            new += [next(kept)][: line.startswith(b" ")]
            continue
        text = line[1:].rstrip(b"\r\n")
        ending = line[1 + len(text) :]
        if converts and ending:
            ending = b"\r\n" if wants_crlf else b"\n"
        new.append((text.rstrip(b" ") if is_padded else text) + ending)
    return new


def _is_crlf(lines: list[bytes]) -> bool:
    return 2 * sum(line.endswith(b"\r\n") for line in lines) > sum(line.endswith(b"\n") for line in lines)
