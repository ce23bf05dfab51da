"""The demo's planted bug on arm64: reproduced, fixed by the demo's recording, and not fixed by an idle patch.

With `CONFIGS`, syzbot's arm64 config is also configured and cut to that crash. It is not built.
"""

import asyncio
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.figures import Figure, Unavailable
from kfc_bench.demo import lab as demo
from kfc_validator.kernel.arches import ARCHES
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build.kernels import count_files
from kfc_validator.kernel.build.needs import lacking_for
from tests.support import lab
from tests.support.kfcctl import Kfcctl
from tests.validator.jobs import Job

CONFIG = Path(__file__).with_name("arm64.config")
SYZBOTS = "stable-6.1-arm64-kasan.config.gz"

_RECORDING = ("--driver", "replay", "--trajectory", Path(demo.__file__).with_name("trajectory.json"))
_UNAIDED = ("--no-trace", "--no-planner", "--no-memory")


def run(configs: Path | None = None) -> Iterator[Figure | str]:
    if lack := lacking_for(ARCHES["arm64"]):
        raise Unavailable(lack)
    kernel = lab.lab()
    target = ("--config", CONFIG, "--repro", kernel.repro, "--regression", kernel.regression)
    with tempfile.TemporaryDirectory() as home:
        kfcctl = Kfcctl(home, KFC_CACHE=lab.CACHE)
        began = time.perf_counter()
        fixed = _judged(kfcctl, "fixed", "fix", kernel.tree, *target, *_RECORDING, *_UNAIDED, "--fresh-baseline")
        seconds, baseline = time.perf_counter() - began, fixed["baseline"]
        report = kfcctl.ok("show", fixed["job"], "--blob", baseline["report"]["digest"]).out
        if baseline["arch"] != "arm64" or f"{demo.BUGGY_FILE}:{lab.faulty_line()}" not in report:
            raise RuntimeError(f"the report is not arm64's, or does not name the faulty line:\n{report}")
        yield from (
            f"{'Shown' if each['shown'] else 'Not shown'}: {each['text']}" for each in fixed["evidence"]["claims"]
        )
        yield Figure(f"building the base's {baseline['files']} files, unless cached", baseline["build_seconds"], "s")
        yield Figure("the rest of the job, from the crash to `fixed`", seconds - baseline["build_seconds"], "s")
        yield Figure("  of which booting and saving the patched kernel's guest", fixed["evidence"]["boot_seconds"], "s")
        (idle := Path(home, "idle.patch")).write_bytes(lab.patch("no-op"))
        _judged(kfcctl, "same-crash", "validate", kernel.tree, idle, *target)
        yield "A patch that only adds a comment gets `same-crash`."
    if configs:
        yield asyncio.run(cut(configs / SYZBOTS, report))


async def cut(config: Path, report: str) -> Figure:
    if not config.is_file():
        raise Unavailable(f"there is no {config}")
    job = await Job.on_lab(config=config.read_bytes(), report=report.encode())
    bench, work = Bench(job.home), job.work()
    tree, chosen = await bench.tree(work), await bench.config(work)
    whole = await count_files(tree, chosen.whole or chosen)
    name = f"files of syzbot's {whole:,} in its {chosen.scope} config, for {chosen.tools.compiler}"
    return Figure(name, await count_files(tree, chosen))


def _judged(kfcctl: Any, verdict: str, *arguments: object) -> Any:
    result = kfcctl(*arguments, "--json")
    if result.json.get("verdict") != verdict or result.json["flags"]:
        raise RuntimeError(f"an unflagged `{verdict}` was expected:\n{result.out}\n{result.err}")
    return result.json
