"""A fleet under load: more validators, a burst of submissions, and a long job list.

Each part's module says what is real in it. `python -m benchmarks.fleet burst --scale 0.1` runs one part, smaller.
"""

import argparse
import asyncio
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks import fleet_burst, fleet_listing, fleet_scaling
from benchmarks.figures import Figure, row

PARTS = {"scaling": fleet_scaling.measure, "burst": fleet_burst.measure, "listing": fleet_listing.measure}


def run(parts: Iterable[str] = PARTS, scale: float = 1) -> Iterator[Figure]:
    for part in parts:
        with tempfile.TemporaryDirectory() as folder:
            yield from asyncio.run(PARTS[part](Path(folder), scale))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS)
    parser.add_argument("--scale", type=float, default=1, help="of the number of validators or jobs")
    asked = parser.parse_args()
    for figure in run([asked.part] if asked.part else PARTS, asked.scale):
        print(row(figure), flush=True)
