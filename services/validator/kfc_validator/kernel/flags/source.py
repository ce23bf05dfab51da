"""Just enough reading of C to compare two versions of a file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from kfc_text.c import bodies, without_comments

_COMMENT_OR_LITERAL = re.compile(r"/\*.*?\*/|//[^\n]*|\"(?:[^\"\\\n]|\\.)*\"|'(?:[^'\\\n]|\\.)+'", re.DOTALL)
_CONDITIONAL = re.compile(r"[ \t]*#[ \t]*((?:if|el|endif).*)")
_CALL = re.compile(r"\b([A-Za-z_]\w*)\s*\(")


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    """Without white space."""
    start: int
    end: int

    @property
    def first_argument(self) -> str:
        return self.arguments.partition(",")[0]

    def __str__(self) -> str:
        return f"{self.name}({self.arguments.replace(',', ', ')})"


@dataclass(frozen=True)
class ChangedFile:
    """A missing version is empty."""

    path: str
    before: str
    after: str

    @property
    def is_c(self) -> bool:
        return PurePosixPath(self.path).suffix in (".c", ".h", ".S")

    @cached_property
    def code(self) -> tuple[str, str]:
        """Before and after, without comments."""
        if self.is_c:
            return live_code(self.before), live_code(self.after)
        return re.sub(r"#.*", "", self.before), re.sub(r"#.*", "", self.after)

    @cached_property
    def changed_functions(self) -> dict[str, tuple[str, str]]:
        """Bodies before and after, by name. Whatever lies outside any function has the empty name."""
        old, new = map(functions, self.code) if self.is_c else ({}, {})
        pairs = {name: (old.get(name, ""), new.get(name, "")) for name in old | new}
        return {name: pair for name, pair in pairs.items() if pair[0].split() != pair[1].split()}


def live_code(text: str) -> str:
    """Without comments and `#if 0` branches. A literal stays, empty, since flags quote the code."""

    def blank(found: re.Match[str]) -> str:
        return " " if found[0].startswith("/") else '""'

    lines = _COMMENT_OR_LITERAL.sub(blank, text).split("\n")
    kept = without_comments("\n".join(map(_outline, lines))).split("\n")
    return "\n".join(line for line, is_live in zip(lines, kept, strict=True) if is_live)


def _outline(line: str) -> str:
    """Only a conditional's words. Given the braces, the reader would also drop a live branch that upsets them."""
    found = _CONDITIONAL.match(line)
    return "#" + re.sub(r"[^\w ]", "_", " ".join(found[1].split())) if found else ";"


def functions(code: str) -> dict[str, str]:
    found = {"": ""}
    end = 0
    for name, _, body in bodies(code):
        found[""] += code[end : body.start(1)]
        found[name] = found.get(name, "") + body[1]
        end = body.end()
    found[""] += code[end:]
    return found


def calls(code: str, names: re.Pattern[str]) -> Iterator[Call]:
    for found in _CALL.finditer(code):
        if names.fullmatch(found[1]):
            end = closing(code, found.end() - 1)
            yield Call(found[1], "".join(code[found.end() : end].split()), found.start(), end + 1)


def closing(code: str, start: int) -> int:
    """The place of the bracket that closes the one at `start`."""
    depth = 0
    for bracket in re.compile(r"[(){}]").finditer(code, start):
        depth += 1 if bracket[0] in "({" else -1
        if depth == 0:
            return bracket.start()
    return len(code)
