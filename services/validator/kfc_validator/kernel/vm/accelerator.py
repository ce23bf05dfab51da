"""Choosing between KVM and emulation. /dev/kvm can open and still be useless, so only a boot tells."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from kfc_runtime.locks import locked
from kfc_runtime.settings import Settings
from kfc_schemas.errors import InfrastructureError
from kfc_validator.kernel.build.configure import digest
from kfc_validator.kernel.vm.qemu import KERNEL, Accelerator, Machine, started

Setting = Literal["auto", "kvm", "tcg"]

_PROBE_SECONDS = 10
_EMULATED_PROBE_SECONDS = 120


class AcceleratorSettings(Settings):
    accel: Setting = "auto"


async def choose(
    setting: Setting, folder: Path, probe: Callable[[], Awaitable[bool | None]], device: Path = Path("/dev/kvm")
) -> Accelerator:
    """The probe's answer is kept in `folder`, for this host and host kernel, unless it could not tell."""
    if setting != "auto":
        return setting
    if not os.access(device, os.R_OK | os.W_OK):
        return "tcg"
    answer = folder / f"accelerator-{digest(*os.uname())}"
    async with locked(folder / "accelerator.lock"):
        if not answer.exists():
            # Written first: if the probe takes the host down, it is not tried again.
            with answer.open("w") as file:
                file.write("tcg")
                file.flush()
                os.fsync(file.fileno())
            try:
                works = await probe()
            except BaseException:
                answer.unlink()
                raise
            if works is None:
                answer.unlink()
                return "tcg"
            if works:
                answer.write_text("kvm")
        return "kvm" if answer.read_text() == "kvm" else "tcg"


async def kvm_works(machine: Machine, image: Path, folder: Path) -> bool | None:
    """None for a kernel that does not start under emulation either, which says nothing about KVM."""
    if await boots(replace(machine, accelerator="kvm"), image, folder):
        return True
    return False if await boots(replace(machine, accelerator="tcg"), image, folder, _EMULATED_PROBE_SECONDS) else None


async def boots(machine: Machine, image: Path, folder: Path, seconds: float = _PROBE_SECONDS) -> bool:
    """Whether the kernel gets as far as starting its processors. It needs no root file system for that."""
    milestone = "devtmpfs: initialized"
    (folder / KERNEL).unlink(missing_ok=True)
    (folder / KERNEL).symlink_to(image)
    try:
        async with started(replace(machine, root_device=None), folder, "probe") as qemu:
            qemu.console.expect(milestone)
            await qemu.wait(lambda: qemu.console.saw(milestone) or qemu.is_down, seconds)
            return qemu.console.saw(milestone)
    except InfrastructureError:
        return False
