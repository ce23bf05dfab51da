"""Guests whose memory is read from the outside: for leaks while they run, and for a dump when they crash."""

import os
from functools import partial

from kfc_runtime import telemetry
from kfc_validator.kernel.arches import X86_64
from kfc_validator.kernel.build.patched import Patched
from kfc_validator.kernel.debugger.client import send
from kfc_validator.kernel.debugger.guest_dumps import GuestDumps
from kfc_validator.kernel.debugger.orders import Mark
from kfc_validator.kernel.vm.guests import Guests, Setup
from kfc_validator.kernel.vm.qemu import Qemu
from kfc_validator.storage import Storage

_SECONDS = 600
_MAX_MIB = 3072
"""Beyond this, a guest's memory has a hole."""


def guests_of(
    storage: Storage, build: Patched, setup: Setup, *, dump_crashes: bool = False, name: str = "guests"
) -> Guests:
    """They last as long as the build. An emulated x86 guest is spared kmemleak's own scans."""
    (folder := build.folder / name).mkdir()
    marker = partial(_unreferenced, storage, build, setup.machine.memory_mib)
    dump = GuestDumps(folder).take if dump_crashes else None
    can_mark = setup.machine.accelerator == "tcg" and setup.machine.arch is X86_64
    return Guests(setup, folder, marker if can_mark else None, dump, build.pack)


async def _unreferenced(storage: Storage, build: Patched, mib: int, qemu: Qemu) -> tuple[tuple[int, ...], ...] | None:
    if mib > _MAX_MIB:
        return None
    async with qemu.memory_copy(mib) as memory:
        files = memory, build.built("System.map"), build.built("mm/kmemleak.o")
        answer = await send(storage, Mark(*map(os.fsencode, files)), _SECONDS)
    if answer.failed:
        telemetry.log.info("the guest must scan for leaks by itself", reason=answer.text)
        return None
    return answer.leaked
