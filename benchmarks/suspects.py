"""Where the baseline ranks the function that the fix changes, on the planted bugs whose fix is off the crashing stack.

The runs, the record and the ranking are the validator's own, but bugs that need the same machine share one boot.
`KFC_SUITE_BUGS` picks some bugs.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.figures import Figure, share
from benchmarks.suite import chosen, target_of
from kfc_bench import planted as suite
from kfc_bench.planted import Bug, edits
from kfc_crash.causes import Causes
from kfc_schemas.evidence import UNBUILT
from kfc_text.c import functions_in
from kfc_validator.kernel import baseline, locating
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build.patched import patched
from kfc_validator.kernel.debugger.watching import guests_of
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.trial import Trial
from kfc_validator.kernel.vm.guests import Guests
from kfc_validator.kernel.vm.watch import Errand
from kfc_workspace.trees import TreeStore
from tests.support import lab
from tests.validator.jobs import Job

_SOURCES = ("the report", "the report and the tree", "those and what ran")


def run() -> Iterator[Figure]:
    names = chosen("KFC_SUITE_BUGS", [bug.name for bug in suite.bugs() if not bug.fix_on_stack])
    places = asyncio.run(_places([bug for bug in suite.bugs() if bug.name in names]))
    for source, column in zip(_SOURCES, zip(*places, strict=True), strict=True):
        target = 75 if source == _SOURCES[-1] else None
        yield share(f"A fixed function in the first five, by {source}", [0 < at <= 5 for at in column], target)


def fixed_functions(tree: Path, bug: Bug) -> set[str]:
    changed = set()
    for file, text in edits.edited(tree, bug.edits("fix")).items():
        after = {(each.name, each.body) for each in functions_in(text)}
        before = functions_in((tree / file).read_text(encoding="utf-8"))
        changed |= {each.name for each in before if (each.name, each.body) not in after}
    return changed


async def _places(bugs: Sequence[Bug]) -> list[list[int]]:
    """For each bug and source, counted from 1. Zero is not listed."""
    tree = await suite.prepare(lab.home(lab.CACHE), lambda line: print(f"  {line}", flush=True))
    places = []
    async for bug, trial in baselines(tree, bugs):
        fixed, crash = fixed_functions(tree, bug), trial.crash
        lists = (crash.suspects, Causes(tree).of(crash), trial.evidence["suspects"]) if crash else ((), (), ())
        places.append([next((at for at, it in enumerate(each, 1) if it.function in fixed), 0) for each in lists])
        print(f"  {bug.name:<26} {places[-1]}  {', '.join(sorted(fixed))}", flush=True)
    return places


async def baselines(tree: Path, bugs: Sequence[Bug]) -> AsyncIterator[tuple[Bug, Trial]]:
    home = lab.home(lab.CACHE)
    bench, source = Bench(home), await TreeStore(home.cache).snapshot(str(tree))
    for _, alike in groupby(sorted(bugs, key=_machine), _machine):
        works = [(bug, Job(home, source, **target_of(bug)).work()) for bug in alike]
        base, setup = await bench.prepare(works[0][1])
        async with patched(bench.storage, base) as build:
            guests = guests_of(bench.storage, build, setup)
            if failure := (await guests.boot(build.image, baseline.BOOT_SECONDS)).failure:
                raise RuntimeError(f"the kernel does not boot: {failure}")
            plain = guests.run
            for bug, work in works:
                _carry(guests, plain, (await bench.check_inputs(work))[0])
                known = msgspec.structs.replace(UNBUILT, accelerator=setup.machine.accelerator)
                trial = Trial(bench, work, build, guests, known, (), None)
                await baseline.reproduce(trial)
                await locating.locate(trial)
                yield bug, trial


def _machine(bug: Bug) -> tuple[int, str]:
    return bug.cpus or 0, bug.kernel_args


def _carry(guests: Guests, plain: Any, files: dict[str, bytes]) -> None:
    """Each run is given this bug's reproducer, in place of the one that the saved guest has."""
    own = {name: data for name, data in files.items() if name != "runner"}

    async def carrying(errand: Errand) -> Observation:
        seen: Observation = await plain(replace(errand, files=own))
        return seen

    guests.run = carrying  # type: ignore[method-assign]
