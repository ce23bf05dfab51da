"""`history import` and `history search` from start to end, against the commit of `benchmarks.reference`."""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import reference
from benchmarks.figures import Figure
from benchmarks.suspect_model import records
from kfc_bench import planted
from tests.support.kfcctl import Kfcctl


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
        taken = {}
        for side, kfcctl in sides.items():
            start, spent = time.perf_counter(), reference.children_seconds()
            kfcctl.ok("history", "import", file)
            taken[side] = time.perf_counter() - start, reference.children_seconds() - spent
        (wall, cpu), (wall_then, cpu_then) = taken["now"], taken["then"]
        yield Figure(f"`kfcctl history import` of {len(bugs):,} cases, by the clock", wall, "s")
        yield Figure(f"  of the time of {reference.COMMIT}", wall / wall_then, "x")
        yield Figure(
            f"  cores kept busy, over those of {reference.COMMIT}",
            cpu / wall / (cpu_then / wall_then),
            "x",
            at_least=1.5,
        )
        seconds = reference.cpu_seconds(sides, "history", "search", planted.bugs()[0].folder / "report.txt")
        yield Figure("`kfcctl history search` for a crash, in CPU time", seconds["now"], "s")
        yield Figure(f"  of the time of {reference.COMMIT}", seconds["now"] / seconds["then"], "x", at_most=0.5)
