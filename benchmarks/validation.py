"""From a patch to its verdict, against doing the same by hand. All ways take five runs of 2 s on the demo's kernel.

The ways by hand get the same guest, the same watch and as many guests at once as the validator. They build with a plain
`make`, boot afresh for each run, and leave out the validator's leak scan, call trace and checkpatch.
"""

import asyncio
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.figures import Figure
from kfc_schemas.spec import RunPolicy
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build.make import cores, make
from kfc_validator.kernel.build.patched import patched
from kfc_validator.kernel.vm.guests import Guests, Setup
from kfc_validator.kernel.vm.qemu import started
from kfc_validator.kernel.vm.watch import Errand, Watch, runner_in
from kfc_workspace.confine import Writable
from tests.support import lab
from tests.validator.jobs import Job

RUNS = 5
RUN_SECONDS = 2


def run() -> Iterator[Figure]:
    job = asyncio.run(_job_with_baseline())
    began = time.perf_counter()
    done = asyncio.run(job.validate(lab.patch("right-fix")))
    ours = time.perf_counter() - began
    if done.verdict != "fixed":
        raise RuntimeError(done.reason)
    yield Figure("patch to verdict with a warm base", ours, "s")
    yield Figure("  of which building", done.evidence.build_seconds, "s")
    yield Figure("  of which booting and saving the guest", done.evidence.boot_seconds, "s")
    for name, target, from_scratch in (("incremental make", 1.5, False), ("full rebuild", 10, True)):
        theirs = asyncio.run(_by_hand(job, from_scratch=from_scratch))
        yield Figure(f"{name} and a cold boot per run", theirs, "s")
        yield Figure(f"speed-up over {name} and cold boots", theirs / ours, "times", at_least=target)


async def _job_with_baseline() -> Any:
    job = await Job.on_lab(kernel_args="", policy=RunPolicy(runs=RUNS, run_seconds=RUN_SECONDS))
    await job.baseline()
    return job


async def _by_hand(job: Any, *, from_scratch: bool) -> float:
    bench = Bench(job.home)
    base, setup = await bench.prepare(job.work())
    slots, arch = asyncio.Semaphore(cores()), base.config.arch

    async def cold_run(image: Path) -> None:
        async with slots, bench.storage.scratch() as folder:
            await _cold_run(setup, folder, image)

    async with patched(bench.storage, base, lab.patch("right-fix")) as kernel, bench.storage.scratch() as empty:
        (empty / ".config").write_text(base.config.text)
        began = time.perf_counter()
        built = await make([arch.image], kernel.source.overlay, Writable(empty) if from_scratch else kernel.output)
        if not built.ok:
            raise RuntimeError(built.text)
        await asyncio.gather(
            *(cold_run(empty / arch.image_path if from_scratch else kernel.image) for _ in range(RUNS))
        )
        return time.perf_counter() - began


async def _cold_run(setup: Setup, folder: Path, image: Path) -> None:
    guests = Guests(setup, folder)
    await guests.furnish(image)
    async with started(setup.machine, folder, "cold") as qemu:
        if failure := await guests.await_start(qemu, 600):
            raise RuntimeError(failure)
        async with runner_in(qemu, guests.entrance) as runner:
            seen = await Watch(qemu, runner).run(Errand("reproducer", RUN_SECONDS))
    if seen.outcome != "clean":
        raise RuntimeError(seen.title)
