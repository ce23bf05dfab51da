"""Looking at a job of 500 events, against the commit of `benchmarks.reference`.

The earlier commit makes the job: the demo's project, repaired with real tools from a model-written trajectory. Each
side then reads its own copy of that home. Times are CPU time, with that of the private NATS server. A command counts
from its start to its end, and the dashboard from the request for the job's page, in a new process, to the answer.
"""

import json
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks import reference
from benchmarks.figures import Figure
from kfc_bench.demo import project
from tests.support.kfcctl import Kfcctl

STEPS = 124
VIEWS = 7

_TOKEN = "for-the-benchmark"


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name, reference.programs() as programs:
        folder = Path(name)
        sides = {side: Kfcctl(folder / side, program) for side, program in programs._asdict().items()}
        job = repaired(sides["then"], folder)
        shutil.copytree(sides["then"].home, sides["now"].home, ignore=shutil.ignore_patterns("cache"))
        yield Figure("events of the job", len(sides["now"].events(job)), at_least=500)
        for args in (("jobs",), ("show", job)):
            seconds = reference.cpu_seconds(sides, *args)
            yield Figure(f"`kfcctl {args[0]}`", seconds["now"], "s")
            yield Figure(f"  of the time of {reference.COMMIT}", seconds["now"] / seconds["then"], "x", at_most=0.5)
        views = [[_first_view(kfcctl, job) for kfcctl in sides.values()] for _ in range(VIEWS)]
        then, now = map(statistics.median, zip(*views, strict=True))
        yield Figure("the dashboard's first view of the job", now, "s")
        yield Figure(f"  speed-up over {reference.COMMIT}", then / now, "x", at_least=5)


def repaired(kfcctl: Any, folder: Path, steps: int = STEPS) -> str:
    (repair,) = json.loads(Path(project.__file__).with_name("project-trajectory.json").read_text())["attempts"]
    looks = [
        {
            "text": f"Look {number}: the eviction may depend on the order in which the keys were stored. " * 3,
            "calls": [{"name": "bash", "arguments": json.dumps({"command": f"echo {number}; cat -n cache.py"})}],
        }
        for number in range(steps - len(repair))
    ]
    (folder / "trajectory.json").write_text(json.dumps({"attempts": [looks + repair]}))
    replay = ("--driver", "replay", "--trajectory", folder / "trajectory.json", "--max-steps", STEPS)
    tree = project.write(folder / "project")
    return str(kfcctl.ok("repair", tree, "--test-id", project.TEST_ID, *replay, "--json").json["job"])


def _first_view(kfcctl: Any, job: str) -> float:
    with kfcctl.started("dashboard", "--port", 0, KFC_DASHBOARD_TOKEN=_TOKEN) as dashboard:
        address = dashboard.wait_for(lambda: dashboard.out.strip(), "its URL")
        _fetched(f"{address}healthz")
        pids = [dashboard.process.pid, *(server.pid for server in dashboard.descendants())]
        before = _cpu_seconds(pids)
        page = _fetched(f"{address}jobs/{job}")
        seconds = _cpu_seconds(pids) - before
    if page.count("self._items.popitem") < STEPS:
        raise RuntimeError("the page lacks the output of some steps")
    return seconds


def _fetched(url: str) -> str:
    request = Request(url, headers={"Authorization": f"Bearer {_TOKEN}"})
    with build_opener(ProxyHandler({})).open(request, timeout=60) as page:
        return str(page.read().decode())


def _cpu_seconds(pids: list[int]) -> float:
    """The scheduler counts nanoseconds, where `stat` counts hundredths of a second."""
    threads = (file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(file.read_text().split()[0]) for file in threads) / 1e9
