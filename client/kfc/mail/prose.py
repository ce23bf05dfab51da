"""Anyone's text as lines of a patch mail, in which nothing can pass for a diff, a header or a command."""

import re
import textwrap
from collections.abc import Iterator

from kfc_text.showing import plain

WIDTH = 75

_ITEM = re.compile(r"(?:[-*]|\d{1,2}[.)]) +")
_TAG = re.compile(r"(?:[A-Z][\w-]*-by|Fixes|Closes|Link|Cc): ", re.IGNORECASE)
# Git, mailboxes or syzbot act on a line that starts so.
_ACTIVE = re.compile(
    r"#|--|\+\+\+ |@@ |diff |Index: |>?From\b|(?:Subject|Date|base-commit|Content-[\w-]+) *:|\[PATCH", re.IGNORECASE
)
_SYZBOT_COMMAND = re.compile(r"^(\s*)(?=#\s*syz)", re.IGNORECASE)


def lines_of(text: str) -> list[str]:
    return [plain(line).rstrip() for line in text.splitlines()]


def single_line(text: str) -> str:
    return " ".join(" ".join(lines_of(text)).split())


def formatted(text: str) -> str:
    """Prose is filled again if it is too wide. Indented lines, fenced code and tags keep their shape."""
    lines = (_disarmed(line) for block in _blocks(lines_of(text)) for line in _filled(block))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")


def _blocks(lines: list[str]) -> Iterator[list[str]]:
    """Each paragraph or list item, and each other line by itself."""
    block: list[str] = []
    in_fence = False
    for line in lines:
        if is_fence := line.lstrip().startswith("```") and line.count("```") == 1:
            in_fence = not in_fence
            line = ""
        elif in_fence and line:
            line = f"  {line}"
        continues_item = bool(block and _ITEM.match(block[0]) and line.startswith(" ") and not is_fence)
        if block and not (continues_item or (_is_prose(line) and _is_prose(block[0]) and not _ITEM.match(line))):
            yield block
            block = []
        block.append(line)
    yield block


def _is_prose(line: str) -> bool:
    return bool(line) and not line[0].isspace() and not _TAG.match(line)


def _filled(block: list[str]) -> list[str]:
    if all(len(_disarmed(line)) <= WIDTH for line in block) or not _is_prose(block[0]):
        return block
    item = _ITEM.match(block[0])
    return textwrap.wrap(
        " ".join(line.strip() for line in block),
        WIDTH - len("> "),
        subsequent_indent=" " * len(item[0]) if item else "",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _disarmed(line: str) -> str:
    line = _SYZBOT_COMMAND.sub(r"\1> ", line)
    return f" {line}" if _ACTIVE.match(line) else line
