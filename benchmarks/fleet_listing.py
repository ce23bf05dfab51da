"""`kfcctl jobs` and the dashboard at 10,000 jobs, and their memory against that at 1,000.

Real: one nats-server, and `kfcctl` processes, timed from start to exit. A new machine has an empty state folder, and
finds the server's checkpoint behind by as many events as make an agent renew it.
Stand-in: the jobs, which are written straight to the log with 10 events each, and which no service works on. A repair
has some ten times as many, which bears on the server's memory and on a rebuild, but not on the other figures.
The benchmark's own process shares the checkpoint, with the code that a served agent runs.
"""

import hashlib
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from benchmarks.figures import Figure
from benchmarks.resident import peak_mib
from kfc_bus.catalog import SHARED_LAG, open_catalog
from kfc_bus.connection import Bus, connect, public_address
from kfc_runtime.home import Home
from kfc_schemas import codec
from kfc_schemas import events as ev
from kfc_schemas.address import SUBMISSION, Address, Entry, Queue, end_of
from kfc_schemas.project import ProjectBaseline, ProjectTarget
from kfc_schemas.spec import Repair
from kfc_schemas.values import Source, Usage, Verdict
from tests.support.fleet import Machine, until
from tests.support.nats_cluster import cluster_program
from tests.support.nats_server import NatsServer

JOBS = 10_000
EVENTS_PER_JOB = 10
REPEATS = 3
FLAT = 1.2

_REBUILD = "rebuilding nine tenths of the list from the log"
_VERDICTS = (Verdict.PLAUSIBLE, Verdict.NONEFIX, Verdict.NOISEFIX)


async def measure(folder: Path, scale: float) -> list[Figure]:
    many = max(10, round(JOBS * scale))
    few = many // 10
    with NatsServer(folder / "nats", program=cluster_program()) as server:
        async with connect(server.url) as bus:
            small = await _at_size(folder / "few", server.url, bus, range(few))
            large = await _at_size(folder / "many", server.url, bus, range(few, many))
        server_mib = peak_mib(server.pid)
    figures = []
    for name, (seconds, mib) in large.items():
        figures.append(Figure(f"at {many:,} jobs, {name}", seconds, "s", at_most=None if name == _REBUILD else 1))
        figures.append(Figure("  peak memory", mib, "MiB"))
        figures.append(Figure(f"  against that at {few:,} jobs", mib / small[name][1], "x", at_most=FLAT))
    return [
        *figures,
        Figure(f"at {few:,} jobs, `kfcctl jobs`", small["`kfcctl jobs`"][0], "s"),
        Figure(f"the server's peak memory, with {many * EVENTS_PER_JOB:,} events", server_mib, "MiB"),
    ]


async def _at_size(folder: Path, url: str, bus: Bus, new_jobs: range) -> dict[str, tuple[float, float]]:
    """Seconds and MiB, by what was asked."""
    unshared = min(SHARED_LAG // EVENTS_PER_JOB, len(new_jobs) // 2)
    found = {}
    with Machine(folder, KFC_NATS_URL=url) as machine:
        home = Home(folder / "home", folder / "cache")
        await _write(bus, new_jobs[: len(new_jobs) - unshared])
        found[_REBUILD] = _timed(machine, "jobs", "--limit", "1")
        with open_catalog(bus, home, public_address(url)) as catalog:
            await catalog.share(lag=1)
        await _write(bus, new_jobs[len(new_jobs) - unshared :])

        def median(*args: str, anew: bool = False) -> tuple[float, float]:
            runs = []
            for _ in range(REPEATS):
                if anew:
                    shutil.rmtree(home.state)
                runs.append(_timed(machine, *args))
            return statistics.median(seconds for seconds, _ in runs), max(mib for _, mib in runs)

        found["`kfcctl jobs` on a new machine"] = median("jobs", anew=True)
        found["`kfcctl jobs`"] = median("jobs")
        if (listed := len(machine.out.splitlines()) - 1) != new_jobs.stop:
            raise RuntimeError(f"{listed} of {new_jobs.stop} jobs were listed")
        found["`kfcctl jobs --json`"] = median("jobs", "--json")
        found["`kfcctl jobs --limit 50 --title TEXT`"] = median("jobs", "--limit", "50", "--title", "driver_1")

        machine.start("dashboard", "--port", "0")
        address = await until(lambda: machine.out.strip() or not machine.running, "the dashboard")
        if not machine.running:
            raise RuntimeError(machine.err)
        root, _, token = str(address).partition("?")
        pages = ("?", "?q=driver_1&verdict=plausible&", "?q=nothing&", f"jobs/{_id_of(0)}?")
        slowest = max(_fetched(f"{root}{page}{token}") for page in pages)
        found["the dashboard's slowest first answer, of four pages"] = (slowest, peak_mib(machine.process.pid))
    return found


def _timed(machine: Machine, *args: str) -> tuple[float, float]:
    began, mib = time.perf_counter(), 0.0
    machine.start(*args)
    while machine.running:
        mib = max(mib, peak_mib(machine.process.pid))
        time.sleep(0.01)
    if machine.process.returncode:
        raise RuntimeError(machine.err)
    return time.perf_counter() - began, mib


def _fetched(url: str) -> float:
    began = time.perf_counter()
    with build_opener(ProxyHandler({})).open(url, timeout=60) as page:
        page.read()
    return time.perf_counter() - began


async def _write(bus: Bus, jobs: range) -> None:
    """Only each hundredth job's end waits for the server, which stores one client's messages in order."""
    for number in jobs:
        job = _id_of(number)
        *entries, end = _events_of(number)
        wait = number % 100 == 0 or number == jobs[-1]
        for entry in entries if wait else (*entries, end):
            await bus.client.publish(entry.address.subject(job), codec.encode(entry.event))
        if wait:
            await bus.log.append(job, end)
    if (stored := await bus.log.last_seq()) != jobs.stop * EVENTS_PER_JOB:
        raise RuntimeError(f"the log has {stored} events for {jobs.stop} jobs")


def _id_of(number: int) -> str:
    return hashlib.sha256(str(number).encode()).hexdigest()[:10]


def _events_of(number: int) -> Iterator[Entry]:
    title, verdict = f"KASAN: slab-use-after-free Read in driver_{number}_release", _VERDICTS[number % len(_VERDICTS)]
    source = Source(tree_id="0" * 64, origin="/src/project")
    yield Entry(SUBMISSION, ev.CrashSubmitted(source=source, target=ProjectTarget(), task=Repair(), title=title))
    baseline = ev.BaselineDone(reason="it fails", title=title, detail="output\n" * 100, evidence=ProjectBaseline())
    exchanges: list[tuple[Address, ev.Request, ev.Reply]] = [
        (Address(Queue.VALIDATOR, "baseline", "e0"), ev.BaselineRequested(), baseline)
    ]
    for step in (1, 2):
        usage = Usage(input_tokens=5000, output_tokens=200, dollars=0.01)
        replied = ev.ModelReplied(attempt=1, step=step, model="model", text="thought " * 50, usage=usage)
        exchanges.append(
            (Address(Queue.MODEL, "model", f"e0-a1-s{step}"), ev.ModelRequested(attempt=1, step=step), replied)
        )
    exchanges.append((Address(Queue.MEMORY, "recall", "e0"), ev.MemoryRequested(), ev.MemoryRecalled()))
    for address, request, reply in exchanges:
        yield Entry(address, request)
        yield Entry(address.reply, reply)
    yield Entry(end_of(0), ev.JobFinished(verdict=verdict, reason="as the tests say"))
