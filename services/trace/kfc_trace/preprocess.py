"""Reduces C source to its code. Every line keeps its number, and nothing is expanded or included."""

import re
from collections.abc import Iterator

from kfc_text.c import SOFT_BREAK, breaks, without_comments
from kfc_text.decoding import decode

_DIRECTIVES = re.compile(r"(#[^\n]*+(?:\n\s*+#[^\n]*+)*+)")
_INCLUDE = re.compile(r'include[ \t]*["<](?:[^">\n]*/)?([^">\n/]+)[">]')
_CONSTANT = re.compile(r"#[ \t]*define[ \t]+(\w+)", re.ASCII)
# With parameters, with a call, or another name for a function.
_ACTIVE_MACRO = re.compile(
    r"#[ \t]*define[ \t]+(\w++)(?:\(([^)\n]*)\)|(?=[^\n]*[a-z]\w{0,40}+\(|[ \t\r]++_*[a-z]\w*+[ \t]*\n))([^\n]*)",
    re.ASCII,
)
_CALL_LIKE = re.compile(rb"\((?<=\w\()")
_REGISTER_HEADER_BYTES = 100_000


def source_text(data: bytes, errors: str = "backslashreplace") -> str:
    """With plain line ends. Without its NULs, unmarked UTF-16 reads too."""
    text = decode(data, errors).replace("\0", "")
    if "\r" in text:
        text = text.replace("\r", "" if "\n" in text else "\n")
    return text if text.endswith("\n") else text + "\n"


def narrow_text(data: bytes) -> str:
    """A character for each byte of UTF-8, since only ASCII matters to the index."""
    text = source_text(data, "replace")
    return text if text.isascii() else text.encode().decode("latin-1")


def is_register_header(data: bytes) -> bool:
    """A big file of plain constants. These are a third of Linux, and are searched only when `def` needs them."""
    if len(data) < _REGISTER_HEADER_BYTES or b"{" in data or b"#define" not in data:
        return False
    lines = (data[data.rfind(b"\n", 0, match.start()) + 1 : match.start()] for match in _CALL_LIKE.finditer(data))
    return not any(line.startswith(b"#") for line in lines)


def includes(source: str) -> list[str]:
    """The included files' names, without their folders."""
    return _INCLUDE.findall(source)


def without_directives(text: str) -> str:
    parts = _DIRECTIVES.split(text)
    parts[1::2] = ["\n" * breaks(part) for part in parts[1::2]]
    return "".join(parts).replace(SOFT_BREAK, "\n")


def macro_names(text: str) -> list[str]:
    return _CONSTANT.findall(text)


def active_macros(text: str) -> Iterator[tuple[int, str, str | None, str]]:
    """The line, name, parameters and body of each macro that may call something."""
    lines = Lines(text, soft=True)
    for match in _ACTIVE_MACRO.finditer(text):
        yield lines.at(match.start()), match[1], match[2], match[3].replace(SOFT_BREAK, "\n")


def find_macro(source: str, name: str) -> Iterator[tuple[int, int]]:
    """The first and last line of each definition."""
    text = without_comments(source)
    lines = Lines(text, soft=True)
    for match in re.finditer(rf"#[ \t]*define[ \t]+{re.escape(name)}\b[^\n]*", text, re.ASCII):
        yield lines.at(match.start()), lines.at(match.end())


class Lines:
    """Line numbers of offsets. It is quick while each offset is near the one before."""

    def __init__(self, text: str, first: int = 1, *, soft: bool = False) -> None:
        self._text = text.replace(SOFT_BREAK, "\n") if soft else text
        self._offset = 0
        self._line = first

    def at(self, offset: int) -> int:
        if offset >= self._offset:
            self._line += self._text.count("\n", self._offset, offset)
        else:
            self._line -= self._text.count("\n", offset, self._offset)
        self._offset = offset
        return self._line
