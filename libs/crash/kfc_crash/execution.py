"""What a reproducer ran that an idle guest does not."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kfc_crash.functions import PRINTERS
from kfc_crash.sightings import is_telling


class Place(NamedTuple):
    function: str
    file: str
    line: int


Block = tuple[Place, ...]
"""Where a run of instructions starts, innermost first, through all that was inlined."""


@dataclass
class Visit:
    function: str
    file: str
    """Empty without debug info."""
    is_usual: bool
    """Other parts of it run in an idle guest."""
    lines: list[int] = field(default_factory=list)
    """In the order in which they first ran."""

    def __str__(self) -> str:
        place = f"  {self.file}:{self.lines[-1]}" if self.file else ""
        return f"{self.function}{place}{'  (a branch that an idle guest does not take)' if self.is_usual else ''}"


@dataclass(frozen=True)
class Execution:
    blocks: tuple[Block, ...]
    """In the order in which they first ran, up to the crash."""
    usual_blocks: tuple[Block, ...] = ()
    """Those of the same symbols that an idle guest runs."""
    usual_symbols: tuple[str, ...] = ()
    """All that an idle guest runs."""

    def visits(self) -> list[Visit]:
        """One for each function, inlined or not, with the last to run new code at the end."""
        usual = {place[:2] for block in self.usual_blocks for place in block}
        found: dict[tuple[str, str], Visit] = {}
        for function, file, line in self._places():
            visit = found.pop((function, file), None) or Visit(function, file, (function, file) in usual)
            found[function, file] = visit
            if line not in visit.lines:
                visit.lines.append(line)
        return list(found.values())

    def path(self) -> list[Visit]:
        """Without shared code, such as locks and allocators."""
        return [visit for visit in self.visits() if is_telling(visit.function, visit.file)]

    def usual_functions(self) -> set[str]:
        return {*self.usual_symbols, *(place.function for block in self.usual_blocks for place in block)}

    def _places(self) -> Iterator[Place]:
        """A report takes some work before its first line is out. An injected fault dumps a stack, and is none."""
        for block in self.blocks:
            if block[-1].function in PRINTERS and "dump_stack" not in block[-1].function:
                return
            yield from reversed(block)
