"""Booting a kernel once and saving the guest, so that every run starts from the same fresh state."""

import asyncio
import itertools
import re
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from kfc_schemas.errors import InfrastructureError
from kfc_validator.admission import GuestSlots
from kfc_validator.kernel.observation import Boot, Observation
from kfc_validator.kernel.tasks import scope
from kfc_validator.kernel.vm import built_in, ssh
from kfc_validator.kernel.vm.built_in import BuiltIn, Door
from kfc_validator.kernel.vm.disk import Disk
from kfc_validator.kernel.vm.probes import Probes
from kfc_validator.kernel.vm.qemu import DISK, KERNEL, SNAPSHOT, Machine, Qemu, started
from kfc_validator.kernel.vm.runner import Entrance
from kfc_validator.kernel.vm.watch import LOGIN_SECONDS, STUCK_SECONDS, Errand, Marker, Watch, runner_in

_run_numbers = itertools.count()
_THREADED_TRIES = 2
"""A run is first repeated as it was, since one thread would hide a race."""
_STRAY_BREAKPOINT = re.compile(rb"\bint3: 0000 \[#1\]")

Dumper = Callable[[Qemu, Observation], Awaitable[Path | None]]
Packer = Callable[[], Awaitable[bool]]
"""Replaces an image that was made by a shortcut. False if it was not."""


@dataclass(frozen=True)
class Setup:
    """All that the unpatched and the patched kernel's guests have in common."""

    machine: Machine
    programs: Mapping[str, bytes]
    """By name, with `runner` among them."""
    root: Disk | BuiltIn
    slots: GuestSlots
    watchdog_delay: float = 0
    """How much longer than usual the kernel takes to report a stall."""

    @property
    def disk(self) -> Disk | None:
        return self.root if isinstance(self.root, Disk) else None


class Guests:
    """The guests of one kernel. `folder` is theirs."""

    def __init__(
        self,
        setup: Setup,
        folder: Path,
        marker: Marker | None = None,
        dump: Dumper | None = None,
        pack: Packer | None = None,
    ) -> None:
        self._pack = pack
        self.setup = setup
        self._folder = folder
        self._marker = marker
        self._dump = dump
        self._disk = setup.disk

    @property
    def entrance(self) -> Entrance:
        assert self._disk
        return self._disk.entrance

    async def boot(self, image: Path, seconds: float, probes: Probes | None = None) -> Boot:
        await (self._renew_disk() if (self._folder / KERNEL).is_symlink() else self.furnish(image))
        boot = await self._boot(self.setup.machine, seconds, probes)
        if boot.failure and b"Linux version" not in boot.console and self._pack and await self._pack():
            return await self.boot(image, seconds, probes)
        if self._may_be_the_emulators(boot.console):
            await self._renew_disk()
            return await self._boot(replace(self.setup.machine, one_thread=True), seconds, probes)
        return boot

    async def _boot(self, machine: Machine, seconds: float, probes: Probes | None) -> Boot:
        began = time.monotonic()
        async with self._started(machine, "boot", probes, restore=False) as (qemu, probing), probing:
            failure = await self.await_start(qemu, seconds) or await self._try_runner(qemu)
            if failure:
                await qemu.await_end_of_report()
            else:
                await self._save(qemu)
            reports = qemu.console.reports()
            if qemu.console.panicked or (failure and qemu.is_down):
                failure = reports[-1].title if reports else "the guest reset or powered off"
            return Boot(qemu.console.data, round(time.monotonic() - began, 2), tuple(reports), failure)

    async def run(self, errand: Errand) -> Observation:
        machine = self.setup.machine
        async with self.setup.slots.taken(machine.memory_mib) as slot:
            errand = replace(errand, slot=slot)
            for _ in range(_THREADED_TRIES):
                if not self._may_be_the_emulators((seen := await self._watch(machine, errand)).console):
                    return seen
            return await self._watch(replace(machine, one_thread=True), errand)

    async def repeat(self, errand: Errand, count: int, take: Callable[[Observation], bool]) -> bool:
        """Hands each run to `take` as it ends. Returns False, and gives up the rest, as soon as that does."""
        async with scope() as tasks:
            for run in asyncio.as_completed([tasks.start(self.run(errand)) for _ in range(count)]):
                if not take(await run):
                    return False
        return True

    async def _watch(self, machine: Machine, errand: Errand) -> Observation:
        name, recorded = f"run{next(_run_numbers)}", errand.recorded and machine.accelerator == "tcg"
        async with (
            self._started(machine, name, errand.probes, restore=True, recorded=recorded) as (qemu, probing),
            runner_in(qemu, self.entrance, errand.files) as runner,
        ):
            seen = await Watch(qemu, runner, self._marker, self.setup.watchdog_delay).run(errand, probing)
            if recorded:
                seen = replace(seen, blocks=await asyncio.to_thread(qemu.blocks))
            is_stray = self._may_be_the_emulators(seen.console) and not machine.one_thread
            if self._dump and errand.mode == "repeat" and not is_stray:
                return replace(seen, dump=await self._dump(qemu, seen))
            return seen

    @asynccontextmanager
    async def _started(
        self, machine: Machine, name: str, probes: Probes | None, *, restore: bool, recorded: bool = False
    ) -> AsyncIterator[tuple[Qemu, AbstractAsyncContextManager[None]]]:
        """A guest, and the context in which its probes are set."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            stub = theirs if probes else None
            async with started(machine, self._folder, name, restore=restore, stub=stub, recorded=recorded) as qemu:
                yield qemu, probes.set_in(qemu, ours, booting=not restore) if probes else nullcontext()

    def _may_be_the_emulators(self, console: bytes) -> bool:
        """The kernel rewrites live code behind a breakpoint, and threaded emulation may run that after it has gone.

        With one thread it cannot, so a breakpoint that comes then is the kernel's own.
        """
        return self.setup.machine.accelerator == "tcg" and bool(_STRAY_BREAKPOINT.search(console))

    async def make_disk(self) -> None:
        """It needs no kernel, so it can be done while that is built. Otherwise the boot does it."""
        if self._disk is None and isinstance(root := self.setup.root, BuiltIn):
            path = await root.build(self._folder, self.setup.programs, door := Door())
            self._disk = Disk(path, "raw", built_in.ROOT_DEVICE, door)

    async def furnish(self, image: Path) -> None:
        (self._folder / KERNEL).symlink_to(image)
        await self.make_disk()
        await self._renew_disk()

    async def _renew_disk(self) -> None:
        assert self._disk
        (self._folder / SNAPSHOT).unlink(missing_ok=True)
        await self._disk.create_overlay(self._folder / DISK)

    async def await_start(self, qemu: Qemu, seconds: float) -> str | None:
        console = qemu.console
        console.expect(built_in.READY)
        console.expect(built_in.NOT_READY)
        async with scope() as tasks:
            knocking = tasks.start(ssh.until_it_answers(await qemu.port())) if self.setup.disk else None

            def is_up() -> bool:
                return knocking.done() if knocking else console.saw(built_in.READY)

            ended = await _within(qemu, lambda: is_up() or _is_dead(qemu) or console.saw(built_in.NOT_READY), seconds)
            if is_up():
                return None
        server = "SSH server" if knocking else "first process"
        return f"its network or {server} did not start" if ended else f"no word from its {server} in {seconds:.0f} s"

    async def _try_runner(self, qemu: Qemu) -> str | None:
        """A run without a program: it shows that we can log in, and that the kernel's messages reach us."""
        async with runner_in(qemu, self.entrance, self.setup.programs if self.setup.disk else None) as runner:
            await _within(qemu, lambda: "ready" in runner.said or runner.problem or _is_dead(qemu), LOGIN_SECONDS)
            if "ready" not in runner.said:
                return f"cannot run a program in the guest: {runner.problem or 'no answer'}"
            runner.order("prepare")
            await _within(qemu, lambda: "finished" in runner.said or runner.problem or _is_dead(qemu), LOGIN_SECONDS)
            if "finished" not in runner.said:
                return f"cannot prepare the guest: {runner.problem or 'no answer'}"
            await _within(qemu, lambda: qemu.console.saw(runner.nonce) or _is_dead(qemu), STUCK_SECONDS)
            if not qemu.console.saw(runner.nonce):
                return "kernel messages do not reach the console, so a crash could not be seen"
        return None

    async def _save(self, qemu: Qemu) -> None:
        await qemu.save()
        if not await qemu.wait((self._folder / SNAPSHOT).exists, 60):
            raise InfrastructureError("the guest's snapshot was not written; is the disk full?")


async def _within(qemu: Qemu, condition: Callable[[], object], seconds: float) -> bool:
    met = await qemu.wait(condition, seconds)
    if not met:
        qemu.clock.require_fair_share()
    return met


def _is_dead(qemu: Qemu) -> bool:
    return qemu.console.panicked or qemu.is_down
