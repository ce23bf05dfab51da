"""C without its comments, literals and dead branches. Every line keeps its number."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Stands for a line break that does not end a directive: one after a backslash, or in a comment.
SOFT_BREAK = "\r"

_COMMENT_OR_LITERAL = re.compile(
    r"""(/(?:\*[^*]*+(?:\*++[^/*][^*]*+)*+(?:\*++/?)?|/[^\n]*+)"""
    r"""|"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?|'(?:[^'\\\n]|\\.){1,8}')"""
)
CONDITIONAL = re.compile(r"#[ \t]*(if|el|endif)([^\n]*)")
_NEVER = re.compile(r"\s+0\s*")
_BODY = re.compile(r"^(?:\{|\w[^\n;=]*\)[ \t]*\{)[ \t]*\r?\n(.*?)^\}", re.DOTALL | re.MULTILINE)
_NAME = re.compile(r"(?:SYSCALL_DEFINE\d\((\w+)|(?<![\w])(?!__(?:acquires|releases|must_hold|printf)\b)(\w+)\s*\()")


class Function(NamedTuple):
    name: str
    """A system call's is that of the function that its macro makes for the body."""
    head: str
    body: str
    first: int
    """The line on which the body starts."""

    @property
    def last(self) -> int:
        return self.line_at(len(self.body))

    def line_at(self, offset: int) -> int:
        return self.first + self.body.count("\n", 0, offset)


def bodies(code: str) -> Iterator[tuple[str, str, re.Match[str]]]:
    """Each function's name, head and body. Relies on the kernel's style: only a function's own braces start a line."""
    end = 0
    for body in _BODY.finditer(code):
        head = re.split(r";|\n\s*\n|^#.*", code[end : body.start(1)].rstrip(), flags=re.MULTILINE)[-1]
        named = _NAME.search(head)
        yield (named[1] or named[2]) if named else "", head, body
        end = body.end()


def functions_in(source: str) -> list[Function]:
    code = without_comments(source.replace("\r\n", "\n")).replace(SOFT_BREAK, "\n")
    found, line, counted = [], 1, 0
    for name, head, body in bodies(code):
        line, counted = line + code.count("\n", counted, body.start(1)), body.start(1)
        prefix = "__do_compat_sys_" if "COMPAT_SYSCALL_DEFINE" in head else "__do_sys_" * ("SYSCALL_DEFINE" in head)
        found.append(Function(prefix + name, head, body[1], line))
    return found


def without_comments(source: str) -> str:
    """Literals and dead branches go too. The result has soft breaks."""
    parts = _COMMENT_OR_LITERAL.split(source.replace("\\\n", SOFT_BREAK))
    parts[1::2] = [SOFT_BREAK * breaks(part) if "\n" in part or SOFT_BREAK in part else " " for part in parts[1::2]]
    return _without_dead_branches("".join(parts))


def breaks(text: str) -> int:
    return text.count("\n") + text.count(SOFT_BREAK)


def _without_dead_branches(text: str) -> str:
    """All branches of a conditional are kept, except `#if 0` and a second one that would upset the braces."""
    dead: list[tuple[int, int]] = []
    # For each open conditional: where its branch began, whether that is `#if 0`, and whether one was kept before.
    branches: list[tuple[int, bool, bool]] = []
    for match in CONDITIONAL.finditer(text):
        if match[1] == "if":
            branches.append((match.end(), bool(_NEVER.fullmatch(match[2])), False))
        elif branches:
            start, never, follows_kept = branches.pop()
            if never or (follows_kept and _unbalanced(text, start, match.start())):
                while dead and dead[-1][0] >= start:
                    dead.pop()
                dead.append((start, match.start()))
            if match[1] == "el":
                branches.append((match.end(), False, follows_kept or not never))
    parts, done = [], 0
    for start, end in dead:
        parts += [text[done:start], "\n" * breaks(text[start:end])]
        done = end
    return "".join([*parts, text[done:]]) if dead else text


def _unbalanced(text: str, start: int, end: int) -> bool:
    return any(text.count(left, start, end) != text.count(right, start, end) for left, right in ("{}", "()"))
