"""Looking up names and struct types in a view."""

from collections.abc import Iterator
from functools import lru_cache

from kfc_trace.units import Definition, Key, Kind, Use
from kfc_trace.view import View
from kfc_trace.visibility import likeliest_first, meant

_CACHED = 10_000
_MAX_EMBEDDING = 3


class Names:
    def __init__(self, view: View) -> None:
        self.view = view
        self.definitions = lru_cache(_CACHED)(self._definitions)
        self.callables = lru_cache(_CACHED)(self._callables)
        self.resolve = lru_cache(_CACHED)(self._resolve)
        self._members = lru_cache(_CACHED)(self._find_members)
        self._parts = lru_cache(_CACHED)(self._find_parts)

    def uses(self, key: Key, name: str) -> Iterator[tuple[str, Use]]:
        """With their files."""
        for file in self.view.files_with(key, name):
            unit = self.view.unit(file)
            for use in unit.uses_via(name) if key is Key.VIA else unit.uses_of(name):
                yield file, use

    def struct_of(self, receiver: str) -> str:
        """Follows `file.f_op` to `file_operations`. Empty if unknown."""
        struct, *members = receiver.split(".")
        for member in members:
            types = {each.lstrip("*") for each in self._members(struct).get(member, ())}
            struct = types.pop() if len(types) == 1 else ""
        return struct

    def may_hold(self, table: str, struct: str) -> bool:
        """Whether an initializer of the first type can set a member of the second. An unknown type fits any."""
        return not table or not struct or table == struct or struct in self._parts(table, _MAX_EMBEDDING)

    def _definitions(self, name: str) -> list[Definition]:
        files = self.view.files_with(Key.DEFINES, name)
        return [definition for file in files for definition in self.view.unit(file).definitions(file, name)]

    def _callables(self, name: str) -> list[Definition]:
        found = (each for each in self.definitions(name) if each.kind in (Kind.FUNCTION, Kind.MACRO))
        return sorted(found, key=likeliest_first)

    def _resolve(self, file: str, name: str) -> list[Definition]:
        return meant(file, self.callables(name), self._includes)

    def _includes(self, one: str, other: str) -> bool:
        return self.view.unit(one).includes(other)

    def _find_members(self, struct: str) -> dict[str, set[str]]:
        members: dict[str, set[str]] = {}
        for definition in self.definitions(struct) if struct else ():
            for member in filter(None, definition.members.split(",")):
                name, _, kind = member.partition(":")
                members.setdefault(name, set()).add(kind)
        return members

    def _find_parts(self, struct: str, depth: int) -> set[str]:
        embedded = {kind for kinds in self._members(struct).values() for kind in kinds if not kind.startswith("*")}
        return embedded.union(*(self._parts(part, depth - 1) for part in embedded if depth > 1))
