"""A function's body as a flat list of statements, and what a patch does to that list."""

import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from kfc_validator.kernel.flags.source import closing

_SKIPPED = re.compile(r"(?:[\s{};]+|#.*|(?:else|do)\b|(?:case\b[^:;]*|\w+\s*):)*")
HEAD = re.compile(r"(if|while|for|switch|\w*for_each\w*)\s*\(")
SIMPLE = re.compile(r"[^;]*;?")
_TOKEN = re.compile(r"\w+|->|<<=?|>>=?|[-+*/%&|^<>=!]=|&&|\|\||\+\+|--|\S")


@dataclass(frozen=True)
class Statement:
    text: str
    """Its tokens, parted by single spaces."""
    governs: str = field(default="", compare=False)
    """For an `if`, the code that runs when it holds."""

    @property
    def condition(self) -> str | None:
        return self.text[5:-2] if self.text.startswith("if ( ") else None

    def __str__(self) -> str:
        text = re.sub(r"((?:[(,=!]|\breturn) [-&*~]) ", r"\1", self.text)
        return re.sub(r" ?(->|\.) ?|(?<=[(\[!]) | (?=[)\[\],;])|(?<=\w)(?<!\bif) (?=\()", r"\1", text)


def spaced(code: str) -> str:
    return " ".join(_TOKEN.findall(code))


def statements(body: str) -> list[Statement]:
    found = []
    at = 0
    while (at := end_of(_SKIPPED, body, at)) < len(body):
        head = HEAD.match(body, at)
        end = closing(body, head.end() - 1) + 1 if head else end_of(SIMPLE, body, at)
        governs = _block_at(body, end) if head and head[1] == "if" else ""
        found.append(Statement(spaced(body[at:end]), governs))
        at = end
    return found


def edits(before: str, after: str) -> tuple[list[Statement], list[Statement]]:
    """The statements that go, and those that come. One that moves is in both."""
    old, new = statements(before), statements(after)
    steps = [step for step in SequenceMatcher(None, old, new, autojunk=False).get_opcodes() if step[0] != "equal"]
    return (
        [each for _, start, end, _, _ in steps for each in old[start:end]],
        [each for _, _, _, start, end in steps for each in new[start:end]],
    )


def _block_at(body: str, start: int) -> str:
    rest = body[start:].lstrip()
    return rest[1 : closing(rest, 0)] if rest.startswith("{") else rest[: end_of(SIMPLE, rest, 0)]


def end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
