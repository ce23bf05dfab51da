"""Turning outside bytes into text that fits in an event, and that is safe to show."""

import re
from collections.abc import Sequence

# Colours and cursor moves. Dropping any longer sequence, such as a window title, could hide code from a reviewer.
_SHORT_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Control characters but tab and newline, marks that reorder text or take no room, and lone surrogates.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]"
)


def visible(text: str) -> str:
    """Show each control character as its code."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def plain(text: str) -> str:
    """Drop colours and cursor moves, and show any other control character as its code."""
    return visible(_SHORT_ESCAPE.sub("", text))


def readable(data: bytes) -> str:
    """Decode as UTF-8, showing any other byte as `\\xNN`."""
    return data.decode(errors="backslashreplace")


def clip(text: str, limit: int) -> str:
    """Keep the head and the tail, where commands say what they do and how they ended."""
    if len(text) <= limit:
        return text
    half = max(limit // 2, 1)
    return f"{text[:half]}\n[... {len(text) - 2 * half} characters left out ...]\n{text[-half:]}"


def one_line(text: str, limit: int = 400) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else f"{line[: limit - 3]}..."


def listed(names: Sequence[str], limit: int = 3) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(one_line(name, 120) for name in names[:limit]) + more
