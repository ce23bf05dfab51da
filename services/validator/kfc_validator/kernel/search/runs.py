"""Running the search's programs on the unpatched kernel."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from kfc_bus.service import Work
from kfc_crash.report import Report
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_text.showing import listed
from kfc_validator.kernel import leaks, machine_code
from kfc_validator.kernel.baseline import BOOT_SECONDS, DoesNotBoot
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build import kernels, scopes
from kfc_validator.kernel.build.configure import Config
from kfc_validator.kernel.build.patched import Patched, patched
from kfc_validator.kernel.build.programs import guest_files
from kfc_validator.kernel.build.reproducers import examine
from kfc_validator.kernel.debugger.watching import guests_of
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.search import witness
from kfc_validator.kernel.vm.guests import Guests
from kfc_validator.kernel.vm.probes import Probe, Probes
from kfc_validator.kernel.vm.watch import Errand, Mode

_NAME = "reproducer"


@dataclass(frozen=True)
class Witnessed:
    seen: Observation
    entered: frozenset[str]
    """Of the functions that had a breakpoint."""
    shortfall: str | None
    """None if it is the reported crash."""


@dataclass(frozen=True)
class Stand:
    """The unpatched kernel, booted."""

    build: Patched
    guests: Guests
    reported: Report
    functions: Mapping[str, Probe]
    """Their entries, by their names in the source."""

    @property
    def records(self) -> bool:
        return self.guests.setup.machine.accelerator == "tcg"

    async def run(
        self, files: Mapping[str, bytes], seconds: float, mode: Mode = "repeat", traced: Collection[str] | None = None
    ) -> Witnessed:
        """With `traced`, all that runs is recorded, or where a guest cannot do that, whether those functions do."""
        names = witness.WATCHED.union(() if self.records else traced or ()) & self.functions.keys()
        probes = Probes([self.functions[name] for name in names])
        while_it_lived: list[set[Probe]] = []

        def scan() -> bool:
            # The program is gone by now, and the runner is about to write to /dev/kmsg itself.
            while_it_lived.append(set(probes.hit))
            return leaks.is_leak(self.reported) and self.build.base.has_kmemleak and mode != "idle"

        errand = Errand(_NAME, seconds, mode, scan=scan, files=files, probes=probes, recorded=traced is not None)
        seen = witness.with_leak(await self.guests.run(errand), self.reported)
        if seen.outcome != "did-not-run" and not probes.were_set:
            raise InfrastructureError("QEMU sets no breakpoints, without which a real report looks like a printed one")
        # A watchdog may dump its stack only afterwards.
        late = probes.hit.intersection(map(self.functions.get, witness.STACK_DUMPERS))
        hit = while_it_lived[-1] | late if while_it_lived else probes.hit
        entered = frozenset(name for name in names if self.functions[name] in hit)
        return Witnessed(seen, entered, witness.shortfall(seen, self.reported, entered))


@asynccontextmanager
async def booted(bench: Bench, work: Work, config: Config) -> AsyncIterator[Stand]:
    base, setup = await bench.prepare(work, config)
    reported = await kernels.first_report(work, work.job.kernel.report)
    assert reported
    async with patched(bench.storage, base) as build:
        work.progress("booting the unpatched kernel")
        guests = guests_of(bench.storage, build, setup)
        if failure := (await guests.boot(build.image, BOOT_SECONDS)).failure:
            raise DoesNotBoot(f"the unpatched kernel does not boot: {failure}")
        yield Stand(build, guests, reported, _functions(build.built("System.map").read_text(errors="replace")))


async def compiled(bench: Bench, work: Work, source: str) -> dict[str, bytes]:
    """Raises `BadInput`."""
    if (program := examine("program", source.encode())).kind != "c":
        raise BadInput("the program is not C; for a shell's commands, call system()")
    return await guest_files(bench.storage, _NAME, program, await kernels.arch_of_job(work))


async def config_with(bench: Bench, work: Work, wanted: Collection[str]) -> Config:
    """The baseline's, with these options of the user's too. Raises `BadInput`."""
    config = await bench.config(work)
    if lacking := [name for name in wanted if (config.whole or config).options.get(name) != "y"]:
        raise BadInput(f"the program was not run, since the user's config does not have {listed(lacking)}")
    return await scopes.widened(bench.storage, await bench.tree(work), config, wanted)


def _functions(system_map: str) -> dict[str, Probe]:
    entries: defaultdict[str, Probe] = defaultdict(frozenset)
    for symbol, addresses in machine_code.symbols_in(system_map).items():
        entries[machine_code.source_name(symbol)] |= frozenset(addresses)
    return dict(entries)
