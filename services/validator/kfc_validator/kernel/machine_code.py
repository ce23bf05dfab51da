"""Where a patch's lines and functions are in the kernel's code, from `objdump`'s listing of its objects. Pure."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kfc_validator.kernel.arches import X86_64, Arch
from kfc_validator.kernel.build.make import SOURCE
from kfc_validator.kernel.vm.probes import Probe

LISTING = ("--disassemble", "--line-numbers", "--inlines", "--no-show-raw-insn")

Symbols = Mapping[str, Sequence[int]]
"""The linked kernel's addresses, by name."""

_SECTION = re.compile(r"^Disassembly of section .*", re.MULTILINE)
_SYMBOL = re.compile(r"^([0-9a-f]+) <(\S+)>:$", re.MULTILINE)
_INSTRUCTION = re.compile(r" *([0-9a-f]+):\t(\S+)\s*(?:(?:\S+, )*([0-9a-f]+) <)?")
# In x86's words, and then in arm64's.
_JUMP = re.compile(r"j.*|b|b\..*|[ct]bn?z")
_NO_WAY_ON = re.compile(r"(?:jmp|ret).*|b|br")
_COMPARISON = re.compile(r"\t(?:cmp|test)\w* +\$0x[0-9a-f]*?([0-9a-f]{1,8}),")
_FUNCTION = re.compile(r"(\S+)\(\):$")
_LINE = re.compile(r"(inlined by )?(\S+):(\d+)(?: \((\S+)\))?")
_WRAPPER = re.compile(r"__(?:do|se|x64|ia32|arm64)_(?:compat_)?sys_")
_X86_CALL = re.compile(rb"[\xe8\xe9](?=(.{4}))", re.DOTALL)
_ARM64_CALL = re.compile(rb"[\x14-\x17\x94-\x97]")
"""The last byte of a `b` or `bl`."""


class Place(NamedTuple):
    function: str
    file: str
    line: int


@dataclass(frozen=True)
class Instruction:
    address: int
    symbol: str
    entry: int
    """The symbol's address."""
    places: tuple[Place, ...]
    """Innermost first, through all that was inlined. Empty without debug info."""
    is_jumped_to: bool
    constant: int = 0
    """What it compares with, in 32 bits."""


def symbols_in(system_map: str) -> Symbols:
    found = defaultdict(list)
    for address, name in re.findall(r"^([0-9a-f]+) [tTwW] (\S+)$", system_map, re.MULTILINE):
        found[name].append(int(address, 16))
    return dict(found)


def source_name(symbol: str) -> str:
    """As `flags/source.py` names a function: without a clone's suffix, and a system call by its own name."""
    return _WRAPPER.sub("", symbol.partition(".")[0])


def instructions(listing: str, symbols: Symbols) -> list[Instruction]:
    """Those of one object, at their addresses in the linked kernel."""
    found: list[Instruction] = []
    for section in _SECTION.split(listing):
        # Static functions share names, so a section is where most of its symbols agree that it is.
        votes = Counter(at - int(own, 16) for own, name in _SYMBOL.findall(section) for at in symbols.get(name, ()))
        best = votes.most_common(2)
        if len(best) == 1 or (best and best[0][1] > best[1][1]):
            found += _in_section(section, best[0][0])
    return found


def _in_section(section: str, start: int) -> Iterator[Instruction]:
    """objdump names the innermost function and line when they change, and what inlined them every time."""
    lines = section.split("\n")
    targets = {found[3] for line in lines if (found := _INSTRUCTION.match(line)) and _JUMP.fullmatch(found[2])}
    symbol, entry, function, file, number, falls_through = "", 0, "", "", 0, False
    outer: list[Place] = []
    for line in lines:
        if found := _INSTRUCTION.match(line):
            places = (Place(function, file, number), *outer) if file else ()
            is_target, compared = found[1] in targets or not falls_through, _COMPARISON.search(line)
            constant = int(compared[1], 16) if compared else 0
            yield Instruction(start + int(found[1], 16), symbol, entry, places, is_target, constant)
            outer, falls_through = [], not _NO_WAY_ON.fullmatch(found[2])
        elif found := _SYMBOL.match(line):
            symbol, entry, falls_through = found[2], start + int(found[1], 16), False
        elif found := _FUNCTION.match(line):
            function = source_name(found[1])
        elif found := _LINE.match(line):
            path = posixpath.normpath(found[2]).removeprefix(f"{SOURCE}/")
            if found[1]:
                outer.append(Place(source_name(found[4] or ""), path, int(found[3])))
            else:
                file, number = path, int(found[3])


def ways_into(code: Sequence[Instruction], addresses: Collection[int]) -> Probe:
    """If an instruction at any of the addresses runs, one of these does."""
    inside = [each.address in addresses for each in code]
    return frozenset(
        each.address for at, each in enumerate(code) if inside[at] and (each.is_jumped_to or not inside[at - 1])
    )


def calls_to(text: bytes, start: int, entries: Collection[int], arch: Arch = X86_64) -> Iterator[tuple[int, int]]:
    """Direct calls and tail calls in the kernel's text, each as its own address and its target."""
    calls = _x86_calls(text) if arch is X86_64 else _arm64_calls(text)
    return ((start + at, start + target) for at, target in calls if start + target in entries)


def _x86_calls(text: bytes) -> Iterator[tuple[int, int]]:
    for found in _X86_CALL.finditer(text):
        yield found.start(), found.end(1) + int.from_bytes(found[1], "little", signed=True)


def _arm64_calls(text: bytes) -> Iterator[tuple[int, int]]:
    """The low 26 bits are a signed count of instructions."""
    for found in _ARM64_CALL.finditer(text[3::4]):
        at = 4 * found.start()
        word = int.from_bytes(text[at : at + 4], "little")
        yield at, at + 4 * ((word & 0x1FFFFFF) - (word & 0x2000000))
