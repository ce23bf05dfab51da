"""Shrinking a C program by taking out statements. What does not compile afterwards simply fails the test."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass

_COMMENT = r"/\*.*?\*/|//[^\n]*"
_TOKEN = re.compile(
    rf"""{_COMMENT}|(?P<directive>\#(?:\\\r?\n|/\*.*?\*/|[^\n])*)|(?P<code>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|\S)""",
    re.DOTALL,
)
_TRAILING_COMMENT = re.compile(rf"[ \t]*(?:{_COMMENT})", re.DOTALL)
_BEFORE_A_BLOCK = ("", ")", ":", "else", "do")
_PRINTS = ("printf", "fprintf", "dprintf", "puts", "fputs", "perror", "fflush", "setbuf", "setvbuf")
_FEW = 4
"""So many statements are seldom needless all together, and are tried one by one."""


@dataclass(frozen=True)
class Statement:
    """Or a definition. It starts with the space and the comments before it."""

    start: int
    end: int
    word: str
    """Its first."""
    inner: tuple["Statement", ...]


class Shrinking:
    """`source` is at all times the smallest form that has passed the test, so the work may be cut off."""

    def __init__(self, source: str) -> None:
        self.source = self._original = source
        self._gone: list[Statement] = []

    async def run(self, passes: Callable[[str], Awaitable[bool]]) -> None:
        async def drop(statements: Sequence[Statement]) -> bool:
            shorter = _without(self._original, [*self._gone, *statements])
            if shorter != self.source and not await passes(shorter):
                return False
            self.source = shorter
            self._gone += statements
            return True

        async def reduce(group: Sequence[Statement]) -> None:
            """From the end, so that a name's uses have gone before its declaration is tried."""
            if len(group) > _FEW:
                if not await drop(group):
                    await reduce(group[len(group) // 2 :])
                    await reduce(group[: len(group) // 2])
                return
            for each in reversed(group):
                if not await drop([each]):
                    await reduce(_optional(each.inner))

        outermost = statements_in(self._original)
        await drop([each for each in _all(outermost) if each.word in _PRINTS])
        await reduce(outermost)


def count(source: str) -> int:
    return sum(1 for _ in _all(statements_in(source)))


def statements_in(source: str) -> tuple[Statement, ...]:
    """Directives are none, and always stay: without a prototype, a call may still compile and do something else."""
    tokens = [token for token in _TOKEN.finditer(source) if token.lastgroup]
    try:
        return _block(source, tokens[::-1], 0)
    except RecursionError:
        return ()


def _block(source: str, rest: list[re.Match[str]], start: int) -> tuple[Statement, ...]:
    """Takes tokens from the end of `rest`, up to a closing brace."""
    found = []
    while rest and rest[-1][0] != "}":
        if rest[-1].lastgroup == "directive":
            start = rest.pop().end()
        else:
            found.append(_statement(source, rest, start))
            start = found[-1].end
    return tuple(found)


def _statement(source: str, rest: list[re.Match[str]], start: int) -> Statement:
    word, inner, depth, previous, is_value = rest[-1][0], list[Statement](), 0, "", False
    while rest and (depth or rest[-1][0] != "}"):
        token = rest.pop()
        text, is_over = token[0], False
        if text == "{" and not (depth or is_value) and previous in _BEFORE_A_BLOCK:
            inner += _block(source, rest, token.end())
            token, is_over = rest.pop() if rest else token, word != "do"
        elif text in "({[":
            depth += 1
        elif text in ")}]":
            depth = max(depth - 1, 0)
        elif not depth:
            is_over, is_value = text == ";", text != ";" and (is_value or text in ("=", "return"))
        previous = token[0]
        if is_over and not (rest and rest[-1][0] == "else"):
            break
    comment = _TRAILING_COMMENT.match(source, token.end())
    return Statement(start, (comment or token).end(), word, tuple(inner))


def _optional(statements: Sequence[Statement]) -> list[Statement]:
    """A function that has lost its `return` gives whatever a register holds."""
    return [each for each in statements if each.word != "return"]


def _all(statements: Sequence[Statement]) -> Iterator[Statement]:
    for each in statements:
        yield each
        yield from _all(each.inner)


def _without(source: str, statements: Sequence[Statement]) -> str:
    parts, done = [], 0
    for each in sorted(statements, key=lambda each: each.start):
        parts.append(source[done : each.start])
        done = max(done, each.end)
    return "".join([*parts, source[done:]])
