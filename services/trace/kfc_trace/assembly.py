"""Entry points in the kernel's assembly files, where stacks begin, and the calls that they make."""

import re

from kfc_text.c import without_comments
from kfc_trace.preprocess import Lines
from kfc_trace.units import Draft, How, Kind

_START = re.compile(
    r"^[ \t]*(SYM_(?:TYPED_)?(?:FUNC|CODE)_START\w*|SYM_INNER_LABEL\w*|ENTRY|_GLOBAL\w*)\((\w+)[,)]",
    re.ASCII | re.MULTILINE,
)
_END = re.compile(r"SYM_(?:FUNC|CODE)_END|\bEND(?:PROC)?\(")
_BRANCH = re.compile(r"(?:^|:)[ \t]*(?:call[lq]?|jmp|bl?|jal|tail)[ \t]+([A-Za-z_]\w{3,})\b", re.ASCII | re.MULTILINE)


def add_assembly(source: str, draft: Draft) -> None:
    text = without_comments(source).replace("\r", "\n")
    lines = Lines(text)
    starts = list(_START.finditer(text))
    for start, following in zip(starts, [*starts[1:], None], strict=False):
        limit = following.start() if following else len(text) - 1
        closing = _END.search(text, start.end(), limit)
        end = closing.start() if closing else limit
        first = lines.at(start.start())
        owner = draft.define(start[2], Kind.FUNCTION, first, first, lines.at(end), static="LOCAL" in start[1])
        for branch in _BRANCH.finditer(text, start.end(), end):
            draft.use(branch[1], How.CALL, lines.at(branch.end()), owner)
        if following and not closing and "INNER_LABEL" in following[1]:
            # It runs on into the label.
            draft.use(following[2], How.CALL, lines.at(end), owner)
