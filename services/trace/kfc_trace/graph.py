"""The call graph. Edges are put together when they are asked for, so a changed file outdates nothing else."""

from collections.abc import Iterable, Iterator
from enum import StrEnum

import msgspec

from kfc_trace.conventions import REGISTRARS, RUNNERS
from kfc_trace.names import Names
from kfc_trace.units import NO_OWNER, Definition, How, Key, Kind, Use
from kfc_trace.view import View


class Link(StrEnum):
    CALL = "call"
    OPS = "ops"
    """Through a member or a variable that the callee is stored in."""
    CALLBACK = "callback"
    """The caller hands the callee on, or runs what was handed to it."""


class Edge(msgspec.Struct, frozen=True, gc=False):
    caller: Definition
    callee: Definition
    line: int
    """In the caller's file."""
    link: Link = Link.CALL
    via: str = ""

    @property
    def possible(self) -> bool:
        return self.link is not Link.CALL


_TAKES_ADDRESS = (How.ARGUMENT, How.IN_MEMBER, How.IN_VARIABLE)


def undefined(name: str) -> Definition:
    return Definition(name, Kind.UNDEFINED, "", 0, 0, 0)


def namesakes(nodes: Iterable[Definition]) -> Iterable[list[Definition]]:
    by_name: dict[str, list[Definition]] = {}
    for node in nodes:
        by_name.setdefault(node.name, []).append(node)
    return by_name.values()


class Graph:
    def __init__(self, view: View) -> None:
        self.view = view
        self.names = Names(view)

    def callers(
        self, targets: list[Definition], *, possible: bool = True, files: list[str] | None = None
    ) -> Iterator[Edge]:
        """`targets` share one name. A call that may mean several of them leads to the likeliest."""
        name, wanted = targets[0].name, set(targets)
        followed = set()
        for file in self.view.files_with(Key.USES, name) if files is None else files:
            unit, meant = self.view.unit(file), self.names.resolve(file, name)
            called = next(filter(wanted.__contains__, meant or [undefined(name)]), None)
            for use in unit.uses_of(name):
                if use.how == How.CALL:
                    if called:
                        yield Edge(unit.definition(file, use.owner), called, use.line)
                    continue
                if not (possible and use.how in _TAKES_ADDRESS):
                    continue
                if (callee := next(filter(wanted.__contains__, self._functions(file, use)), None)) is None:
                    continue
                if use.owner != NO_OWNER and (owner := self._owner(file, use)).kind != Kind.VARIABLE:
                    yield Edge(owner, callee, use.line, Link.CALLBACK, _way(use))
                if (route := (callee, use.how, use.receiver, use.via)) not in followed:
                    followed.add(route)
                    yield from self._calls_through(file, use, callee)

    def callees(self, caller: Definition, *, possible: bool = True) -> Iterator[Edge]:
        if caller.kind == Kind.UNDEFINED:
            return
        file = caller.file
        uses = sorted(self.view.unit(file).uses_by(caller), key=lambda use: use.line)
        for use in uses:
            if use.how == How.CALL:
                if found := self.names.resolve(file, use.name):
                    yield from (Edge(caller, callee, use.line) for callee in found)
                else:
                    yield Edge(caller, undefined(use.name), use.line)
                    if possible:
                        yield from self._stored_in_variable(caller, use)
            elif possible:
                yield from self._possible_callees(caller, use)
        for way in REGISTRARS.get(caller.name, ()) if possible else ():
            struct, _, via = way.rpartition(".")
            for place, use in self.names.uses(Key.VIA, via):
                if self._registration(use) == way if struct else use.how == How.ARGUMENT:
                    for callee in self._functions(place, use):
                        yield Edge(caller, callee, caller.line, Link.CALLBACK, way)

    def _possible_callees(self, caller: Definition, use: Use) -> Iterator[Edge]:
        if use.how in _TAKES_ADDRESS:
            for callee in self._functions(caller.file, use):
                yield Edge(caller, callee, use.line, Link.CALLBACK, _way(use))
        elif use.how == How.VARIABLE_CALL:
            yield from self._stored_in_variable(caller, use)
        elif use.how == How.MEMBER_CALL:
            struct = self.names.struct_of(use.receiver)
            for file, stored in self.names.uses(Key.VIA, use.name):
                table = self.names.struct_of(stored.receiver)
                if stored.how == How.IN_MEMBER and self.names.may_hold(table, struct):
                    for callee in self._functions(file, stored):
                        yield Edge(caller, callee, use.line, Link.OPS, f"{table and struct}.{use.name}")
        elif use.how == How.PARAMETER_CALL:
            for file, passed in self.names.uses(Key.VIA, caller.name):
                if passed.how == How.ARGUMENT and caller in self.names.resolve(file, caller.name):
                    for callee in self._functions(file, passed):
                        yield Edge(caller, callee, use.line, Link.CALLBACK, use.name)

    def _stored_in_variable(self, caller: Definition, call: Use) -> Iterator[Edge]:
        for file, stored in self.names.uses(Key.VIA, call.name):
            if stored.how == How.IN_VARIABLE and self._share_variable(file, caller.file, call.name):
                for callee in self._functions(file, stored):
                    yield Edge(caller, callee, call.line, Link.OPS, call.name)

    def _calls_through(self, file: str, stored: Use, callee: Definition) -> Iterator[Edge]:
        """The calls that may reach `callee` by the way that `stored` opens."""
        way = self._registration(stored)
        for name in RUNNERS.get(way, ()):
            for runner in self.names.callables(name):
                yield Edge(runner, callee, runner.line, Link.CALLBACK, way)
        if stored.how == How.IN_MEMBER:
            table = self.names.struct_of(stored.receiver)
            for place, call in self.names.uses(Key.CALLS_MEMBER, stored.via):
                struct = self.names.struct_of(call.receiver)
                if call.how == How.MEMBER_CALL and self.names.may_hold(table, struct):
                    yield Edge(self._owner(place, call), callee, call.line, Link.OPS, f"{table and struct}.{call.name}")
        elif stored.how == How.IN_VARIABLE:
            for place, call in self.names.uses(Key.USES, stored.via):
                plain = call.how == How.CALL and not self.names.resolve(place, call.name)
                if (plain or call.how == How.VARIABLE_CALL) and self._share_variable(file, place, call.name):
                    yield Edge(self._owner(place, call), callee, call.line, Link.OPS, call.name)
        elif stored.via:
            for receiver in self.names.resolve(file, stored.via):
                for call in self.view.unit(receiver.file).uses_by(receiver):
                    if call.how == How.PARAMETER_CALL:
                        yield Edge(receiver, callee, call.line, Link.CALLBACK, call.name)

    def _registration(self, use: Use) -> str:
        """As `REGISTRARS` would list it."""
        if use.how == How.IN_MEMBER:
            return f"{self.names.struct_of(use.receiver)}.{use.via}"
        return use.via if use.how == How.ARGUMENT else ""

    def _share_variable(self, one: str, other: str, name: str) -> bool:
        private = (each for each in self.names.definitions(name) if each.kind == Kind.VARIABLE and each.static)
        return one == other or not any(each.file in (one, other) and each.file.endswith(".c") for each in private)

    def _functions(self, file: str, use: Use) -> list[Definition]:
        return [each for each in self.names.resolve(file, use.name) if each.kind == Kind.FUNCTION]

    def _owner(self, file: str, use: Use) -> Definition:
        return self.view.unit(file).definition(file, use.owner)


def _way(use: Use) -> str:
    return f".{use.via}" if use.how == How.IN_MEMBER else use.via
