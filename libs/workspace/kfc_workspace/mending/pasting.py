"""Undoing what terminals, pages and quoting do to each line of a diff."""

import re

_START = rb"(?:diff --git |--- \S|\*\*\* Begin Patch)"
_PLAIN_START = re.compile(rb"^(?:diff --git |--- .*\n+\+\+\+ |\*\*\* Begin Patch)", re.MULTILINE)
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
_COLOURED_HEADER = re.compile(rb"^[ \t>]*(?:\x1b\[[0-9;]*m)+(?:diff --git |--- |@@ )", re.MULTILINE)
_MARGIN = re.compile(rb"^([ \t>]{1,40})" + _START, re.MULTILINE)
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
_UNBREAKABLE_HUNK = re.compile(rb"^@@(?:.*\n(?:[-+].*\n)*)?" + _NO_BREAK_SPACE, re.MULTILINE)
_PADDED_HEADER = re.compile(rb"^(?:--- .*\n\+\+\+ .* \n@@|\*\*\* Begin Patch +\n)", re.MULTILINE)
_SPACED_HEADER = re.compile(rb"^--- .*\n\n\+\+\+ .*\n\n@@", re.MULTILINE)
_HUNK = re.compile(rb"^@@", re.MULTILINE)


def cleaned(text: bytes, actions: list[str]) -> bytes:
    """Each step goes by lines that no file's content can give, so a diff of a file with colours in it keeps them."""
    if _is_coloured(text):
        text = _COLOUR.sub(b"", text)
        actions.append("removed the terminal's colours")
    if _UNBREAKABLE_HUNK.search(text):
        text = text.replace(_NO_BREAK_SPACE, b" ")
        actions.append("replaced the no-break spaces")
    if not _PLAIN_START.search(text) and (margin := _MARGIN.search(text)):
        text = b"\n".join(_without_margin(line, margin[1]) for line in text.split(b"\n"))
        actions.append("removed the indentation" if margin[1].isspace() else "removed the quoting")
    if _PADDED_HEADER.search(text):
        text = b"\n".join(line.rstrip(b" ") for line in text.split(b"\n"))
        actions.append("removed the padding of the lines")
    if spaced := _SPACED_HEADER.search(text):
        text = text[: spaced.start()].replace(b"\n\n", b"\n") + text[spaced.start() :].replace(b"\n\n", b"\n")
        actions.append("removed the empty line after each line")
    return text


def _is_coloured(text: bytes) -> bool:
    header, plain = _COLOURED_HEADER.search(text), _HUNK.search(text)
    return header is not None and (plain is None or header.start() < plain.start())


def _without_margin(line: bytes, margin: bytes) -> bytes:
    if line.startswith(margin):
        return line[len(margin) :]
    if margin.startswith(line.rstrip()):
        return b""
    # What is not indented is prose, even if it starts with a sign.
    return b"#" + line if line.startswith((b" ", b"+", b"-")) else line
