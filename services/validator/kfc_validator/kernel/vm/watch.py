"""Watching one program in one guest. A run is clean only if every step of it is seen to succeed."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Literal

from kfc_crash.report import Report
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.evidence import RunOutcome
from kfc_text.showing import readable
from kfc_validator.admission import Slot
from kfc_validator.kernel.leaks import as_listed, leaks_in
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.vm.arguments import DELAYS
from kfc_validator.kernel.vm.probes import Probes
from kfc_validator.kernel.vm.qemu import Qemu
from kfc_validator.kernel.vm.runner import Entrance, Runner

LOGIN_SECONDS = 120
START_SECONDS = 30
SILENCE_SECONDS = 35
"""Long enough for the kernel's own watchdogs at their usual settings, which give a better report than we can."""
STUCK_SECONDS = 15
GRACE_SECONDS = 0.5
"""After the program is gone, for the work that its exit has deferred."""
SCAN_SECONDS = 1800
MIN_LEAK_SECONDS = 5
"""As for kmemleak, an object must have been unreferenced this long: a deferred free may be on its way."""

Mode = Literal["once", "test", "repeat", "trace", "idle"]
"""As `guest/runner.c` describes them."""

Marker = Callable[[Qemu], Awaitable[Sequence[Sequence[int]] | None]]
"""Finds leaked objects from the outside, grouped by the stack that allocated them. None if the kernel must scan."""

_DEAD_SECONDS = 2.5
"""Of silence, where no watchdog's report is wanted."""
_LOAD_SECONDS = 0.2
_REPORT_TAINTS = {4: "machine check", 5: "bad page or memory error", 7: "oops", 9: "warning", 14: "soft lockup"}


@dataclass(frozen=True)
class Errand:
    """One run of one program."""

    program: str
    seconds: float
    mode: Mode = "repeat"
    enough: Sequence[str] = ()
    """The watch ends early once the console has shown all of these."""
    scan: Callable[[], bool] = lambda: False
    """Whether to look for leaks. It is asked after a quiet watch."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Programs that the saved guest lacks, by name."""
    probes: Probes | None = None
    """Set once we have logged in."""
    deadline: float = math.inf
    """By `time.monotonic`. The watch ends then, however little time the guest has had."""
    outlasts_reports: bool = False
    """Only the guest's death ends the watch early, and nothing is looked at afterwards. Such a run proves nothing."""
    recorded: bool = False
    """Whether to note what the kernel runs. Only an emulated guest can."""
    shares_core: bool = False
    """Once the program has run to its end, other guests may have what this one leaves of its core."""
    slot: Slot | None = None
    """The guest's, once it has one."""


class Trouble(Exception):
    def __init__(self, outcome: RunOutcome, title: str) -> None:
        super().__init__(title)
        self.outcome = outcome
        self.title = title


@asynccontextmanager
async def runner_in(qemu: Qemu, entrance: Entrance, files: Mapping[str, bytes] | None = None) -> AsyncIterator[Runner]:
    runner = Runner()
    qemu.console.expect(runner.nonce)
    serving = asyncio.create_task(runner.serve(entrance, await qemu.port(), files or {}, qemu.stir))
    try:
        yield runner
    finally:
        serving.cancel()
        await asyncio.wait([serving])
        if not serving.cancelled():
            serving.result()


class Watch:
    def __init__(self, qemu: Qemu, runner: Runner, marker: Marker | None = None, watchdog_delay: float = 0) -> None:
        self._slot: Slot | None = None
        self._at_exit: tuple[float, float] | None = None
        self._marker = marker
        self._patience = SILENCE_SECONDS + watchdog_delay
        self._qemu = qemu
        self._runner = runner
        self._heard = (0, 0.0)
        self._seconds = 0.0
        self._scanning = False
        self._scanned = False
        self._heeds_reports = True

    async def run(self, errand: Errand, during: AbstractAsyncContextManager[None] | None = None) -> Observation:
        qemu, runner = self._qemu, self._runner
        self._slot = errand.slot if errand.shares_core else None
        await qemu.wait(lambda: "ready" in runner.said or runner.problem or self._has_crashed(), LOGIN_SECONDS)
        if self._has_crashed():
            return await self._observed(Trouble("did-not-run", "the guest went down"), launched=False)
        if "ready" not in runner.said:
            # The same guest let us in before it was saved.
            raise InfrastructureError(f"cannot log in to a restored guest: {runner.problem or 'no answer'}")
        # Probes are served to the end of a report, or a guest would stop in the middle of it.
        async with during or nullcontext():
            try:
                if errand.outlasts_reports:
                    self._heeds_reports, self._patience = False, _DEAD_SECONDS
                await self._execute(errand)
                if self._heeds_reports:
                    await self._wind_down(errand.scan)
            except Trouble as trouble:
                return await self._observed(trouble)
        return await self._observed(None)

    async def _execute(self, errand: Errand) -> None:
        mode, enough = errand.mode, errand.enough
        said, clock, console = self._runner.said, self._qemu.clock, self._qemu.console
        for text in enough:
            console.expect(text)

        def is_over() -> bool:
            has_ended = mode in ("once", "test", "idle") and "exit" in said
            return has_ended or (bool(enough) and all(map(console.saw, enough))) or time.monotonic() > errand.deadline

        # Logging in takes other branches each time.
        if mode != "idle":
            self._qemu.forget_blocks()
        began = clock.seconds
        self._runner.order(f"{mode} ./{errand.program}{' no-scans' if self._marker else ''}")
        try:
            await self._until(lambda: "started" in said or "exit" in said, START_SECONDS + SILENCE_SECONDS)
            if "started" not in said:
                ending = f"it exited with status {said['exit']}" if "exit" in said else "it was still loading"
                raise Trouble("did-not-run", f"{ending} before it reached main")
            # Timed as the watch is, or a busy host would make a crash seem too late for a patched run to see.
            began = clock.seconds
            await self._until(is_over, errand.seconds)
        finally:
            self._seconds = clock.seconds - began

    async def _wind_down(self, scan: Callable[[], bool]) -> None:
        runner = self._runner
        await self._obeyed("stop", "stopped")
        await self._until(lambda: False, GRACE_SECONDS)
        if scan():
            await self._scan()
        await self._obeyed("finish", "finished")
        # The console keeps order, so whatever the kernel had to say about the run has come before this.
        if not await self._until(lambda: self._qemu.console.saw(runner.nonce), STUCK_SECONDS):
            raise Trouble("did-not-run", "the console went silent, so a crash could not have been seen")
        for bit, name in _REPORT_TAINTS.items():
            if int(runner.said["finished"]) >> bit & 1:
                raise Trouble("crash", f"kernel tainted by an unreported {name}")

    async def _scan(self) -> None:
        runner = self._runner
        self._scanning = True
        if self._marker and await self._scan_from_outside(self._marker):
            self._scanned = True
        else:
            runner.order("scan")
            await self._until(lambda: "scanned" in runner.said, SCAN_SECONDS)
            self._scanned = runner.said.get("scanned") == "yes"
        self._scanning = False

    async def _scan_from_outside(self, marker: Marker) -> bool:
        if not (first := await marker(self._qemu)):
            return first is not None
        await self._until(lambda: False, MIN_LEAK_SECONDS)
        if (second := await marker(self._qemu)) is None:
            return False
        earlier = {address for group in first for address in group}
        for lasting in filter(None, (earlier.intersection(group) for group in second)):
            if not await self._describe(hex(min(lasting))):
                return False
        return True

    async def _describe(self, address: str) -> bool:
        self._runner.order(f"describe {address}")
        return await self._until(lambda: self._runner.said.get("described") == address, STUCK_SECONDS)

    def _leaks(self) -> tuple[Report, ...]:
        """A fuzzer's reproducer scans by itself, prints what it finds and clears it from kmemleak's list."""
        runner, described = self._runner, as_listed(readable(self._qemu.console.data))
        return leaks_in(described, "\n".join(runner.leak_lines), readable(bytes(runner.output)))

    async def _obeyed(self, order: str, answer: str) -> None:
        runner = self._runner
        runner.order(order)
        if await self._until(lambda: answer in runner.said, STUCK_SECONDS):
            return
        runner.order("diagnose")
        if not await self._until(lambda: answer in runner.said, self._patience):
            function = runner.said.get("stuck", "").strip("0")
            raise Trouble("hang", f"task stuck in {function or 'the kernel'}")

    async def _until(self, condition: Callable[[], bool], seconds: float) -> bool:
        qemu, runner = self._qemu, self._runner

        def is_over() -> bool:
            self._tell_load()
            return self._has_crashed() or bool(runner.problem) or self._is_silent() or condition()

        met = await qemu.wait(is_over, seconds)
        if self._has_crashed():
            raise Trouble("crash", "unexpected reboot or power-off")
        if runner.problem:
            raise Trouble("hang", "lost connection to the guest")
        if self._is_silent():
            raise Trouble("hang", "no answer from the guest")
        return met

    def _tell_load(self) -> None:
        """Since the program's first end: until then, most of an emulator's work is to translate the kernel."""
        if self._slot and "exit" in self._runner.said:
            clock = self._qemu.clock
            seconds, cpu_seconds = self._at_exit = self._at_exit or (clock.seconds, clock.cpu_seconds)
            if (passed := clock.seconds - seconds) >= _LOAD_SECONDS:
                self._slot.needs((clock.cpu_seconds - cpu_seconds) / passed)

    def _has_crashed(self) -> bool:
        return (self._heeds_reports and self._qemu.console.crash_line is not None) or self._qemu.is_down

    def _is_silent(self) -> bool:
        if self._heard[0] != self._runner.messages:
            self._heard = (self._runner.messages, self._qemu.clock.seconds)
        return self._qemu.clock.seconds - self._heard[1] > self._patience

    async def _observed(self, trouble: Trouble | None, *, launched: bool = True) -> Observation:
        """A report on the console outranks whatever else went wrong."""
        if trouble and self._heeds_reports:
            await self._qemu.await_end_of_report()
        outcome: RunOutcome = trouble.outcome if trouble else "clean"
        title = trouble.title if trouble else None
        report = next(iter(self._qemu.console.reports()), None)
        if report and launched:
            outcome, title = "crash", report.title
        elif report:
            title = f"the guest crashed before it was started: {report.title}"
        if self._heeds_reports and (outcome == "hang" or (report and report.kind in DELAYS)):
            self._qemu.clock.require_fair_share()
        status = self._runner.said.get("exit")
        return Observation(
            outcome,
            round(self._seconds, 2),
            title,
            report,
            None if status is None else int(status),
            self._qemu.console.data,
            bytes(self._runner.output),
            frozenset(self._runner.asleep_in),
            leaks=self._leaks() if self._scanned else None,
            by_scan=self._scanning,
        )
