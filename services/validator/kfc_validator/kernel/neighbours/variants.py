"""The changes that can be made to one call of a reproducer, each kind with its likeliest first. Pure."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from kfc_validator.kernel.neighbours.plans import AFTER, BEFORE, ON_RESULT, Call, Change, Site, Variant, inserted
from kfc_validator.kernel.neighbours.signatures import (
    CONTEXTS,
    MODES,
    OTHER_FILES,
    OTHER_MEMORY,
    SIBLINGS,
    SOCKET_CALLS,
    SOCKET_MODES,
    USES,
    arguments_of,
    gives_descriptor,
)
from kfc_validator.kernel.neighbours.survey import Survey

T = TypeVar("T")

_INT = 1 << 32
_EDGES = (-1, 0x7FFFFFFF, 0x80000000, 0xFFFF, 0x10000, 255, 256, 4095, 4096, 4097)
_COMMANDS = 40
_STRUCT_BYTES = 48
"""Of memory whose size no argument gives."""
_MAX_NAME = 80
_MAX_TYPE = 256
_MAX_VALUES = 36
_REPEATS = (20, 300)
_SEPARATORS = b" \n,-=/0\0"
_IO_VECTORS = {"sendmsg": 0x1101, "sendmmsg": 0x1101, "writev": 1, "pwritev": 1, "vmsplice": 1}
"""The way from the second argument to the data."""


def failing(survey: Survey, most: int) -> list[Variant]:
    """A call's come together, so that the guest can pass over those beyond its last allocation."""
    return [
        Variant(f"with allocation {nth} of {call.site} failing", (Change("f", call.site, (nth,)),))
        for call in survey.calls[::-1]
        for nth in range(1, most + 1)
    ]


def in_turn(groups: Iterable[Iterable[T]]) -> Iterator[T]:
    return (each for row in itertools.zip_longest(*groups) for each in row if each is not None)


def kinds_for(call: Call, survey: Survey, constants: Collection[int]) -> Iterator[Iterable[Variant]]:
    """`constants` are what the kernel's code compares with."""
    yield _order(call, survey)
    yield _siblings(call, survey)
    yield _uses(call)
    yield _modes(call, survey)
    yield _contexts(call)
    yield from _arguments(call, survey, constants)
    yield _together(call, survey, in_turn(_arguments(call, survey, constants)))


def _together(call: Call, survey: Survey, variants: Iterable[Variant]) -> Iterator[Variant]:
    """Two objects often must agree to go on."""

    def asks(each: Call) -> object:
        kinds = arguments_of(each.site.name)
        return each.site.number, [each.args[at] for at, kind in enumerate(kinds) if kind in "cgn"]

    first, *others = (each for each in survey.calls if asks(each) == asks(call))
    for variant in variants if first is call and others else ():
        (change,) = variant.changes
        if change.letter != "s" or arguments_of(call.site.name)[change.fields[0]] != "f":
            changes = (change, *(change._replace(site=each.site) for each in others))
            yield Variant(f"{variant.words} and of each such call", changes, variant.goes_elsewhere)


def _arguments(call: Call, survey: Survey, constants: Collection[int]) -> Iterator[Iterable[Variant]]:
    again = survey.again.calls.get(call.site, call)
    for index, kind in enumerate(arguments_of(call.site.name)):
        if kind == "f":
            others = (fd for fd in _descriptors(survey) if fd != call.args[index])
            yield [with_argument(call.site, index, fd, elsewhere=True) for fd in others]
        elif (index, 0) in call.memory:
            if kind in "sS":
                yield _strings(call, index)
                yield _files(call, index)
                yield _text(call, index)
            elif kind in "pv":
                yield _text(call, index)
                places = [place for place in call.memory if place[0] == index]
                yield in_turn(_fields(call, again, *place, constants) for place in places)
                yield in_turn(_swaps(call, again, *place) for place in places)
        elif kind in "cgnv" and again.args[index] == call.args[index]:
            yield _numbers(call, index, kind, constants)


def _descriptors(survey: Survey) -> list[int]:
    used = {call.args[0] for call in survey.calls if arguments_of(call.site.name).startswith("f")}
    made = {result.value for (site, _), result in survey.results.items() if gives_descriptor(site.name)}
    return sorted(fd for fd in {*used, *made, *(fd ^ 7 for fd in used if fd in (3, 4))} if 2 < fd < 64)[:4]


def dropped(call: Call, survey: Survey) -> Change:
    """It seems to return what it did, unless that is an id."""
    result = survey.results.get((call.site, 0))
    is_steady = result and (again := survey.again.results.get((call.site, 0))) and again.value == result.value
    return Change("d", call.site, (result.value if result and is_steady else 0,))


def _order(call: Call, survey: Survey) -> Iterator[Variant]:
    site = call.site
    if not gives_descriptor(site.name):
        yield Variant(f"without {site}", (dropped(call, survey),))
    if not site.name.startswith("syscall_"):
        yield Variant(f"with {site} made twice", inserted(site, AFTER, f"{site.name} a0 a1 a2 a3 a4 a5"))
    yield Variant(f"with {site} made by two threads at once", (Change("p", site),))
    for earlier in survey.calls[: survey.calls.index(call)][::-1][:6]:
        again = Change("g", site, tuple(earlier.site))
        yield Variant(f"with {earlier.site} made again after {site}", (again,))
        yield Variant(f"with {earlier.site} moved behind {site}", (dropped(earlier, survey), again))
    for times in _REPEATS:
        yield Variant(f"with {site} made {times} times more", (Change("x", site, (times,)),))


def named(calls: str) -> str:
    return " and ".join(f"{name}({', '.join(words)})" for name, *words in map(str.split, calls.split(";")))


def _siblings(call: Call, survey: Survey) -> Iterator[Variant]:
    for calls in SIBLINGS.get(call.site.name, ()):
        if calls.split()[0] != call.site.name or ";" in calls:
            changes = (*inserted(call.site, BEFORE, calls), dropped(call, survey))
            yield Variant(f"with {named(calls)} in place of {call.site}", changes, goes_elsewhere=True)


def _uses(call: Call) -> Iterator[Variant]:
    name = call.site.name
    if gives_descriptor(name) or arguments_of(name).startswith("f"):
        when = ON_RESULT if gives_descriptor(name) else BEFORE if name == "close" else AFTER
        for calls in USES:
            words = f"with {named(calls)} {'before' if when == BEFORE else 'after'} {call.site}"
            yield Variant(words, inserted(call.site, when, calls))


def _contexts(call: Call) -> Iterator[Variant]:
    name = call.site.name
    for calls in OTHER_FILES if gives_descriptor(name) else OTHER_MEMORY if name == "mmap" else ():
        changes = inserted(call.site, ON_RESULT, calls)
        yield Variant(f"with {named(calls)} after {call.site}", changes, goes_elsewhere=True)
    yield from as_another(call)


def as_another(call: Call) -> Iterator[Variant]:
    """Who calls mostly matters only together with another change."""
    for calls in CONTEXTS:
        changes = inserted(call.site, BEFORE, calls)
        yield Variant(f"with {named(calls)} before {call.site}", changes, goes_elsewhere=True)


def _modes(call: Call, survey: Survey) -> Iterator[Variant]:
    """Before a descriptor's first use."""
    users = [each for each in survey.calls if arguments_of(each.site.name).startswith("f")]
    users = [each for each in users if each.args[0] == call.args[0]]
    if users and users[0] is call:
        is_socket = any(each.site.name in SOCKET_CALLS for each in users)
        for calls in (*(SOCKET_MODES if is_socket else ()), *MODES):
            words = f"with {named(calls)} before {call.site}"
            yield Variant(words, inserted(call.site, BEFORE, calls), goes_elsewhere=True)


def with_argument(site: Site, index: int, value: int, *, elsewhere: bool) -> Variant:
    words = f"with {shown(value)} as argument {index + 1} of {site}"
    return Variant(words, (Change("s", site, (index, value)),), elsewhere)


def shown(value: int) -> str:
    return str(value) if -10 < value < 10_000 else hex(value)


def _numbers(call: Call, index: int, kind: str, constants: Collection[int]) -> Iterator[Variant]:
    old = call.args[index]
    if kind == "c":
        values = _commands(old, constants)
    elif kind == "g":
        values = _flags(old, constants)
    else:
        # An argument of no known kind may be either.
        values = in_turn([_sizes(old, constants), _flags(old, constants) if kind == "v" else ()])
    for value in dict.fromkeys(values):
        if value != old:
            yield with_argument(call.site, index, value, elsewhere=kind in "cg" or (kind == "n" and not value))


def _commands(old: int, constants: Collection[int]) -> Iterator[int]:
    """An ioctl's siblings share its second byte, and may differ in all others."""
    old %= _INT
    kin = sorted(each for each in constants if old > 0xFF and each >> 8 & 0xFF == old >> 8 & 0xFF)
    near = (value for step in range(1, _COMMANDS) for value in (old + step, old - step) if value >= 0)
    return in_turn([kin, itertools.islice(near, _COMMANDS)])


def _flags(old: int, constants: Collection[int]) -> Iterator[int]:
    bits = sorted((1 << bit for bit in range(32)), key=lambda bit: bit not in constants and bit > 0xFF)
    yield from (old ^ bit for bit in bits if old & bit and old.bit_count() <= 8)
    yield 0
    yield from (old | bit for bit in bits)
    yield from bits


def _sizes(old: int, constants: Collection[int]) -> Iterator[int]:
    old -= _INT if _INT // 2 <= old < _INT else 0
    near = sorted((each for each in constants if each > 1), key=lambda each: (abs(each - old), each))[:6]
    yield from (old + 1, old - 1, old // 2, 2 * old, 0, 1, -old, old + 8, 16 * old)
    yield from in_turn([_EDGES, (each + step for each in near for step in (0, 1, -1))])


def _poke(call: Call, index: int, hops: int, offset: int, size: int, value: int) -> Change:
    return Change("m", call.site, (index, offset, size, value, *hops.to_bytes(2, "big").lstrip(b"\0")))


def _strings(call: Call, index: int) -> Iterator[Variant]:
    text = call.memory[index, 0].partition(b"\0")[0]
    edits = {"cut short": (len(text) - 1, 1, 0), "made longer": (len(text), 2, ord("x"))}
    edits |= {"cut in half": (len(text) // 2, 1, 0), "emptied": (0, 1, 0)}
    for words, edit in edits.items() if text else ():
        changes = (_poke(call, index, 0, *edit),)
        yield Variant(f"with argument {index + 1} of {call.site} {words}", changes, goes_elsewhere=True)


def _text(call: Call, index: int) -> Iterator[Variant]:
    """What the kernel parses."""
    text = call.memory[index, 0].partition(b"\0")[0]
    if len(text) > 2 and text.isascii() and text.decode().strip().isprintable():
        for byte, at in itertools.product(_SEPARATORS, dict.fromkeys((1, len(text) - 1, 0, len(text) // 2))):
            words = f"with {chr(byte)!r} as character {at + 1} of argument {index + 1} of {call.site}"
            yield Variant(words, (_poke(call, index, 0, at, 1, byte),), goes_elsewhere=True)


def _files(call: Call, index: int) -> Iterator[Variant]:
    """The kernel's own files in one folder often share their code."""
    for name in map(str.encode, call.beside.get(index, ())):
        if len(name) < _MAX_NAME and not call.memory[index, 0].partition(b"\0")[0].endswith(b"/" + name):
            spelt = (int.from_bytes(name[at : at + 8], "little") for at in range(0, len(name), 8))
            changes = (Change("o", call.site, (index, *spelt)),)
            yield Variant(f"with {name.decode()} as the file of {call.site}", changes, goes_elsewhere=True)


def memory_of(call: Call, index: int, hops: int) -> bytes:
    """As much as the kernel is likely to read."""
    name, data = call.site.name, call.memory[index, hops]
    if not hops and arguments_of(name)[index + 1 : index + 2] == "n" and name not in (*_IO_VECTORS, "poll", "semop"):
        return data[: call.args[index + 1]]
    return data if hops == _IO_VECTORS.get(name) else data[:_STRUCT_BYTES]


def _steady(call: Call, again: Call, index: int, hops: int, size: int) -> dict[int, int]:
    """By their offsets, the fields of that size which are the same in each run, and no pointers."""
    data = memory_of(call, index, hops)
    other = again.memory.get((index, hops), data)
    pointers = {way & 0xFF for arg, way in call.memory if arg == index and way >> 8 == hops and way}
    return {
        at: int.from_bytes(data[at : at + size], "little")
        for at in range(0, len(data) - size + 1, size)
        if data[at : at + size] == other[at : at + size] and (at & -8) + 1 not in pointers
    }


def _fields(call: Call, again: Call, index: int, hops: int, constants: Collection[int]) -> Iterator[Variant]:
    """Fields that the program has filled in come first. Words and half words take turns, as their sizes are unknown."""
    groups = [
        (not old, with_field(call, index, hops, offset, size, _values(old, size, constants)))
        for size in (4, 2, 1)
        for offset, old in _steady(call, again, index, hops, size).items()
        if old or size == 4
    ]
    yield from in_turn(group for _, group in sorted(groups, key=lambda each: each[0]))


def _swaps(call: Call, again: Call, index: int, hops: int) -> Iterator[Variant]:
    """A field often has a twin beside it, such as a source and a destination, and a patch may guard only one."""
    for size in (4, 2, 1):
        fields = _steady(call, again, index, hops, size)
        for offset, first in fields.items():
            if (second := fields.get(offset + size, first)) != first:
                yield from with_field(call, index, hops, offset, 2 * size, [first << 8 * size | second])


def nudges(call: Call, survey: Survey) -> Iterator[Variant]:
    """The next and the last value for each small number in its memory, which may be a type."""
    again = survey.again.calls.get(call.site, call)
    for index, hops in call.memory:
        for offset, old in _steady(call, again, index, hops, 2).items():
            yield from with_field(call, index, hops, offset, 2, (old + 1, old - 1) if 0 < old < _MAX_TYPE else ())


def _values(old: int, size: int, constants: Collection[int]) -> Sequence[int]:
    if size == 4:
        values = in_turn([_sizes(old, constants), _flags(old, constants)])
    else:
        bits = [1 << bit for bit in reversed(range(8 * size))]
        values = in_turn([(old + 1, old - 1, 0, -1), (old ^ bit for bit in bits), bits])
    return [each for each in dict.fromkeys(value % (1 << 8 * size) for value in values) if each != old][:_MAX_VALUES]


def with_field(call: Call, index: int, hops: int, offset: int, size: int, values: Iterable[int]) -> Iterator[Variant]:
    way = "".join(f"the pointer at {hop - 1} in " for hop in hops.to_bytes(2, "little") if hop)
    where = f"{way}argument {index + 1} of {call.site} points to"
    for value in values:
        words = f"with {shown(value)} in the {8 * size} bits at offset {offset} of what {where}"
        yield Variant(words, (_poke(call, index, hops, offset, size, value),))
