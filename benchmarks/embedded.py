"""What one embedded `kfcctl fix` costs beside its tools, builds and guests. The model is a scripted server."""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import Any

import psutil

from benchmarks.figures import Figure
from tests.support import jobs, lab
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import ModelServer, call

CALLS = 100
OWN_PROGRAMS = ("kfcctl", "python", "nats-server")


def run() -> Iterator[Figure]:
    script = [call("bash", command=f"seq {number} {number + 200}") for number in range(CALLS)]
    script += [jobs.applying("right-fix"), call("submit", subject="eventfd: drop the reference last", explanation="-")]
    with tempfile.TemporaryDirectory() as home, ModelServer(script) as server:
        kfcctl = Kfcctl(home, KFC_CACHE=lab.CACHE, **server.env)
        yield Figure("kfcctl --help, median of 11", _help_seconds(kfcctl), "s", at_most=0.3)
        with kfcctl.started("fix", *jobs.target(), "--max-steps", CALLS + 2, "--no-challenge", "--json") as running:
            peak = 0
            while running.process.poll() is None:
                peak = max(peak, _own_memory(running))
                time.sleep(0.2)
            result = running.finish()
        if result.status:
            raise RuntimeError(result.err)
        overheads = _overheads(kfcctl.events(result.json["job"]))
    yield Figure(
        "bus time per tool call, its model step included: median", statistics.median(overheads), "ms", at_most=50
    )
    yield Figure("the same, 95th percentile", statistics.quantiles(overheads, n=20)[-1], "ms")
    yield Figure("peak memory of kfcctl and its NATS server over a whole repair", peak / 1e6, "MB", at_most=400)


def _help_seconds(kfcctl: Any) -> float:
    def once() -> float:
        started = time.perf_counter()
        kfcctl.ok("--help")
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(11))


def _own_memory(running: Any) -> int:
    """A child between fork and exec shares our pages, so each program counts once."""
    largest: dict[str, int] = {}
    with contextlib.suppress(psutil.Error):
        for process in (psutil.Process(running.process.pid), *running.descendants()):
            with contextlib.suppress(psutil.Error):
                if (name := process.name()).startswith(OWN_PROGRAMS):
                    largest[name] = max(largest.get(name, 0), process.memory_info().rss)
    return sum(largest.values())


def _overheads(events: list[dict[str, Any]]) -> list[float]:
    """From one tool result to the next, by the server's clock, less the time inside the model's and tool's handlers."""
    results = [event for event in events if event["type"] == "ToolResult"][:CALLS]
    replies = {event["step"]: event for event in events if event["type"] == "ModelReplied"}
    return [
        1000 * (_at(result) - _at(before) - result["seconds"] - replies[result["step"]]["seconds"])
        for before, result in pairwise(results)
    ]


def _at(event: dict[str, Any]) -> float:
    return datetime.fromisoformat(event["at"]).timestamp()
