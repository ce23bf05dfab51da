"""A thousand jobs, submitted at once.

Real: a three-node cluster that syncs every write, and one `kfcctl serve agent` process, which makes every decision.
The submissions are appended to the log, as `kfcctl` appends them.
Stand-in: the validator, which answers at once from behind the real worker wrapper, in the benchmark's own process.
"""

import asyncio
import time
from pathlib import Path

import psutil

from benchmarks.figures import Figure
from benchmarks.resident import peak_mib
from kfc_bus.connection import Bus, connect
from kfc_bus.host import hosting
from kfc_bus.service import Service, Work, Worker
from kfc_schemas import events as ev
from kfc_schemas.address import SUBMISSION, Entry, Queue
from kfc_schemas.project import ProjectBaseline, ProjectTarget
from kfc_schemas.spec import Validate
from kfc_schemas.values import Source, Verdict
from tests.support.fleet import Ledger, Machine
from tests.support.nats_cluster import NatsCluster

JOBS = 1000
WARM_UP_SHARE = 0.1


async def measure(folder: Path, scale: float) -> list[Figure]:
    count = max(1, round(JOBS * scale))
    warm_up = max(1, round(count * WARM_UP_SHARE))
    validator = Service("validator", [Worker(Queue.VALIDATOR, _pass_at_once, concurrency=16)])
    with NatsCluster(folder / "nats") as cluster, Machine(folder / "agent", KFC_NATS_URL=cluster.url) as agent:
        async with (
            connect(cluster.url, replicas=3) as bus,
            hosting(bus, [validator]),
            Ledger(bus.log).reading(pause=1) as ledger,
        ):
            await agent.start("serve", "agent").until_serving()
            await ledger.until_ended(await _submit(bus, "warm", warm_up))
            memory, cpu = peak_mib(agent.process.pid), _cpu_seconds(agent.process.pid)
            began = time.time()
            ids = await _submit(bus, "burst", count)
            accepted = time.time() - began
            await ledger.until_ended(ids)
            jobs = [ledger.jobs[job] for job in ids]
            seconds = max(job.updated_at for job in jobs) - began
            peak, cpu = peak_mib(agent.process.pid), _cpu_seconds(agent.process.pid) - cpu
            events = sum(len(ledger.by_job[job]) for job in ids)
            server = max(peak_mib(node.process.pid) for node in cluster.nodes)
    finished = sum(isinstance(job.end, ev.JobFinished) and job.end.verdict.passed for job in jobs)
    return [
        Figure(f"jobs that finished, of a burst of {count:,}", finished, at_least=count),
        Figure("  until all were in the log", accepted, "s"),
        Figure("  until all had finished", seconds, "s"),
        Figure("  events logged a second", events / seconds),
        Figure("  the agent's CPU time for an event", 1000 * cpu / events, "ms"),
        Figure("  the agent's peak memory", peak, "MiB"),
        Figure(f"  against that after a burst of {warm_up:,}", peak / memory, "x", at_most=1.2),
        Figure("  peak memory of the largest NATS node", server, "MiB"),
    ]


async def _submit(bus: Bus, name: str, count: int) -> list[str]:
    submitted = ev.CrashSubmitted(
        source=Source(tree_id="0" * 64, origin="/src/project"),
        target=ProjectTarget(test_ids=("add",)),
        task=Validate(patch=await bus.blobs.put(b"a patch")),
    )
    ids = [f"{name}{number}" for number in range(count)]
    await asyncio.gather(*(bus.log.append(job, Entry(SUBMISSION, submitted)) for job in ids))
    return ids


async def _pass_at_once(request: ev.Request, _work: Work) -> ev.Reply:
    if isinstance(request, ev.PatchSubmitted):
        return ev.ValidationDone(attempt=request.attempt, round=request.round, verdict=Verdict.PLAUSIBLE, reason="")
    return ev.BaselineDone(reason="add fails", evidence=ProjectBaseline())


def _cpu_seconds(pid: int) -> float:
    return float(sum(psutil.Process(pid).cpu_times()[:2]))
