"""What a line of C uses, and what other functions do to that. It goes by names and the kernel's style. Pure."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kfc_text.c import Function

_STEPS = 3
"""How many assignments a value is followed back through."""
_CHAIN = re.compile(r"(?<![\w.>])([A-Za-z_]\w*+)(?!\s*\()((?:\s*(?:->|\.)\s*\w+|\[[^\]\[]*\])*)")
_MEMBER = re.compile(r"(?:->|\.)\s*([A-Za-z_]\w*)")
_CALL = re.compile(r"(?<![\w.>])([A-Za-z_]\w*)\s*\(")
_POINTER = re.compile(r"\bstruct\s+(\w+)\s*(?:\w+\s*)?\*[\s*]*(?:const\s+)?(\w+)")
_WRITE = re.compile(r"\s*(?:[-+|&^*/]?=(?!=)|<<=|>>=|\+\+|--)")
_STATEMENT = re.compile(r"[^;{}]+")
_ACTING = re.compile(
    r"""^_*(?:down|up)(?:_|$) | (?:^|_)(?:
        [kv]{0,2}free|release|destroy|kill|unmap | put|dec|unref|drop | get|hold|inc|grab | (?:un|try)?lock
      | set|clear|add|sub|del|init|move|splice|assign|mem(?:cpy|set)|(?:cmp)?xchg|write_once|swap|erase|insert
    )(?:_|$)""",
    re.VERBOSE | re.IGNORECASE,
)
"""Calls that free, put, get, lock or write their first argument."""
_TO_FIRST_ARGUMENT = re.compile(rf"{_CALL.pattern}\s*&?\s*")


class Thing(NamedTuple):
    kind: str
    """`member`, `struct` or `global`; or `result`, of a function."""
    name: str

    def __str__(self) -> str:
        return {"member": f"->{self.name}", "struct": f"a struct {self.name}"}.get(self.kind, self.name)


class Act(NamedTuple):
    thing: Thing
    line: int
    through: str = ""
    """The call that does it. Without one, it is an assignment."""
    is_on_a_part: bool = False

    @property
    def is_on_the_object(self) -> bool:
        return self.thing.kind == "struct" and not self.is_on_a_part

    def __str__(self) -> str:
        what = f"{'part of ' * self.is_on_a_part}{self.thing}"
        return f"passes {what} to {self.through}" if self.through else f"writes {what}"


@dataclass
class Slice:
    is_of_the_line: bool
    things: dict[Thing, int] = field(default_factory=dict)
    """Each with the number of assignments that lie between it and the line."""
    needs_caller: bool = False
    """Some of it is a parameter."""


def used_at(function: Function, line: int | None) -> Slice:
    """Without a line that lies within it, all that the function uses."""
    statements = list(_statements(function))
    here = [text for first, last, text in statements if line and first <= line <= last]
    found, types, seen = Slice(bool(here)), _pointer_types(function), set[str]()
    texts = here or [text for *_, text in statements]
    for step in range(0 if here else _STEPS, _STEPS + 1):
        variables = set()
        for text in texts:
            for thing in _things_in(text, function, types):
                found.things.setdefault(thing, step)
            variables |= {chain[1] for chain in _CHAIN.finditer(text)} - seen
        seen |= variables
        any_of = f"(?:{'|'.join(variables)})"
        sets = re.compile(rf"(?<![\w.>]){any_of}\s*[-+|]?=(?!=)|for_each\w*\({any_of},")
        texts = [text for first, _, text in statements if variables and first <= (line or 0) and sets.search(text)]
    found.needs_caller = not seen.isdisjoint(re.findall(r"(\w+)\s*[,)]", function.head))
    return found


def acts_of(function: Function) -> Iterator[Act]:
    types = _pointer_types(function)
    body = function.body
    arguments = {call.end(): call[1] for call in _TO_FIRST_ARGUMENT.finditer(body)}
    for chain in _CHAIN.finditer(body):
        variable, members = chain[1], _MEMBER.findall(re.sub(r"\[.*?\]", "", chain[2]))
        is_written = bool(_WRITE.match(body, chain.end()))
        called = "" if is_written else arguments.get(chain.start(), "")
        if not (is_written or _ACTING.search(called)):
            continue
        line = function.line_at(chain.start())
        yield from (Act(Thing("member", member), line, called) for member in members[-1:])
        if variable in types and (members or called):
            yield Act(Thing("struct", types[variable]), line, called, is_on_a_part=bool(members) or "mem" in called)
        elif not _is_local(variable, function):
            yield Act(Thing("global", variable), line, called)


def calls_of(function: Function, names: Container[str]) -> dict[str, int]:
    """With the line of the first of each."""
    calls = [call for call in _CALL.finditer(function.body) if call[1] in names]
    return {call[1]: function.line_at(call.start()) for call in reversed(calls)}


def _statements(function: Function) -> Iterator[tuple[int, int, str]]:
    for found in _STATEMENT.finditer(function.body):
        if text := found[0].lstrip():
            yield function.line_at(found.end() - len(text)), function.line_at(found.end()), text


def _things_in(text: str, function: Function, types: dict[str, str]) -> Iterator[Thing]:
    yield from (Thing("member", name) for name in _MEMBER.findall(text))
    yield from (Thing("result", name) for name in _CALL.findall(text))
    for variable in (chain[1] for chain in _CHAIN.finditer(text)):
        if variable in types:
            yield Thing("struct", types[variable])
        elif not _is_local(variable, function):
            yield Thing("global", variable)


def _pointer_types(function: Function) -> dict[str, str]:
    return {name: struct for struct, name in _POINTER.findall(function.head + function.body)}


def _is_local(name: str, function: Function) -> bool:
    """The kernel's globals nearly all have an underscore in their names, which spares most of the searches."""
    declared = rf"(?:\b(?!return|else|goto)\w+[ \t]+\**|^\t\w[^\n(]*,\s*\**){name}\s*[,;=)\[]"
    return "_" not in name or name.isupper() or bool(re.search(declared, function.head + function.body, re.M))
