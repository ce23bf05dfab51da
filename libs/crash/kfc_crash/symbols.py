"""Giving a report's raw frames their files, lines and inlined callees."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kfc_crash.dwarf import Binary
from kfc_crash.execution import Place
from kfc_crash.frames import parse_frame, symbol_at
from kfc_crash.parser import with_stacks
from kfc_crash.report import Frame, Report
from kfc_crash.vmlinux import Vmlinux
from kfc_schemas.errors import BadInput

_SYMBOL = re.compile(r"(?<![\w.$])[A-Za-z_][\w.$]*\+0x[0-9a-f]+/0x[0-9a-f]+\)?")
_MOST_STRANGERS = 0.25
"""Of a report's functions. A few may be garbled, or be generated code."""


class _Spot(NamedTuple):
    symbol: str
    offset: int
    size: int


_Places = Mapping[_Spot, tuple[Place, ...]]


class Symbolized(NamedTuple):
    report: Report
    strangers: tuple[str, ...] = ()
    """Functions that the vmlinux lacks, or has in another size. Their frames stay raw."""


class Symbolizer:
    def __init__(self, vmlinux: Vmlinux) -> None:
        vmlinux.require_debug_info()
        self.vmlinux = vmlinux
        try:
            self._kernel = Binary(vmlinux.path)
        except Exception as error:
            raise BadInput(f"the vmlinux {vmlinux.path} is damaged ({error})") from None

    def symbolize(self, report: Report) -> Symbolized:
        """Raises `BadInput` if the report comes from another kernel."""
        spots = _spots(report)
        if not spots:
            return Symbolized(report)
        self.vmlinux.require_release(report.kernel)
        known = {spot.symbol: bool(self._kernel.addresses(spot.symbol, spot.size, relinked=False)) for spot in spots}
        strangers = tuple(name for name, is_known in known.items() if not is_known)
        if len(strangers) > len(known) * _MOST_STRANGERS:
            raise BadInput(
                f"it comes from another build than the vmlinux {self.vmlinux.path}: {len(strangers)} of its "
                f"{len(known)} functions, such as {strangers[0]}, are not there or have another size"
            )
        return Symbolized(_rewritten(report, _locate(report, spots, [self._kernel], relinked=False)), strangers)

    def symbolize_rebuilt(self, report: Report, objects: Sequence[Path]) -> Report:
        """For the kernel that this one became when `objects` were compiled again. Its vmlinux needs no debug info."""
        spots = _spots(report)
        names = {spot.symbol for spot in spots}
        opened = (Binary(path, self._kernel.root) for path in objects)
        binaries = [*(each for each in opened if each.defines_any(names)), self._kernel]
        return _rewritten(report, _locate(report, spots, binaries, relinked=True))


def _spot(frame: Frame | None) -> _Spot | None:
    if frame is None or frame.file or frame.module or frame.offset is None or frame.size is None:
        return None
    if frame.function.startswith("bpf_prog_ADDR") or frame.offset > frame.size:
        return None
    return _Spot(frame.symbol, frame.offset, frame.size)


def _mentions(line: str) -> Iterator[tuple[re.Match[str], _Spot]]:
    for found in _SYMBOL.finditer(line) if "+0x" in line else ():
        if spot := _spot(symbol_at(line, found.start())):
            yield found, spot


def _spots(report: Report) -> list[_Spot]:
    written = (spot for line in report.text.split("\n") for _, spot in _mentions(line))
    return list(dict.fromkeys([*filter(None, map(_spot, report.frames)), *written]))


def _locate(report: Report, spots: list[_Spot], binaries: Sequence[Binary], *, relinked: bool) -> _Places:
    printed = filter(None, map(parse_frame, report.text.split("\n")))
    counters = {_spot(each.frame) for each in printed if each.is_pc}
    choices: dict[_Spot, set[tuple[Place, ...]]] = {}
    for spot in spots:
        # A return address belongs to whatever follows the call, which may be another line or another function.
        offset = spot.offset if spot in counters else max(spot.offset - 1, 0)
        for binary in binaries:
            if starts := binary.addresses(spot.symbol, spot.size, relinked=relinked):
                choices[spot] = {places for start in starts if (places := binary.places(start + offset))}
                break
    sure = {places[-1].file for options in choices.values() if len(options) == 1 for places in options}
    found = {}
    for spot, options in choices.items():
        # Static functions of one name and one size: only the company of other frames can tell them apart.
        likely = [places for places in options if len(options) == 1 or places[-1].file in sure]
        if len(likely) == 1:
            found[spot] = likely[0]
    return found


def _rewritten(report: Report, places: _Places) -> Report:
    stacks = tuple(
        replace(stack, frames=tuple(each for frame in stack.frames for each in _expanded(frame, places)))
        for stack in report.stacks
    )
    text = "\n".join(each for line in report.text.split("\n") for each in _lines(line, places))
    facts = tuple(_lines(fact, places)[-1] for fact in report.facts)
    return with_stacks(replace(report, text=text, facts=facts), stacks)


def _expanded(frame: Frame, places: _Places) -> list[Frame]:
    spot = _spot(frame)
    if spot is None or spot not in places:
        return [frame]
    *inlined, outer = places[spot]
    return [
        *(Frame(each.function, each.file, each.line, inline=True, reliable=frame.reliable) for each in inlined),
        replace(frame, file=outer.file, line=outer.line),
    ]


def _lines(line: str, places: _Places) -> list[str]:
    """In syzkaller's form, which the parser reads."""
    mentions = [(found, places[spot]) for found, spot in _mentions(line) if spot in places]
    inlined = []
    if mentions and parse_frame(line):
        found, chain = mentions[-1]
        inlined = [f"{line[: found.start()]}{each.function} {each.file}:{each.line} [inline]" for each in chain[:-1]]
    for found, chain in reversed(mentions):
        line = f"{line[: found.end()]} {chain[-1].file}:{chain[-1].line}{line[found.end() :]}"
    return [*inlined, line]
