"""Walking a unified diff. Every line is kept, even of one that no tool would apply."""

import os
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
NO_FILE = "/dev/null"


class Line(NamedTuple):
    kind: Literal["file", "note", "hunk", "added", "removed", "context"]
    text: str
    old: int | None = None
    new: int | None = None
    """A line has a number only if its hunk's header counts it."""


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
        elif text[:1] in (" ", "") and old_left and new_left:
            yield Line("context", text, old, new)
            old, new, old_left, new_left = old + 1, new + 1, old_left - 1, new_left - 1
        elif hunk := _HUNK.match(text):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            yield Line("hunk", text)
        elif text.startswith(("--- ", "+++ ")):
            yield Line("file", text)
        else:
            yield Line("added" if text.startswith("+") else "removed" if text.startswith("-") else "note", text)


def changed_files(diff: str) -> list[str]:
    """Each file by its new name, or its old one if it is deleted, less the first folder, such as `b/`."""
    found, old = [], NO_FILE
    for line in lines_of(diff):
        if line.kind == "file":
            name = unquote(line.text[4:].partition("\t")[0].strip())
            if line.text.startswith("-"):
                old = name
            else:
                found.append((old if name == NO_FILE else name).split("/", 1)[-1])
    return list(dict.fromkeys(found))


def unquote(name: str) -> str:
    """A path from git's C style."""
    if not (name.startswith('"') and name.endswith('"')):
        return name
    return os.fsdecode(os.fsencode(name[1:-1]).decode("unicode_escape").encode("latin-1"))
