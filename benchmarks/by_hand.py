"""Judging a kernel patch without the validator: a plain `make`, and a cold boot for each run."""

import asyncio
import time
from dataclasses import dataclass
from pathlib import Path

from kfc_runtime.process import run
from kfc_validator.kernel.build.bases import Base
from kfc_validator.kernel.build.make import cores, make
from kfc_validator.kernel.build.patched import patched
from kfc_validator.kernel.tasks import all_of
from kfc_validator.kernel.vm.guests import Guests, Setup
from kfc_validator.kernel.vm.qemu import started
from kfc_validator.kernel.vm.runner import FOLDER
from kfc_validator.kernel.vm.watch import Errand, Watch, runner_in
from kfc_validator.storage import Storage
from kfc_workspace.confine import Writable

VIRTME = "virtme-run"
VIRTME_OPTIONS = dict.fromkeys(
    ("NET_9P", "NET_9P_VIRTIO", "NETWORK_FILESYSTEMS", "9P_FS", "VIRTIO_CONSOLE", "OVERLAY_FS"), "y"
)
"""The least of its own config that it runs a script with."""

_SECONDS = 600


@dataclass(frozen=True)
class ByHand:
    storage: Storage
    base: Base
    setup: Setup
    run_seconds: int

    async def seconds(
        self, diff: bytes, runs: int, *, crashes: bool = False, from_scratch: bool = False, virtme: bool = False
    ) -> float:
        """As many guests run at once as there are cores. Applying the patch and making their disks is not counted."""
        config, slots = self.base.config, asyncio.Semaphore(cores())
        async with patched(self.storage, self.base, diff) as kernel, self.storage.scratch() as folder:
            (empty := folder / "build").mkdir()
            (empty / ".config").write_text(config.text)
            image = (empty if from_scratch else kernel.output.upper) / config.arch.image_path
            guests = {folder / str(number): Guests(self.setup, folder / str(number)) for number in range(runs)}
            for place, each in guests.items():
                place.mkdir()
                await each.furnish(image)

            async def cold_run(place: Path) -> bool:
                async with slots:
                    return await (
                        self._in_virtme(image, place / "root") if virtme else self._in_qemu(guests[place], place)
                    )

            began = time.perf_counter()
            output = Writable(empty) if from_scratch else kernel.output
            built = await make([config.arch.image], kernel.source.overlay, output, tools=config.tools)
            if not built.ok:
                raise RuntimeError(built.text)
            if await all_of(map(cold_run, guests)) != [crashes] * runs:
                raise RuntimeError("the runs by hand do not agree with the verdict")
            return time.perf_counter() - began

    async def _in_qemu(self, guests: Guests, folder: Path) -> bool:
        async with started(self.setup.machine, folder, "cold") as qemu:
            if failure := await guests.await_start(qemu, _SECONDS):
                raise RuntimeError(failure)
            async with runner_in(qemu, guests.entrance) as runner:
                watch = asyncio.create_task(Watch(qemu, runner).run(Errand("reproducer", self.run_seconds)))
                # Nobody waits for a guest that has begun its report.
                while not (watch.done() or qemu.console.crash_line):
                    await asyncio.sleep(0.02)
                if qemu.console.crash_line:
                    watch.cancel()
                    return True
                if (seen := await watch).outcome != "clean":
                    raise RuntimeError(seen.title)
        return False

    async def _in_virtme(self, image: Path, root: Path) -> bool:
        """With the files of the validator's guest, which start sooner than this machine's."""
        machine = self.setup.machine
        loop = f"timeout {self.run_seconds} sh -c 'while :; do /root/{FOLDER}/reproducer; done'; echo kfc-$((1 + 1))"
        argv = [VIRTME, f"--kimg={image}", "--mods=none", "--force-9p", f"--root={root}", "--show-boot-console"]
        argv += [f"--memory={machine.memory_mib}M", f"--cpus={machine.cpus}", f"--script-sh={loop}"]
        argv += ["--kopt=loglevel=4", "--kopt=panic_on_warn=1", *["--disable-kvm"] * (machine.accelerator == "tcg")]
        finished = await run(argv, timeout=_SECONDS)
        if "BUG: " not in finished.text and "kfc-2" not in finished.text:
            raise RuntimeError(finished.text[-2000:])
        return "BUG: " in finished.text
