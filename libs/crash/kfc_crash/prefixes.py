"""Taking off what stands around the kernel's words: its own stamps, and whatever else the log shows to be there."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from kfc_crash.frames import parse_frame

MAX_WIDTH = 2048
"""The kernel prints at most 1024 bytes a line. The cap bounds the cost of every pattern that runs on one."""


@dataclass(slots=True)
class Line:
    number: int
    text: str
    caller: str | None = None
    """`T<pid>` or `C<cpu>`, from a kernel built with CONFIG_PRINTK_CALLER."""
    prefix: int = 0
    """How many characters were taken off."""


_CALLER = r"(?: ?\[[ ]{0,8}(?P<caller>[TC]\d{1,8})\])?"
UPTIME = r"\[ {0,8}\d{1,10}\.\d{3,9}\]"
# Whatever stands before the kernel's timestamp goes: a syslog header, a level, quotes, or a login prompt.
STAMPED = re.compile(rf"{UPTIME}{_CALLER}(?: \S{{1,64}} kernel:)? ?")
# What can be told from one line alone: quoting, a level, and a time, up to a `]` or the tag `kernel:`.
_UNSTAMPED = re.compile(
    r"(?: {0,4}>(?: ?>){0,20} ?|`{1,3})?(?:<\d{1,3}>)?"
    r"(?:(?=[^:]{0,40}:\d\d:\d\d)(?:.{0,160}? kernel(?:\[\d\])?: ?|\[?[^\[\]]{8,58}\] ?|\d{4}-\d\d-\d\dT\S+ )"
    r"|\[ {0,8}\+\d+\.\d+\] ?)?"
    rf"{_CALLER}(?(caller) ?)"
)
# /dev/kmsg and extended netconsole
_RECORD = re.compile(r"\d,\d{1,20},\d{1,20},[-c+](?P<fields>,[^;]{0,100})?;")
_RECORD_CALLER = re.compile(r"caller=([TC]\d+)")
_ESCAPED_BYTE = re.compile(r"\\x([0-7][0-9a-f])")
_PADDING = re.compile(r"(?<=\S) {64,}(?=\S)")

# The kernel starts a line with each of these, in or next to a stack. The first two are also the whole line.
_WHOLE_LINES = ("Call Trace:", "Call trace:")
_LANDMARKS = (
    *_WHOLE_LINES,
    "Hardware name:",
    "---[ end trace",
    "acktrace:",
    "backtrace (crc",
    "Uninit was ",
    "Reported by Kernel",
)
_OUTERMOST_FRAMES = (" do_syscall_64+0x", " ret_from_fork+0x", " el0_svc+0x")
_LEAD_OF_A_LANDMARK = re.compile(r"(?:(?:stack )?[Bb]| ?\[<\w+>\]| \?)$")
_TOKEN = re.compile(r"(?P<bracketed>\[[^\[\]]*\])|(?P<word>\w[\w.-]*)|\S")
_PADDED_TAG = re.compile(r"^(\w+) +:(?= |$)")
_MAX_AFFIX = 400
_MAX_SHAPES = 8
_NEARBY = 12


def strip(number: int, raw: str) -> Line:
    # Web pages and chat programs keep runs of spaces by making them non-breaking.
    text = (raw if raw.isascii() else raw.replace("\xa0", " ").replace("\u202f", " ")).rstrip()
    if len(text) > 96:
        text = _PADDING.sub("", text[: MAX_WIDTH * 4])[:MAX_WIDTH]
    if stamp := STAMPED.search(text, 0, 256):
        # A log daemon that reads the console adds a timestamp of its own.
        if text.startswith("[", end := stamp.end()) and (second := STAMPED.match(text, end)):
            stamp, end = second, second.end()
        return Line(number, text[end:], stamp["caller"], end)
    if ";" in text and (record := _RECORD.search(text, 0, 256)):
        caller = _RECORD_CALLER.search(record["fields"] or "")
        text = _ESCAPED_BYTE.sub(lambda escape: chr(int(escape[1], 16)), text[record.end() :])
        return Line(number, text.replace("\n", " ").rstrip(), caller[1] if caller else None, record.end())
    prefix = _UNSTAMPED.match(text)
    assert prefix, "every part of the pattern is optional"
    return Line(number, text[prefix.end() :], prefix["caller"], prefix.end())


class Affixes:
    """The shapes of one log's prefixes and suffixes, learnt from lines whose start or end is known."""

    def __init__(self) -> None:
        self._prefixes: deque[re.Pattern[str]] = deque(maxlen=_MAX_SHAPES)
        self._suffixes: deque[re.Pattern[str]] = deque(maxlen=_MAX_SHAPES)

    def learn(self, lines: list[Line]) -> None:
        """A shape counts if it stands around the frames nearby too. Otherwise it is output that got in the way."""
        for index, before, after in _samples(lines):
            nearby = [line.text for line in lines[max(index - _NEARBY, 0) : index + _NEARBY]]
            if before.strip() and not before[-1].isalnum():
                gap = len(before) - len(before.rstrip())
                shape = re.compile(rf"\s*{_shape(before)}\s{{0,{gap}}}")
                rests = (text[found.end() :] for text in nearby if (found := shape.match(text)))
                if shape not in self._prefixes and sum(bool(parse_frame(rest.lstrip(": "))) for rest in rests) > 1:
                    self._prefixes.append(shape)
            if after and not after[0].isalnum() and "+0x" not in after:
                shape = re.compile(rf"{re.escape(after[0])}\s*{_shape(after[1:])}$")
                if shape not in self._suffixes and sum("+0x" in text for text in filter(shape.search, nearby)) > 1:
                    self._suffixes.append(shape)

    def removed_from(self, lines: list[Line]) -> list[Line]:
        return list(map(self._removed, lines)) if self._prefixes or self._suffixes else lines

    def _removed(self, line: Line) -> Line:
        start = max((found.end() for shape in self._prefixes if (found := shape.match(line.text))), default=0)
        text = line.text[start:]
        end = min((found.start() for shape in self._suffixes if (found := shape.search(text))), default=None)
        # logcat takes a message's first word for a tag, and pads it.
        text = _PADDED_TAG.sub(r"\1:", text[:end]) if start else text[:end]
        return Line(line.number, text.rstrip(), line.caller, line.prefix + start)


def _samples(lines: list[Line]) -> Iterator[tuple[int, str, str]]:
    """For each landmark that is not alone on its line: the line's index, what precedes it and what follows it."""
    text = "\n".join([line.text for line in lines]) + "\n"
    for landmark in (*_LANDMARKS, *_OUTERMOST_FRAMES):
        at = -1
        while (at := text.find(landmark, at + 1)) >= 0:
            start, end = text.rfind("\n", 0, at) + 1, text.index("\n", at)
            before = text[start:at] and _LEAD_OF_A_LANDMARK.sub("", text[start:at])
            after = text[at + len(landmark) : end] if landmark in _WHOLE_LINES else ""
            if (before.strip() or after) and len(before + after) < _MAX_AFFIX and not parse_frame(text[start:end]):
                yield text.count("\n", 0, at), before, after
            at = end


def _shape(affix: str) -> str:
    """Numbers and what is in brackets vary from line to line. So do the words of a long one: the month, the level."""
    tokens = list(_TOKEN.finditer(affix))
    words = sum(token.lastgroup == "word" for token in tokens)
    patterns = {"bracketed": r"\[[^\]]*+\]", "word": r"\w[\w.-]*+" if 2 < words < len(tokens) else ""}
    return r"\s*+".join(
        patterns.get(token.lastgroup or "") or re.sub(r"\d+", r"\\d+", re.escape(token[0])) for token in tokens
    )
