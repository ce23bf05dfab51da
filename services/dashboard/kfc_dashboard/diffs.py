"""A diff as numbered lines. Every line is kept, even of a patch that no tool would apply."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from kfc_text.showing import readable, visible

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")


class Line(NamedTuple):
    kind: Literal["file", "note", "hunk", "added", "removed", "context"]
    text: str
    old: int | None = None
    new: int | None = None


def lines_of(diff: bytes) -> Iterator[Line]:
    old = new = old_left = new_left = 0
    for text in visible(readable(diff)).removesuffix("\n").split("\n"):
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
