"""The same questions about a short job and a long one, asked of `kfcctl`, of `kfc.Client` and over MCP.

Times are on the clock, and medians. A command counts from its start to its end. The client and the MCP server are
already open, as they are in a program or an agent's conversation, and the command is their baseline.
"""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import kfc
from benchmarks import reading
from benchmarks.figures import Figure
from kfc_bench import planted
from tests.cli.test_mcp import connected
from tests.support.kfcctl import Kfcctl

REPEATS = 5
SIZES = {"short": 5, "long": reading.STEPS}

_Ask = Callable[[], Awaitable[object]]


def run() -> Iterator[Figure | str]:
    for size, steps in SIZES.items():
        with tempfile.TemporaryDirectory() as name:
            kfcctl = Kfcctl(Path(name, "home"))
            job = reading.repaired(kfcctl, Path(name), steps)
            yield f"a {size} job, of {len(kfcctl.events(job))} events"
            yield from asyncio.run(_figures(kfcctl, job, Path(name)))


async def _figures(kfcctl: Any, job: str, folder: Path) -> list[Figure]:
    report = planted.bugs()[0].folder / "report.txt"
    commands = {
        "show": ("show", job),
        "mail": ("export", job, "--output", folder / "fix.patch"),
        "triage": ("triage", report),
        "jobs": ("jobs",),
        "log": ("log", job),
        "a report for CI": ("export", job, "--output", folder / "report.xml"),
        "inspect": ("inspect", folder / "project"),
        "doctor": ("doctor",),
    }
    by_command = {name: await _seconds(partial(asyncio.to_thread, kfcctl.ok, *args)) for name, args in commands.items()}
    figures = [Figure(f"  {name}, by kfcctl", seconds, "s") for name, seconds in by_command.items()]

    async def beside(interface: str, asks: dict[str, _Ask]) -> list[Figure]:
        taken = {name: await _seconds(ask) for name, ask in asks.items()}
        return [
            Figure(f"  {name}, by {interface} in {1000 * seconds:.0f} ms", by_command[name] / seconds, "times faster")
            for name, seconds in taken.items()
        ]

    async with kfc.Client(home=kfcctl.home) as client:

        async def shown() -> str:
            return (await (await client.job(job)).peek()).text()

        async def mail() -> bytes:
            return await (await (await client.job(job)).peek()).mail()

        triage = partial(asyncio.to_thread, kfc.triage_log, report)
        figures += await beside("the library", {"show": shown, "mail": mail, "triage": triage, "jobs": client.jobs})
    began = time.perf_counter()
    async with connected(kfcctl.home) as agent:
        figures.append(Figure("  starting the MCP server", time.perf_counter() - began, "s"))
        asks: dict[str, _Ask] = {
            "show": partial(agent.ok, "status", job=job),
            "mail": partial(agent.ok, "patch", job=job, format="mail"),
            "triage": partial(agent.ok, "triage", files=[str(report)]),
        }
        return figures + await beside("MCP", asks)


async def _seconds(ask: _Ask) -> float:
    taken = []
    for _ in range(1 + REPEATS):
        began = time.perf_counter()
        await ask()
        taken.append(time.perf_counter() - began)
    return statistics.median(taken[1:])
