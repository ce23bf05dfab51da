"""What a check is, and what it has to work with."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Protocol

from kfc_bus.service import Work
from kfc_crash.report import Report
from kfc_schemas.evidence import KernelBaseline
from kfc_validator.findings import Finding
from kfc_validator.kernel.arches import Arch
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build.patched import Patched
from kfc_validator.kernel.build.programs import guest_files
from kfc_validator.kernel.build.reproducers import Program
from kfc_validator.kernel.flags.source import ChangedFile
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.reach import Reach, reach_of
from kfc_validator.kernel.unpatched import Unpatched
from kfc_validator.kernel.vm.guests import Guests
from kfc_validator.kernel.vm.watch import Errand


@dataclass
class Trial:
    """One kernel, patched or not, and what has been seen of it so far."""

    bench: Bench
    work: Work
    build: Patched
    guests: Guests
    baseline: KernelBaseline
    titles: Sequence[str]
    """Of the baseline's crashes."""
    crash: Report | None
    files: Sequence[ChangedFile] = ()
    """As they were before the patch's makefiles could write to them."""
    build_log: str = ""
    runs: list[Observation] = field(default_factory=list)
    """The reproducer's, which the statistics count."""
    idle_runs: list[Observation] = field(default_factory=list)
    """A baseline's, of the reproducer without its own code."""
    further_runs: list[Observation] = field(default_factory=list)
    """They prove no fix, but a kernel's report in one refutes the patch."""
    counted: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once the counted runs are over, and have not refuted the patch."""
    evidence: dict[str, Any] = field(default_factory=dict)
    """Values for fields of the stored baseline or evidence."""
    unpatched: Unpatched | None = None
    """For the further checks, as are the rest."""
    shared: dict[object, object] = field(default_factory=dict)
    """What one of them has worked out and the next can use."""
    refused: Collection[int] = ()
    """The numbers of the reproducer's system calls that worked without the patch, and fail with it."""
    allow: Callable[[float], None] = lambda seconds: None
    """Gives a check that is on to something that many seconds, at the cost of those after it."""
    deadline: float = math.inf
    """Of the check that is at work, by `time.monotonic`."""
    _reach: Reach | None = None

    @property
    def arch(self) -> Arch:
        return self.guests.setup.machine.arch

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    async def reach(self) -> Reach:
        self._reach = self._reach or await reach_of(self.bench.storage, self.build, self.files)
        return self._reach

    async def run(self, errand: Errand, program: Program | None = None, *, may_crash: bool = False) -> Observation:
        """In a fresh guest. A `program` of the check's own is put there under the errand's name.

        With `may_crash` it is not among the further runs, and what a crash means is for the check to say.
        """
        seen = await self.guests.run(await self._with(errand, program))
        await self.counted.wait()
        if not may_crash:
            self.further_runs.append(seen)
        return seen

    async def run_unpatched(self, errand: Errand, program: Program | None = None) -> Observation:
        """For a further check, to compare with."""
        assert self.unpatched
        return await (await self.unpatched.guests()).run(await self._with(errand, program))

    async def _with(self, errand: Errand, program: Program | None) -> Errand:
        if program is None:
            return errand
        files = await guest_files(self.bench.storage, errand.program, program, self.arch)
        return replace(errand, files={**errand.files, **files})


class Stage(Enum):
    APPLIED = auto()
    """Beside the build."""
    BUILT = auto()
    """Before the boot, which a refutation spares."""
    BOOTED = auto()
    """Beside the counted runs. The first of them that is not clean ends the check."""
    QUIET = auto()
    """Only for a patch that has stopped the crash."""
    FURTHER = auto()
    """Only for a patch that would now pass. These take turns, and share a budget of time."""
    ENDED = auto()
    """Whatever has become of a patch that applies."""


class Check(Protocol):
    name: str
    stage: Stage = Stage.QUIET
    share: float = 1
    """For a further check: how much it may use of the time that is left."""

    async def measure(self, base: Trial) -> bytes | None:
        """Once, on the unpatched kernel, if that is booted. The result is stored with the baseline, under `name`.

        A later job may reuse it, so it must not depend on the patch, the effort or the number of patched runs.
        """
        return None

    def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        """`before` is None too for a baseline that is older than the check."""
        ...
