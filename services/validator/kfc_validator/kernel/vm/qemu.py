"""One QEMU process, with its console, clock and monitor."""

import asyncio
import json
import re
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from kfc_runtime.disk import DiskFull, require_room
from kfc_runtime.process import spawned
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.sizes import MIB
from kfc_text.showing import one_line
from kfc_validator.kernel.arches import X86_64, Arch
from kfc_validator.kernel.vm import recording
from kfc_validator.kernel.vm.clock import GuestClock
from kfc_validator.kernel.vm.console import Console

# QEMU runs in the guest's folder and is given only these names, so no path of the user's needs quoting.
KERNEL = "kernel"
DISK = "disk.qcow2"
SNAPSHOT = "snapshot"
MEMORY = "memory"

Accelerator = Literal["kvm", "tcg"]

_KERNEL_ARGS = (
    "ignore_loglevel printk.devkmsg=on nokaslr "
    "oops=panic panic=-1 random.trust_cpu=on net.ifnames=0 no_timer_check raid=noautodetect"
)
_TICK_SECONDS = 0.05
_SHORTEST_TICK_SECONDS = 0.01
_MONITOR_SECONDS = 300
_WORST_SLOWDOWN = 30
_ROOM_BYTES = 16 * MIB


@dataclass(frozen=True)
class Machine:
    accelerator: Accelerator
    memory_mib: int
    cpus: int
    kernel_args: str = ""
    root_device: str | None = None
    """None for a guest without a disk."""
    one_thread: bool = False
    """Emulate the processors in turn. That hides races, but a processor never runs code that another has rewritten."""
    arch: Arch = X86_64
    first_args: str = ""
    """For the kernel. All others override them."""

    def arguments(self, *, restore: bool) -> list[str]:
        line, root = f"{self.first_args} {self.arch.console_args} {_KERNEL_ARGS}", []
        if self.root_device:
            line += f" root={self.root_device} rootwait rw"
            root = ["-drive", f"file={DISK},format=qcow2,if=virtio,cache=unsafe,snapshot={'on' if restore else 'off'}"]
        accelerator = "tcg,thread=single" if self.one_thread and self.accelerator == "tcg" else self.accelerator
        cpu = "host" if self.accelerator == "kvm" else self.arch.emulated_cpu
        shared = "off" if restore else "on"
        return [
            *("-nodefaults", "-no-user-config", "-display", "none", "-sandbox", "on"),
            *("-machine", self.arch.machine, "-accel", accelerator, "-cpu", cpu),
            # Without ACPI, a kernel finds only one processor in each socket.
            *("-m", str(self.memory_mib), "-smp", f"{self.cpus},sockets={self.cpus}"),
            # A guest that resets or powers off is paused, with its memory intact.
            *("-no-reboot", "-no-shutdown"),
            *("-netdev", "user,id=net,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:0-:22"),
            *("-device", "virtio-net-pci,netdev=net,mac=52:54:00:12:34:56,romfile="),
            *(word for device in self.arch.devices for word in ("-device", device)),
            *("-kernel", KERNEL, "-append", f"{line} {self.kernel_args}".strip(), *root),
            # The memory stays in this file, outside the snapshot. A restored guest copies only what it writes to.
            *("-object", f"memory-backend-file,id=ram,mem-path={MEMORY},size={self.memory_mib}M,share={shared}"),
            *("-machine", "memory-backend=ram"),
            *(("-incoming", "defer") if restore else ()),
        ]


class Qemu:
    def __init__(
        self,
        arch: Arch,
        pid: int,
        console: Console,
        errors: Path,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self.arch = arch
        self.console = console
        self.clock = GuestClock(pid)
        self.last_output = 0.0
        self._was_shut_down = False
        self._ran_out_of_disk = False
        self._errors = errors
        self._record = errors.with_suffix(".record")
        self._is_recording = self._record.exists()
        self._recorded_from = 0
        self._writer = writer
        self._stirred = asyncio.Event()
        self._answers: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self.listener = asyncio.create_task(self._listen(reader))

    @property
    def is_down(self) -> bool:
        """The guest has reset, halted or powered off."""
        return self._was_shut_down or self.console.halted

    async def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        """Whether the condition came true within this much of the guest's own time."""
        self.clock.advance()
        end = self.clock.seconds + seconds
        give_up = time.monotonic() + 60 + seconds * _WORST_SLOWDOWN
        while True:
            # QEMU drops the console's output in silence when it cannot write, and a crash would pass for a clean run.
            require_room(self._errors.parent, _ROOM_BYTES)
            if self._ran_out_of_disk:
                raise DiskFull("QEMU cannot write to the guest's disk")
            if self.listener.done():
                raise self._death()
            if self._is_recording and self._record.stat().st_size > recording.MAX_BYTES:
                self._is_recording = False
                await self.command("trace-event-set-state", name="*", enable=False, **{"ignore-unavailable": True})
            self.clock.advance()
            if self.console.read():
                self.last_output = self.clock.seconds
            if condition():
                return True
            if self.clock.seconds >= end:
                return False
            if time.monotonic() > give_up:
                raise InfrastructureError("this machine is too busy to give a guest its time")
            self._stirred.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_TICK_SECONDS, max(end - self.clock.seconds, _SHORTEST_TICK_SECONDS))):
                    await self._stirred.wait()

    def stir(self) -> None:
        """Has `wait` look at once."""
        self._stirred.set()

    def forget_blocks(self) -> None:
        self._recorded_from = self._record.stat().st_size if self._is_recording else 0

    def blocks(self) -> tuple[int, ...]:
        """Empty unless the whole run was recorded."""
        return recording.blocks_in(self._record.read_bytes()[self._recorded_from :]) if self._is_recording else ()

    async def await_end_of_report(self) -> None:
        began = self.clock.seconds
        await self.wait(lambda: self._was_shut_down or self.clock.seconds - max(self.last_output, began) > 2, 20)
        self.console.read()

    async def command(self, name: str, /, **arguments: Any) -> Any:
        self._writer.write(json.dumps({"execute": name, "arguments": arguments}).encode())
        try:
            answer = await asyncio.wait_for(self._answers.get(), _MONITOR_SECONDS)
        except TimeoutError:
            raise InfrastructureError(f"QEMU does not answer {name}") from None
        if not answer:
            raise self._death()
        if "error" in answer:
            raise InfrastructureError(f"QEMU refuses {name}: {answer['error']['desc']}")
        return answer["return"]

    async def port(self) -> int:
        """QEMU picks a free port, which no other process can take between our looking and its listening."""
        table = await self.command("human-monitor-command", **{"command-line": "info usernet"})
        if found := re.search(r"HOST_FORWARD\] +\d+ +127\.0\.0\.1 +(\d+)", table):
            return int(found[1])
        raise InfrastructureError(f"QEMU forwards no port to the guest: {one_line(table)}")

    async def save(self) -> None:
        await self.command("stop")
        await self._leave_out_memory()
        await self.command("migrate-set-parameters", **{"max-bandwidth": 1 << 40})
        await self.command("migrate", uri=f"exec:cat >{SNAPSHOT}.part && mv {SNAPSHOT}.part {SNAPSHOT}")
        while (state := await self.command("query-migrate")).get("status") != "completed":
            if state.get("status") in ("failed", "cancelled"):
                raise InfrastructureError(f"cannot save the guest: {state.get('error-desc', self._last_words())}")
            await asyncio.sleep(_SHORTEST_TICK_SECONDS)

    async def dump(self, name: str) -> None:
        """Write the guest's memory and registers to its folder, as a flattened kdump file."""
        await self.command("dump-guest-memory", paging=False, format="kdump-zlib", protocol=f"file:{name}")

    @asynccontextmanager
    async def memory_copy(self, mib: int) -> AsyncIterator[Path]:
        """A file that holds the guest's memory as it was at one moment, by physical address."""
        path = self._errors.with_suffix(".memory")
        try:
            await self.command("stop")
            await self.command("pmemsave", val=0, size=mib << 20, filename=path.name)
            await self.command("cont")
            yield path
        finally:
            path.unlink(missing_ok=True)

    async def restore(self) -> None:
        await self._leave_out_memory()
        await self.command("migrate-incoming", uri=f"exec:exec cat {SNAPSHOT}")
        while (await self.command("query-status"))["status"] == "inmigrate":
            await asyncio.sleep(_SHORTEST_TICK_SECONDS)
        await self.command("cont")

    async def _leave_out_memory(self) -> None:
        await self.command("migrate-set-capabilities", capabilities=[{"capability": "x-ignore-shared", "state": True}])

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        try:
            while line := await reader.readline():
                message = json.loads(line)
                if "return" in message or "error" in message:
                    self._answers.put_nowait(message)
                self._was_shut_down |= message.get("event") == "SHUTDOWN" and message["data"]["guest"]
                self._ran_out_of_disk |= message.get("event") == "BLOCK_IO_ERROR" and message["data"].get(
                    "nospace", False
                )
        except (ConnectionError, ValueError):
            pass
        self._answers.put_nowait({})

    def _death(self) -> InfrastructureError:
        return InfrastructureError(f"QEMU ended unexpectedly: {self._last_words()}")

    def _last_words(self) -> str:
        return one_line(self._errors.read_text(errors="replace")[-400:]) or "it gave no reason"


@asynccontextmanager
async def started(
    machine: Machine,
    folder: Path,
    name: str,
    *,
    restore: bool = False,
    stub: socket.socket | None = None,
    recorded: bool = False,
) -> AsyncIterator[Qemu]:
    """With a `stub`, QEMU serves gdb on that socket, and a guest that boots waits to be let go."""
    console, errors = folder / f"{name}.console", folder / f"{name}.errors"
    with ExitStack() as files:
        ours, theirs = map(files.enter_context, socket.socketpair())
        files.callback(console.unlink, missing_ok=True)
        console.touch()
        if not restore:
            (folder / MEMORY).unlink(missing_ok=True)
        argv = [
            machine.arch.qemu,
            *machine.arguments(restore=restore),
            *("-serial", f"file:{console.name}"),
            *("-chardev", f"socket,id=monitor,fd={theirs.fileno()}", "-qmp", "chardev:monitor"),
        ]
        if recorded:
            (record := errors.with_suffix(".record")).touch()
            files.callback(record.unlink, missing_ok=True)
            argv += recording.arguments(record.name, machine.arch.console_event)
        if stub:
            argv += ["-S", "-chardev", f"socket,id=stub,fd={stub.fileno()}", "-gdb", "chardev:stub"]
        passed = [each.fileno() for each in (theirs, stub) if each]
        log = files.enter_context(errors.open("wb"))
        env = {"PATH": "/usr/bin:/bin", "TMPDIR": str(folder)}
        async with spawned(argv, cwd=folder, env=env, stdout=log, stderr=log, pass_fds=passed) as process:
            theirs.close()
            reader, writer = await asyncio.open_connection(sock=ours)
            output = Console(files.enter_context(console.open("rb")))
            qemu = Qemu(machine.arch, process.pid, output, errors, reader, writer)
            try:
                await qemu.command("qmp_capabilities")
                if restore:
                    await qemu.restore()
                yield qemu
            finally:
                qemu.listener.cancel()
                writer.transport.abort()
