"""Walking a unified diff. Every line is kept, even of one that no tool would apply."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

NO_FILE = "/dev/null"

_HEADER = re.compile(r"@@ -(\d{1,18})(?:,(\d{1,18}))? \+(\d{1,18})(?:,(\d{1,18}))? @@(.*)", re.ASCII)
_MOVED = re.compile(r"(?:rename|copy) to (.+)")
_MAX_NAMES_CHARS = 8192


class Header(NamedTuple):
    old_start: int
    old_count: int
    new_start: int
    new_count: int
    heading: str
    """What follows the second `@@`, such as the function's name."""


class Line(NamedTuple):
    kind: Literal["file", "note", "hunk", "added", "removed", "context"]
    text: str
    old: int | None = None
    new: int | None = None
    """A line has a number only if its hunk's header counts it."""

    @property
    def is_counted(self) -> bool:
        return self.old is not None or self.new is not None


def hunk_header(line: str) -> Header | None:
    if not (found := _HEADER.match(line)):
        return None
    old_start, old_count, new_start, new_count = (int(number or 1) for number in found.groups()[:4])
    return Header(old_start, old_count, new_start, new_count, found[5].strip())


def lines_of(diff: str) -> Iterator[Line]:
    old = new = old_left = new_left = 0
    for text in diff.removesuffix("\n").split("\n"):
        # Only the counts tell a removed `-- x` from the heading of the next file.
        if text.startswith("-") and old_left:
            yield Line("removed", text, old=old)
            old, old_left = old + 1, old_left - 1
        elif text.startswith("+") and new_left:
            yield Line("added", text, new=new)
            new, new_left = new + 1, new_left - 1
        elif text[:1] in (" ", "", "\r") and old_left and new_left:
            yield Line("context", text, old, new)
            old, new, old_left, new_left = old + 1, new + 1, old_left - 1, new_left - 1
        elif header := hunk_header(text):
            old, old_left, new, new_left, _ = header
            yield Line("hunk", text)
        elif text.startswith("diff --git "):
            # No line of a hunk starts so. If the last one was cut short, its counts end here.
            old_left = new_left = 0
            yield Line("note", text)
        elif text.startswith(("--- ", "+++ ")):
            yield Line("file", text)
        else:
            yield Line("added" if text.startswith("+") else "removed" if text.startswith("-") else "note", text)


def changed_files(diff: str) -> list[str]:
    """Each file by its new name, or its old one if it is deleted, less the first folder, such as `b/`."""
    found, old, previous = [], NO_FILE, ""
    for line in lines_of(diff):
        text = line.text.removesuffix("\r")
        with contextlib.suppress(UnicodeError):
            if line.kind == "file":
                name = unquote(text[4:].partition("\t")[0].strip())
                if text.startswith("-"):
                    old = name
                else:
                    found.append(_below_top(old if name == NO_FILE else name))
            # Git names a file only in these lines if it is binary or empty, or has just been moved or given a mode.
            elif text.startswith("diff --git ") and (names := git_names(text.removeprefix("diff --git "))):
                found.append(_below_top(unquote(names[1])))
            elif previous.startswith(("rename from ", "copy from ")) and (moved := _MOVED.fullmatch(text)):
                found.append(unquote(moved[1]))
        previous = text
    return list(dict.fromkeys(found))


def git_names(header: str) -> tuple[str, str] | None:
    """The two names after `diff --git`, still quoted. They may hold spaces, so only those of one file can be told."""
    pairs = ((header[: gap.start()], header[gap.end() :]) for gap in re.finditer(" ", header[:_MAX_NAMES_CHARS]))
    return next(((old, new) for old, new in pairs if _below_top(old) == _below_top(new)), None)


def unquote(name: str) -> str:
    """A path from git's C style. Raises `UnicodeError` for an escape that is cut short."""
    if not (name.startswith('"') and name.endswith('"')):
        return name
    return os.fsdecode(os.fsencode(name[1:-1]).decode("unicode_escape").encode("latin-1"))


def _below_top(name: str) -> str:
    return name.split("/", 1)[-1]
