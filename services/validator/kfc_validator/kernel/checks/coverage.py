"""Which of the patch's lines the reproducer runs, and which callers of its functions it never comes through."""

import itertools
from collections.abc import AsyncIterator, Iterable, Iterator, Set

from kfc_schemas.values import Claim
from kfc_schemas.wording import counted
from kfc_text.showing import listed
from kfc_validator.findings import Doubt, Finding
from kfc_validator.kernel import verdict
from kfc_validator.kernel.debugger.watching import guests_of
from kfc_validator.kernel.reach import Reach
from kfc_validator.kernel.tasks import all_of
from kfc_validator.kernel.trial import Check, Stage, Trial
from kfc_validator.kernel.vm.probes import Probe, Probes
from kfc_validator.kernel.vm.watch import Errand

_MAX_ADDRESSES = 400
"""An emulator looks through all its breakpoints whenever it looks for code."""
_SECOND_LOOK_SECONDS = 150
_SECONDS_PER_STOP = 0.5
"""An emulator translates all code anew after each."""


class Coverage(Check):
    name = "coverage"
    stage = Stage.FURTHER
    share = 0.3

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        reach = await patched.reach()
        if not reach.functions:
            yield Claim(self.name, False, "what ran was not measured: no changed function was found in the kernel")
            return
        wanted = _affordable([reach.holders, *reach.functions.values(), *reach.lines.values(), *reach.callers.values()])
        probes = Probes(wanted)
        seconds = patched.baseline.run_seconds + _SECONDS_PER_STOP * len(wanted)
        deadline = patched.deadline - patched.seconds_left / 3
        seen = await patched.run(
            Errand("reproducer", seconds, "once", probes=probes, deadline=deadline), may_crash=True
        )
        if not probes.were_set or seen.outcome != "clean":
            yield Claim(self.name, False, f"what ran was not measured: {seen.title or 'QEMU refuses breakpoints'}")
            return
        if reach.holders in wanted and not probes.hit and await _is_never_entered(patched, probes):
            names = listed([f"{name}()" for name in reach.functions])
            yield Doubt(f"nothing that the patch changes ever ran ({names}), so that was luck")
        for shown, text in account(reach, probes.wanted, probes.hit):
            yield Claim(self.name, shown, text)


def _affordable(probes: Iterable[Probe]) -> set[Probe]:
    kept, addresses = set(), set[int]()
    for probe in filter(None, probes):
        if len(addresses | probe) <= _MAX_ADDRESSES:
            kept.add(probe)
            addresses |= probe
    return kept


async def _is_never_entered(patched: Trial, probes: Probes) -> bool:
    """A race's path gets as many chances as the crash had, and a function may have done its work while booting."""
    patched.allow(_SECOND_LOOK_SECONDS)
    errand = Errand("reproducer", 2 * patched.baseline.run_seconds, probes=probes)
    runs = await all_of(patched.run(errand, may_crash=True) for _ in patched.runs)
    if probes.hit or any(run.outcome != "clean" for run in runs):
        return False
    at_boot = Probes([(await patched.reach()).holders])
    guests = guests_of(patched.bench.storage, patched.build, patched.guests.setup, name="probed")
    boot = await guests.boot(patched.build.image, verdict.boot_seconds(patched.baseline), at_boot)
    return at_boot.were_set and not at_boot.hit and not boot.failure


def account(reach: Reach, probed: Set[Probe], hit: Set[Probe]) -> Iterator[tuple[bool, str]]:
    """What was shown, and what was not."""
    missed = probed - hit
    ran = [f"{name}()" for name, probe in reach.functions.items() if probe in hit]
    if ran:
        lines = sum(probe in hit for probe in reach.lines.values())
        share = f", and {lines} of {counted(len(reach.lines), 'new line')} with code" if reach.lines else ""
        yield True, f"the reproducer runs {listed(ran)}{share}"
    idle = [name for name, probe in reach.functions.items() if probe in missed]
    places = [f"{name}()" for name in idle]
    places += _ranges(place for place, probe in reach.lines.items() if probe in missed) if ran else []
    if places:
        yield False, f"the reproducer was not seen to run {listed(places, 6)}"
    for name in (name for name in reach.functions if name not in idle):
        if unused := [
            f"{caller}()" for (own, caller), probe in reach.callers.items() if own == name and probe in missed
        ]:
            yield False, f"{name}() was not seen to be called from {listed(sorted(unused), 6)}"
    if left := len({*reach.functions.values(), *reach.lines.values(), *reach.callers.values()} - probed):
        yield False, f"{left} more of the patch's functions, lines and callers were too many to watch"


def _ranges(places: Iterable[tuple[str, int]]) -> Iterator[str]:
    for (path, _), group in itertools.groupby(enumerate(places), lambda each: (each[1][0], each[1][1] - each[0])):
        first, *rest = (line for _, (_, line) in group)
        yield f"{path}:{first}-{rest[-1]}" if rest else f"{path}:{first}"
