"""Repair jobs on a three-node cluster, while workers of every kind, the log's leader and clients are killed with -9.

Real: three nats-servers that sync every write; each service as a `kfcctl serve` process with a disk of its own;
`kfcctl repair` and `resume` for the clients that are killed; tiny shell projects, edited and tested under bubblewrap.
Stand-in: the model, which is scripted. The other jobs are appended to the log directly. Project jobs start no guests
or containers, and give trace and planner no work, so those two are killed while idle.

`python -m benchmarks.faults --jobs 20 --kills 8 --seed 2` runs it at another size.
"""

import argparse
import asyncio
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, row
from tests.faults.storm import weather

JOBS = 200
KILLS = 50


def run(jobs: int = JOBS, kills: int = KILLS, seed: int = 1) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        doubled = ("agent", "sandbox", "validator")
        report = asyncio.run(weather(Path(folder), seed=seed, jobs=jobs, kills=kills, doubled=doubled))
    yield Figure("jobs", report.verdicts.total(), at_least=jobs)
    yield Figure("kills", report.kills.total(), at_least=kills)
    yield Figure("  of the log's leader", report.kills["leader"])
    yield Figure("  of a client", report.kills["client"])
    yield Figure("events", report.events)
    yield Figure("requests that were delivered again", report.redeliveries)
    yield Figure("model replies in the log", report.model_replies)
    yield Figure("model calls whose reply was lost or came second", report.model_calls - report.model_replies)
    for promise, found in report.problems.items():
        yield Figure(promise, len(found), at_most=0)
        for problem in found[:10]:
            print(f"    {problem}", file=sys.stderr)
    yield Figure("time under faults", report.seconds, "s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option, default in (("--jobs", JOBS), ("--kills", KILLS), ("--seed", 1)):
        parser.add_argument(option, type=int, default=default)
    for figure in run(**vars(parser.parse_args())):
        print(row(figure), flush=True)
