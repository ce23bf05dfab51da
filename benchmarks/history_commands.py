"""`history import` and `history search` from start to end, against the commit of `benchmarks.reference`."""

import contextlib
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks import reference
from benchmarks.figures import Figure
from benchmarks.suspect_model import records
from kfc_bench import planted
from tests.support.kfcctl import Kfcctl


class _Seconds(NamedTuple):
    wall: float
    all: float
    busiest: float


def run() -> Iterator[Figure]:
    """Without an embedding model, which a search for a crash does not load."""
    bugs = records("bugs.jsonl.gz")
    with tempfile.TemporaryDirectory() as name, reference.programs() as programs:
        file = Path(name, "bugs.jsonl")
        file.write_text("".join(f"{json.dumps(bug)}\n" for bug in bugs))
        sides = {
            side: Kfcctl(Path(name, side), program, KFC_EMBEDDING_MODEL="none")
            for side, program in programs._asdict().items()
        }
        then, now = (_imported(kfcctl, file) for kfcctl in sides.values())
        yield Figure(f"`kfcctl history import` of {len(bugs):,} cases", now.wall, "s")
        yield Figure(f"  of the time of {reference.COMMIT}", now.wall / then.wall, "x")
        yield Figure("  in CPU time of all its processes", now.all / then.all, "x")
        yield Figure("  in CPU time of the busiest, which load does not distort", now.busiest / then.busiest, "x")
        seconds = reference.cpu_seconds(sides, "history", "search", planted.bugs()[0].folder / "report.txt")
        yield Figure("`kfcctl history search` for a crash, in CPU time", seconds["now"], "s")
        yield Figure(f"  of the time of {reference.COMMIT}", seconds["now"] / seconds["then"], "x", at_most=0.5)


def _imported(kfcctl: Any, file: Path) -> _Seconds:
    spent: dict[int, float] = {}
    start = time.perf_counter()
    with kfcctl.started("history", "import", file) as running:
        while running.process.poll() is None:
            with contextlib.suppress(psutil.Error):
                for process in (psutil.Process(running.process.pid), *running.descendants()):
                    spent[process.pid] = sum(process.cpu_times()[:2])
            time.sleep(0.1)
        if (ended := running.finish()).status:
            raise RuntimeError(ended.err)
    return _Seconds(time.perf_counter() - start, sum(spent.values()), max(spent.values()))
