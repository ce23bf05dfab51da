"""From a patch to its verdict, against doing the same by hand. All ways take five runs of 2 s.

The ways by hand get the validator's guest and watch, build with a plain `make` and boot afresh for each run. They leave
out its leak scan, call trace, checkpatch and symbolizing, and stop at the first line of a crash, in a single guest.
With `virtme-run` on the PATH, virtme-ng is timed too, on a kernel with the few more options that it needs.

The bug is the demo's. With CONFIGS=DIR, one in a cut `stable-6.1-kasan` follows, which takes about an hour.
"""

import asyncio
import shutil
import statistics
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.by_hand import VIRTME, VIRTME_OPTIONS, ByHand
from benchmarks.figures import Figure
from benchmarks.kernels import inputs
from benchmarks.kernels.cases import CASES
from kfc_bench.planted import edits
from kfc_schemas.spec import RunPolicy
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build.configure import resolved_from
from kfc_validator.kernel.build.recipes import recipe_for
from kfc_workspace.diffs import changes
from tests.support import lab
from tests.validator.jobs import Job

RUNS = 5
RUN_SECONDS = 2


@dataclass(frozen=True)
class Bug:
    tree: Path
    config: bytes
    repro: bytes
    fix: bytes

    @property
    def no_fix(self) -> bytes:
        """It has the same file compiled and linked again."""
        path = next(iter(changes(self.fix))).path
        return edits.diff(self.tree, {path: (self.tree / path).read_text() + "/* This mends nothing. */\n"})


def run(configs: Path | None = None) -> Iterator[Figure | str]:
    demo = lab.lab()
    yield "the demo's bug"
    yield from figures(Bug(demo.tree, demo.config.read_bytes(), demo.repro.read_bytes(), lab.patch("right-fix")))
    if configs is None:
        yield "a bug with a cut syzbot config: not measured without CONFIGS=DIR"
        return
    case = CASES[0]
    given = inputs.prepare(lab.CACHE / "kernels", case, inputs.syzbot_config(configs, case.config or ""))
    yield f"a planted {case.bug.name} with a cut {case.config}"
    yield from figures(
        Bug(given.tree, given.config.read_bytes(), case.bug.repro.read_bytes(), case.bug.fix(given.tree))
    )


def figures(bug: Bug) -> Iterator[Figure | str]:
    job = asyncio.run(_job(bug, RunPolicy(runs=RUNS, run_seconds=RUN_SECONDS)))
    hand = asyncio.run(_by_hand(job, {}))
    ways = {"incremental make and cold boots": (hand, False)}
    if shutil.which(VIRTME):
        ways["incremental make and virtme-ng"] = (asyncio.run(_by_hand(job, VIRTME_OPTIONS)), True)
    else:
        yield f"  virtme-ng: not measured, as {VIRTME} is not installed"
    # Ours is timed before, between and after the others, so that a change of load is likely to meet both sides.
    rounds = [_round(job, bug)]
    fixed = {name: asyncio.run(way.seconds(bug.fix, RUNS, virtme=virtme)) for name, (way, virtme) in ways.items()}
    rounds.append(_round(job, bug))
    crashing = {
        name: asyncio.run(way.seconds(bug.no_fix, 1, crashes=True, virtme=virtme))
        for name, (way, virtme) in ways.items()
    }
    rounds.append(_round(job, bug))
    ours, building, booting, ours_crashing = map(statistics.median, zip(*rounds, strict=True))
    yield Figure("  patch to verdict with --quick, median of three", ours, "s")
    yield Figure("    of which building", building, "s")
    yield Figure("    of which booting and saving the guest", booting, "s")
    yield from (Figure(f"  {name}", seconds, "s") for name, seconds in fixed.items())
    yield Figure("  speed-up over the fastest incremental way", min(fixed.values()) / ours, "times", at_least=3)
    yield Figure("  a patch that still crashes, to its verdict", ours_crashing, "s")
    yield from (Figure(f"    {name}", seconds, "s") for name, seconds in crashing.items())
    yield Figure("  speed-up for that patch", min(crashing.values()) / ours_crashing, "times", at_least=2)
    full = asyncio.run(hand.seconds(bug.fix, RUNS, from_scratch=True))
    yield Figure("  a full rebuild and cold boots", full, "s")
    yield Figure("  speed-up over the full rebuild", full / ours, "times", at_least=25)
    for name, effort in (("with --quick alone", "quick"), ("by default, with the further checks", "usual")):
        seconds, _ = _timed(asyncio.run(_job(bug, RunPolicy(), effort)), bug.fix, "fixed")
        yield Figure(f"  patch to verdict {name}: the validator's own choice of runs", seconds, "s")


def _round(job: Any, bug: Bug) -> tuple[float, float, float, float]:
    seconds, evidence = _timed(job, bug.fix, "fixed")
    return seconds, evidence.build_seconds, evidence.boot_seconds, _timed(job, bug.no_fix, "same-crash")[0]


def _timed(job: Any, diff: bytes, verdict: str) -> tuple[float, Any]:
    began = time.perf_counter()
    done = asyncio.run(job.validate(diff))
    if done.verdict != verdict:
        raise RuntimeError(done.reason)
    return time.perf_counter() - began, done.evidence


async def _job(bug: Bug, policy: RunPolicy, effort: str = "quick") -> Any:
    job = await Job.on_lab(bug.tree, effort, config=bug.config, repro=bug.repro, kernel_args="", policy=policy)
    await job.baseline()
    return job


async def _by_hand(job: Any, more_options: Mapping[str, str]) -> ByHand:
    """It also does all that either side does only once for a base."""
    bench, work = Bench(job.home), job.work()
    config = await bench.config(work)
    if more_options:
        wanted = {**config.options, **more_options}
        config = replace(config, text=await resolved_from(bench.storage, await bench.tree(work), config, wanted))
    base, setup = await bench.prepare(work, config)
    await recipe_for(bench.storage, base)
    return ByHand(bench.storage, base, setup, RUN_SECONDS)
