"""What the index knows about one file's content.

Rows are lines of text, so that a query finds the few that it needs with `str.find` and decodes no others.
"""

from collections.abc import Iterable, Iterator
from enum import StrEnum

import msgspec

NO_OWNER = -1


class Kind(StrEnum):
    FUNCTION = "function"
    MACRO = "macro"
    STRUCT = "struct"
    UNION = "union"
    ENUM = "enum"
    ENUMERATOR = "enumerator"
    TYPEDEF = "typedef"
    VARIABLE = "variable"
    UNDEFINED = "undefined"
    """Called, but defined nowhere in the tree."""


class How(StrEnum):
    """The ways in which code uses a name."""

    CALL = "c"
    """`name(...)`"""
    PARAMETER_CALL = "v"
    """`name(...)`, where `name` is a parameter."""
    MEMBER_CALL = "m"
    """`receiver->name(...)`"""
    VARIABLE_CALL = "x"
    """`name[i](...)` or `(*name)(...)`"""
    IN_MEMBER = "b"
    """`receiver.via = name`"""
    IN_VARIABLE = "s"
    """`via = name` or `via[] = { name }`"""
    ARGUMENT = "p"
    """`via(name)`. `via` is empty when the name is used in some other way."""


class Definition(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    name: str
    kind: str
    file: str
    line: int
    first: int
    """With `last`, the lines of its source."""
    last: int
    static: bool = False
    members: str = ""
    """A struct's members that are structs too, as `name:type` or `name:*type`, between commas."""
    handle: int = NO_OWNER
    """What its file's uses call it."""


class Use(msgspec.Struct, frozen=True, gc=False):
    name: str
    how: str
    line: int
    owner: int
    """The handle of the definition that it stands in."""
    receiver: str
    """A struct and the members that lead on from it, as in `file.f_op`. Empty if unknown."""
    via: str


class Key(StrEnum):
    """Prefixes of the words under which a unit is filed."""

    DEFINES = "d"
    DEFINES_MACRO = "#"
    USES = "u"
    CALLS_MEMBER = "m"
    VIA = ">"
    REGISTER_HEADER = "*"


class Unit(msgspec.Struct, array_like=True, gc=False):
    definition_rows: str = "\n"
    use_rows: str = "\n"
    include_rows: str = "\n"

    def definitions(self, file: str, name: str | None = None) -> Iterator[Definition]:
        rows = self.definition_rows
        for start in _row_starts(rows[:-1] if name is None else rows, f"\n{name} " if name else "\n"):
            yield self.definition(file, start)

    def definition(self, file: str, handle: int) -> Definition:
        name, kind, line, first, last, static, members = _fields(self.definition_rows, handle)
        return Definition(name, kind, file, int(line), int(first), int(last), static == "1", members, handle)

    def uses_of(self, name: str) -> list[Use]:
        return self._uses(f"\n{name} ")

    def uses_by(self, owner: Definition) -> list[Use]:
        return self._uses(f" @{owner.handle} ")

    def uses_via(self, via: str) -> list[Use]:
        return self._uses(f" {via}\n")

    def includes(self, path: str) -> bool:
        return f"\n{path.rpartition('/')[2]}\n" in self.include_rows

    def _uses(self, needle: str) -> list[Use]:
        rows, uses = self.use_rows, []
        for start in _row_starts(rows, needle):
            name, how, line, owner, receiver, via = _fields(rows, start)
            uses.append(Use(name, how, int(line), int(owner[1:]), receiver, via))
        return uses


class Draft:
    """A unit that is being written."""

    def __init__(self) -> None:
        self.includes: list[str] = []
        self._definitions = ["\n"]
        self._size = 1
        self._uses = ["\n"]
        self._words: dict[str, set[str]] = {key: set() for key in Key}
        self._defined, self._used = self._words[Key.DEFINES], self._words[Key.USES]

    def define(
        self, name: str, kind: Kind, line: int, first: int, last: int, static: bool = False, members: str = ""
    ) -> int:
        """Returns the handle."""
        row = f"{name} {kind!s} {line} {first} {last} {1 if static else 0} {members}\n"
        self._definitions.append(row)
        self._defined.add(name)
        self._size += len(row)
        return self._size - len(row)

    def use(self, name: str, how: How, line: int, owner: int, receiver: str = "", via: str = "") -> None:
        self._uses.append(f"{name} {how!s} {line} @{owner} {receiver} {via}\n")
        self._words[Key.CALLS_MEMBER if how is How.MEMBER_CALL else Key.USES].add(name)
        if via:
            self._words[Key.VIA].add(via)

    def calls(self, calls: list[tuple[str, int]], owner: int) -> None:
        """The same as `use` for each name and line, but quicker."""
        tail = f" @{owner}  \n"
        self._uses += [f"{name} c {line}{tail}" for name, line in calls]
        self._used.update(dict(calls))

    def file_under(self, key: Key, names: Iterable[str]) -> None:
        self._words[key].update(names)

    def words(self) -> list[str]:
        return [prefix + name for key, names in self._words.items() for prefix in [str(key)] for name in names]

    def unit(self) -> Unit:
        return Unit("".join(self._definitions), "".join(self._uses), "\n".join(["", *self.includes, ""]))


def _row_starts(rows: str, needle: str) -> Iterator[int]:
    found = rows.find(needle)
    while found >= 0:
        yield rows.rfind("\n", 0, found + 1) + 1
        found = rows.find(needle, found + 1)


def _fields(rows: str, start: int) -> list[str]:
    return rows[start : rows.index("\n", start)].split(" ")
