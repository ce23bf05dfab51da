"""A function's statements with the branches that they lie in, and which of them can run before or after a jump."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from kfc_validator.kernel.flags.source import closing
from kfc_validator.kernel.flags.statements import HEAD, SIMPLE, Statement, end_of, spaced

_GAP = re.compile(r"(?:\s+|#.*)*")
_LABEL = re.compile(r"case\b[^:;]*:|\w+\s*:")
_ELSE, _DO = re.compile(r"else\b"), re.compile(r"do\b")
_JUMP = re.compile(r"(return|goto|break|continue)\b")
_MAX_DEPTH = 100

Branch = tuple[int, bool]
"""The place of its `if` or loop, and whether it is the `else`."""


@dataclass(frozen=True)
class Step:
    statement: Statement
    within: tuple[Branch, ...]

    @property
    def text(self) -> str:
        return self.statement.text

    @property
    def head(self) -> int:
        """The place of the nearest `if` or loop around it."""
        return self.within[-1][0]

    def encloses(self, other: "Step") -> bool:
        """Whether the other lies in the same block, or in one inside that."""
        return other.within[: len(self.within)] == self.within


class Flow:
    def __init__(self, body: str) -> None:
        self.steps: list[Step] = []
        self._read_all(body, ())
        self.steps.append(Step(Statement("return ;"), ()))
        self._left = {step.within for step in self.steps if _JUMP.match(step.text)}
        self._labels = {step.text[:-2]: at for at, step in enumerate(self.steps) if step.text.endswith(" :")}

    def exits_after(self, start: int) -> Iterator[int]:
        """The jumps out of that step's block which only it leads to, up to the first that is always taken."""
        own = self.steps[start]
        for at, step in enumerate(self.steps[start + 1 :], start + 1):
            is_outside = step.encloses(own)
            if step.text.startswith(("return", "goto")) and (is_outside or own.encloses(step)):
                yield at
            if is_outside and _JUMP.match(step.text):
                return

    def between(self, start: int, end: int) -> list[Step]:
        """What may run on the way from one step to a later one."""
        last = self.steps[end]

        def leads_on(step: Step) -> bool:
            blocks = itertools.accumulate((each,) for each in step.within)
            return not any(block in self._left and block != last.within[: len(block)] for block in blocks)

        return list(filter(leads_on, self.steps[start + 1 : end]))

    def beyond(self, jump: int) -> list[Step]:
        """What may run after a `return` or a `goto`."""
        reached, waiting = set[int](), [jump]
        while waiting:
            text = self.steps[waiting.pop()].text
            target = self._labels.get(text[5:-2]) if text.startswith("goto") else None
            if target is not None and target not in reached:
                ends = (at for at in self.exits_after(target) if self.steps[at].encloses(self.steps[target]))
                waiting += (places := range(target, next(ends, len(self.steps) - 1) + 1))
                reached.update(places)
        return [self.steps[at] for at in sorted(reached)]

    def _read_all(self, code: str, within: tuple[Branch, ...]) -> None:
        at = 0
        while at < len(code):
            at = self._read(code, at, within)

    def _read(self, code: str, at: int, within: tuple[Branch, ...]) -> int:
        """One statement. Returns its end."""
        at, place = end_of(_GAP, code, at), len(self.steps)
        if len(within) > _MAX_DEPTH:
            return len(code)
        if code.startswith("{", at):
            end = closing(code, at)
            self._read_all(code[at + 1 : end], within)
            return end + 1
        head = HEAD.match(code, at)
        found = _DO.match(code, at) or _LABEL.match(code, at)
        end = closing(code, head.end() - 1) + 1 if head else found.end() if found else end_of(SIMPLE, code, at)
        self.steps.append(Step(Statement(spaced(code[at:end])), within))
        if head or code[at:end] == "do":
            end = self._read(code, end, (*within, (place, False)))
        if head and head[1] == "if" and (other := _ELSE.match(code, end_of(_GAP, code, end))):
            end = self._read(code, other.end(), (*within, (place, True)))
        return end
