"""The patched kernel once more, with KCOV in the files of the patch and of the crash. It only guides a search."""

import itertools
from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from kfc_validator.kernel import machine_code, reach, verdict
from kfc_validator.kernel.build.patched import Patched
from kfc_validator.kernel.debugger.watching import guests_of
from kfc_validator.kernel.machine_code import Instruction, source_name
from kfc_validator.kernel.neighbours.plans import CHANGED, CRASHING, NEARBY, NEW, line
from kfc_validator.kernel.tasks import scope
from kfc_validator.kernel.trial import Trial
from kfc_validator.kernel.vm.guests import Guests
from kfc_workspace.threads import in_thread

_MAX_OBJECTS = 4
_FEW_WORDS, _MANY_WORDS = 1 << 14, 1 << 18
_GAP = 64


@dataclass(frozen=True)
class Watched:
    guests: Guests
    orders: Sequence[str]
    """For `guest/cover.c`."""


def sources_of(trial: Trial) -> list[str]:
    """The C files in question, the patch's first."""
    crash = trial.crash
    blamed = [crash.guilty_file, *(each.file for each in crash.suspects[:1])] if crash else []
    paths = [*(file.path for file in trial.files), *filter(None, blamed)]
    compiled = (path for path in dict.fromkeys(paths) if path.endswith(".c"))
    return [path for path in compiled if trial.build.built(f"{path[:-2]}.o").is_file()][:_MAX_OBJECTS]


async def watched(trial: Trial) -> Watched | None:
    """None if the kernel cannot tell what it runs."""
    build, storage, options = trial.build, trial.bench.storage, trial.build.base.config.options
    sources = sources_of(trial)
    objects = [f"{path[:-2]}.o" for path in sources]
    if options.get("KCOV") != "y" or not objects:
        return None
    is_whole = options.get("KCOV_INSTRUMENT_ALL") == "y"
    if not is_whole:
        # kbuild asks this last, for each object, so a file that must not be instrumented still is not.
        only = f"CONFIG_KCOV_INSTRUMENT_ALL=$(if $(filter {' '.join(objects)},$@),y)"
        if not (instrumented := await build.rebuilt_with(only, sources, "watched")):
            return None
        build = instrumented
    async with scope() as tasks:
        levels = tasks.start(_levels(trial, build, objects))
        guests = trial.guests if is_whole else guests_of(storage, build, trial.guests.setup, name="watched-guests")
        if not is_whole and (await guests.boot(build.image, verdict.boot_seconds(trial.baseline))).failure:
            return None
        orders = [line("h", *each) for each in await levels]
    return Watched(guests, [*orders, line("u", _MANY_WORDS if is_whole else _FEW_WORDS)])


async def _levels(trial: Trial, build: Patched, objects: Sequence[str]) -> list[tuple[int, int, int]]:
    symbols = reach.symbols_of(build)
    code = await reach.code_of(trial.bench.storage, [build.built(path) for path in objects], symbols, trial.arch)
    text = await in_thread(lambda: reach.text_of(build))
    marks = [address for address, _ in machine_code.calls_to(*text, symbols.get("__sanitizer_cov_trace_pc", ()))]
    added = {file.path: set(reach.added_lines(file)) for file in trial.files}
    changed = {name for file in trial.files for name in file.changed_functions}
    stacks = [
        each for at, each in enumerate(trial.crash.stacks if trial.crash else ()) if not at or each.role == "free"
    ]
    return list(ranges(code, marks, added, changed, {frame.function for each in stacks for frame in each.frames}))


def ranges(
    code: Sequence[Instruction],
    marks: Sequence[int],
    added: Mapping[str, Collection[int]],
    changed: Set[str],
    crashing: Set[str],
) -> Iterator[tuple[int, int, int]]:
    """Levels with their starts and ends. Each of the sorted `marks` starts a block, whose highest level counts."""

    def level(each: Instruction) -> int:
        if any(place.line in added.get(place.file, ()) for place in each.places):
            return NEW
        names = {place.function for place in each.places} or {source_name(each.symbol)}
        return CHANGED if names & changed else CRASHING if names & crashing else NEARBY

    ordered = sorted(code, key=lambda each: each.address)
    found: list[tuple[int, int, int]] = []
    for _, group in itertools.groupby(ordered, lambda each: (each.entry, bisect_right(marks, each.address))):
        block = list(group)
        highest, start, end = max(map(level, block)), block[0].address, block[-1].address + 1
        if found and found[-1][0] == highest and start - found[-1][2] < _GAP:
            start = found.pop()[1]
        found.append((highest, start, end))
    return iter(found)
