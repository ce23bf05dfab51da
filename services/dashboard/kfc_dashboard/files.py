"""A job's objects as files to save and as pages to read. No I/O."""

import re
from dataclasses import dataclass

from kfc_crash.decoding import decode
from kfc_crash.parser import parse_lines
from kfc_schemas.errors import BadInput
from kfc_text.showing import clip, readable

SHOWN_CHARS = 500_000
"""On each side of a crash."""

_ELF = b"\x7fELF"
_LONGEST_STEM = 80


def file_name(words: str) -> str:
    """Safe in an address, a header and a shell."""
    stem, dot, suffix = re.sub(r"[^A-Za-z0-9_.]+", "-", words).rpartition(".")
    stem, suffix = (stem, suffix[:8]) if dot else (suffix, "txt")
    return f"{stem[:_LONGEST_STEM].strip('-.') or 'object'}.{suffix}"


def saved_as(job: str, name: str, data: bytes) -> str:
    """The log does not say whether a program is C, a script or compiled."""
    name = f"{job}-{file_name(name)}"
    if name.endswith(".c") and data.startswith((_ELF, b"#!")):
        return name.removesuffix(".c") + ("" if data.startswith(_ELF) else ".sh")
    return name


@dataclass(frozen=True)
class Text:
    before: str
    crash: str = ""
    """The first line of the first report."""
    after: str = ""
    title: str = ""


def text_of(name: str, data: bytes) -> Text | None:
    """None for what is not text."""
    if data.startswith(_ELF):
        return None
    try:
        # A log may be packed, or have odd line ends. But tidying any other text could hide code from a reviewer.
        text = decode(data) if name.endswith(("console.log", "report.txt")) else readable(data)
    except BadInput:
        return None
    lines = text.split("\n") if name.endswith("console.log") else []
    if report := next(parse_lines(lines), None):
        before, after = "\n".join([*lines[: report.line - 1], ""]), "\n".join(lines[report.line :])
        return Text(clip(before, SHOWN_CHARS), lines[report.line - 1], clip(after, SHOWN_CHARS), report.title)
    return Text(clip(text, 2 * SHOWN_CHARS))
