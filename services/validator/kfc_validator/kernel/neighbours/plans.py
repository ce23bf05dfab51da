"""Writing the programs and plans of `guest/vary.c`, and reading what it logs. Pure."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kfc_text.showing import readable
from kfc_validator.kernel.build.reproducers import Program
from kfc_validator.kernel.neighbours.signatures import (
    ALIASES,
    PLAIN,
    SIGNATURES,
    arguments_of,
    call_names,
    call_numbers,
)

PROGRAM = "varied"
"""Its name in the guest."""
DONE = "kfc: plan done"
TOLERANT = "t"
FRAGILE = "b"
FAULTS = "a"
NO_RETURN = 512
"""Stands for the error of a call that was still waiting when its run was ended."""
BEFORE, AFTER, ON_RESULT = range(3)
NEARBY, CRASHING, CHANGED, NEW = range(4)
"""The levels of the kernel's code."""

_PARTS = [Path(__file__).parent.parent / "guest" / name for name in ("vary.c", "cover.c")]
_LOGGED = re.compile(r"(?m)kfc: (run|made|memory|beside|results|loop|ended|stock|slabs|met|compared) (.*?)\r?$")
_RESULT = re.compile(r"([0-9a-f.]+)=(-?\d+):([0-9a-f]+)(?:/([0-9a-f/]+))?")
_MAX_ERRNO = 4095
_VALUE_AT = {"s": 1, "m": 3}


class Site(NamedTuple):
    """A place in the program that makes a system call, and its rank among those that make the same one."""

    number: int
    rank: int

    @property
    def name(self) -> str:
        return call_names().get(self.number, f"syscall_{self.number}")

    def __str__(self) -> str:
        return f"{self.name}()" + (f" no. {self.rank}" if self.rank > 1 else "")


class Change(NamedTuple):
    letter: str
    site: Site
    fields: tuple[int, ...] = ()

    def __str__(self) -> str:
        return line(self.letter, *self.site, *self.fields)

    @property
    def called(self) -> Site:
        """The system call that it adds, or else the one that it changes."""
        return Site({"i": self.fields[1:], "g": self.fields}.get(self.letter, self.site)[0], 0)

    @property
    def value(self) -> int:
        """That it gives an argument, or writes to memory."""
        return self.fields[_VALUE_AT[self.letter]]

    def giving(self, value: int) -> "Change":
        at = _VALUE_AT[self.letter]
        return self._replace(fields=(*self.fields[:at], value, *self.fields[at + 1 :]))

    @property
    def operands(self) -> list[tuple["Source", int]]:
        """Of an inserted call."""
        return [(Source(self.fields[2] >> 4 * at & 15), value) for at, value in enumerate(self.fields[3:])]

    def taking(self, operands: Sequence[tuple["Source", int]]) -> "Change":
        kinds = sum(kind << 4 * index for index, (kind, _) in enumerate(operands))
        return self._replace(fields=(*self.fields[:2], kinds, *(value for _, value in operands)))


@dataclass(frozen=True)
class Variant:
    words: str
    """They follow "the reproducer"."""
    changes: tuple[Change, ...]
    goes_elsewhere: bool = False
    """It may ask for another feature of the kernel, or for nothing at all."""

    @cached_property
    def key(self) -> str:
        return "".join(f";{change}" for change in self.changes)

    @property
    def sort(self) -> object:
        """The same for those that change one thing in different ways."""
        first = self.changes[0]
        return first.letter, first.site, first.fields[:1] if first.letter in "sm" else ()

    @property
    def races(self) -> bool:
        return any(change.letter == "p" for change in self.changes)

    def adding(self, step: "Step") -> Change:
        """The change that makes an inserted step."""
        return [change for change in self.changes if change.site == step[0]][step[1] - 1]

    def __str__(self) -> str:
        return f"the reproducer {self.words}".strip()

    def __add__(self, other: "Variant") -> "Variant":
        elsewhere = self.goes_elsewhere or other.goes_elsewhere
        return Variant(f"{self.words}, and {other.words}", self.changes + other.changes, elsewhere)


class Result(NamedTuple):
    value: int
    written: int
    """A hash of what the call wrote to the program's memory."""

    @property
    def error(self) -> int:
        return -self.value if -_MAX_ERRNO <= self.value < 0 else 0


Step = tuple[Site, int]
"""A call of the program's own (0), or one that was inserted at it."""
Results = dict[Step, Result]


class Way(NamedTuple):
    """Hashes of the blocks that a call ran, and 0 for none."""

    crashing: int = 0
    """In the functions of the crash that the patch leaves alone."""
    changed: int = 0
    new: int = 0
    """Those of the changed functions that hold new lines, which `changed` leaves out."""

    @property
    def in_patch(self) -> tuple[int, int] | None:
        return self[1:] if self.changed or self.new else None


class Compared(NamedTuple):
    """A value that the kernel had, and what it was held against."""

    step: Step
    level: int
    size: int
    seen: int
    wanted: int


@dataclass
class Call:
    site: Site
    at_ms: int
    args: tuple[int, ...]
    memory: dict[tuple[int, int], bytes] = field(default_factory=dict)
    """By the argument, and the way from there: a byte for each pointer, which is its offset plus one."""
    beside: dict[int, list[str]] = field(default_factory=dict)
    """By the argument that is a path: the files of the same folder."""


@dataclass
class Run:
    id: int
    results: Results = field(default_factory=dict)
    calls: dict[Site, Call] = field(default_factory=dict)
    loops: list[int] = field(default_factory=list)
    """The ranks of the forks that it made more than once."""
    is_over: bool = False
    has_exited: bool = False
    has_failed: bool = False
    """An allocation did, as it was told to."""
    longest_wait_ms: int = 0
    ways: dict[Step, Way] = field(default_factory=dict)
    """Only where the kernel tells what it runs, as are the rest."""
    met: set[int] = field(default_factory=set)
    """The blocks and comparisons that no run before it had come to."""
    compared: list[Compared] = field(default_factory=list)


class Source(IntEnum):
    """Of an inserted call's argument."""

    NUMBER, ARGUMENT, SUBJECT, LAST, ADDRESS, CONTENT, POINTER = range(7)


_PLACES = {"iovec": 0, "message": 16, "polled": 72, "length": 80, "name": 88, "ends": 96, "path": 128, "zeros": 256}
_OPERANDS = {
    "fd": (Source.SUBJECT, 0),
    "last": (Source.LAST, 0),
    **{f"a{index}": (Source.ARGUMENT, index) for index in range(6)},
    **{f"end{index}": (Source.CONTENT, _PLACES["ends"] + 4 * index) for index in range(2)},
    **{name: (Source.ADDRESS, offset) for name, offset in _PLACES.items()},
}


def inserted(site: Site, when: int, calls: str) -> tuple[Change, ...]:
    """`calls` are as `signatures.py` writes them."""
    return tuple(
        Change("i", site, (when, call_numbers()[name])).taking([_operand(word) for word in words])
        for name, *words in map(str.split, calls.split(";"))
    )


def _operand(word: str) -> tuple[Source, int]:
    if word.startswith('"'):
        return Source.POINTER, int.from_bytes(word.strip('"').encode(), "little")
    return _OPERANDS.get(word) or (Source.NUMBER, int(word, 0))


def line(letter: str, *numbers: int) -> str:
    return " ".join([letter, *(f"{number % (1 << 64):x}" for number in numbers)])


def runs_of(variants: Iterable[Variant]) -> list[str]:
    """A run's id is its place among them."""
    return [line("v", at) + variant.key for at, variant in enumerate(variants)]


def as_file(plan: Sequence[str]) -> bytes:
    return "".join(f"{each}\n" for each in plan).encode()


def varied(reproducer: Program, plan: Sequence[str] | None = None, about: str = "") -> Program:
    """With a `plan`, it stands alone: as a reproducer, or built with `gcc -pthread` and run as root."""
    numbers, vary = call_numbers(), "\n".join(part.read_text(encoding="utf-8") for part in _PARTS)
    known = {numbers[name]: arguments_of(name) for name in SIGNATURES if name in numbers}
    head = [f"/* {about.replace('*/', '* /')} */"] if about else []
    head += [f"#define KFC_PLAN {json.dumps(as_file(plan).decode())}"] if plan is not None else []
    used = sorted(set(re.findall(r"(?:KFC_SYS\(|KFC_NR_)(\w+)", vary)) & numbers.keys())
    head += [f"#define KFC_NR_{name} {numbers[name]}" for name in used]
    head.append(
        _lookup("kfc_arguments", {number: len(kinds) for number, kinds in known.items()}, len(arguments_of("")))
    )
    reads = {number: sum(1 << at for at, kind in enumerate(kinds) if kind in "psSv") for number, kinds in known.items()}
    head.append(_lookup("kfc_reads", reads, 0b1111))
    head.append(_lookup("kfc_creates", {number: kinds.find("S") + 1 for number, kinds in known.items()}, 0))
    called = set(re.findall(r"\b(\w+?)(?:64)?\s*\(", reproducer.text))
    stubs = {"syscall": "jmp kfc_from_syscall"}
    for name, (call, moves) in ({name: (name, "") for name in PLAIN} | ALIASES).items():
        if name.removesuffix("64") in called and call in numbers:
            stubs[name] = stubs[f"{name}64"] = f"{moves}; mov ${numbers[call]}, %eax; jmp kfc_from_stub"
    # A function that the program defines by itself stays its own.
    tail = "".join(f'__asm__(".text; .ifndef {name}; {name}: {code}; .endif");\n' for name, code in stubs.items())
    start = "\n".join([*head, vary, "/* The reproducer: */\n"])
    return replace(reproducer, what="varied reproducer", data=start.encode() + reproducer.data + f"\n{tail}".encode())


def _lookup(name: str, values: dict[int, int], default: int) -> str:
    cases = " ".join(f"case {number}: return {value};" for number, value in values.items() if value != default)
    return f"static long {name}(long number) {{ switch (number) {{ {cases} }} return {default}; }}"


def runs_in(console: bytes) -> list[Run]:
    """A line that the kernel's own output has torn is passed over."""
    runs: list[Run] = []
    for word, rest in _LOGGED.findall(readable(console)):
        try:
            if word == "run":
                runs.append(Run(int(rest, 16)))
            elif runs:
                _note(runs[-1], word, rest)
        except (ValueError, KeyError):
            continue
    return runs


def _note(run: Run, word: str, rest: str) -> None:
    first, *others = rest.split(" ")
    for step, value, written, way in _RESULT.findall(rest):
        run.results[_step(step)] = Result(int(value), int(written, 16))
        if way:
            crashing, changed, new = (int(each, 16) for each in way.split("/"))
            run.ways[_step(step)] = Way(crashing, changed, new)
    if word == "loop":
        run.loops.append(int(first, 16))
    elif word == "ended":
        failed, wait = others[:2]
        run.is_over, run.has_exited, run.has_failed, run.longest_wait_ms = (
            True,
            first == "1",
            failed == "1",
            int(wait, 16),
        )
    elif word == "made":
        at, a, b, c, d, e, f = (int(each, 16) for each in others)
        run.calls[_site(first)] = Call(_site(first), at, (a, b, c, d, e, f))
    elif word == "met":
        run.met |= {int(each, 16) for each in rest.split()}
    elif word == "compared":
        for mark, level, kind, a, b in ((int(part, 16) for part in each.split(":")) for each in others):
            run.met.add(mark)
            pairs = [(b, a)] if kind & 1 else [(b, a), (a, b)]
            run.compared += [Compared(_step(first), level, 1 << (kind >> 1), *pair) for pair in pairs]
    elif word == "beside":
        arg, *names = others
        run.calls[_site(first)].beside[int(arg, 16)] = names
    elif word == "memory":
        arg, hops, data = others
        run.calls[_site(first)].memory[int(arg, 16), int(hops, 16)] = bytes.fromhex(data)


def _site(text: str) -> Site:
    number, rank = text.split(".")
    return Site(int(number, 16), int(rank, 16))


def _step(text: str) -> Step:
    site, _, extra = text.rpartition(".")
    return _site(site), int(extra, 16)


def stocks_in(console: bytes) -> list[dict[str, int]]:
    """Each count of what the kernel holds. A slab cache is named `NAME/OBJECT_SIZE`."""
    stocks: list[dict[str, int]] = []
    for word, rest in _LOGGED.findall(readable(console)):
        stocks += [{}] if word == "stock" else []
        if stocks and word in ("stock", "slabs"):
            stocks[-1] |= {name: int(count) for name, count in re.findall(r"(\S+)=(\d+)", rest)}
    return stocks
