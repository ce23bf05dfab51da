"""Repair jobs on a three-node cluster, while workers, the log's leader and clients are killed with -9.

The seed settles the jobs, the order of the victims and the delays. The scheduler has its say too, so a run with the
same seed is alike but not the same.
"""

import asyncio
import contextlib
import json
import random
import secrets
import time
from collections import Counter
from dataclasses import dataclass, field

import nats.errors
from nats.js.errors import NotFoundError

from kfc.wiring import SERVICES
from kfc_bus.connection import connect
from kfc_bus.log import STREAM
from kfc_bus.patience import BusUnavailable
from kfc_schemas.address import SUBMISSION, Entry, Queue
from kfc_schemas.events import CrashSubmitted
from kfc_schemas.project import ProjectTarget
from kfc_schemas.spec import Aids, Repair
from kfcctl import exits
from tests.faults import audit
from tests.faults.jobs import VERDICTS, Model, project
from tests.support.fleet import PATIENCE_SECONDS, Ledger, Machine, until, uploaded
from tests.support.model_server import ModelServer
from tests.support.nats_cluster import NatsCluster

VICTIMS = (*SERVICES, "leader", "client")

_JOBS_AT_ONCE = 16
_TASK = Repair(aids=Aids(memory=True), review=True)
"""What `kfcctl repair` asks for."""
_CUES = {"agent": Queue.MODEL, "sandbox": Queue.SANDBOX, "validator": Queue.VALIDATOR, "memory": Queue.MEMORY}
"""A worker is killed soon after a request for it, so that it is likely to be at work."""
_CONSUMERS = (Queue.AGENT, Queue.CLOCK, Queue.COMPILER, *_CUES.values())
_VERDICTS = (exits.DONE, exits.OTHER_VERDICT, exits.FLAGGED)


@dataclass
class Report:
    problems: dict[str, list[str]] = field(default_factory=dict)
    """By the promise that they break."""
    kills: Counter = field(default_factory=Counter)
    verdicts: Counter = field(default_factory=Counter)
    events: int = 0
    redeliveries: int = 0
    model_calls: int = 0
    model_replies: int = 0
    seconds: float = 0


async def weather(folder, *, seed, jobs, kills, doubled=("agent",), ack_wait=6):
    """The services named in `doubled` have two replicas."""
    model = Model()
    with (
        NatsCluster(folder / "nats") as cluster,
        ModelServer(model, challenger=model) as server,
        contextlib.ExitStack() as machines,
    ):
        env = {"KFC_NATS_URL": cluster.url, "KFC_NATS_REPLICAS": 3, "KFC_ACK_WAIT": ack_wait, **server.env}

        def machine(name):
            return machines.enter_context(Machine(folder / name, KFC_VALIDATOR_CONCURRENCY=3, **env))

        async with connect(cluster.url, replicas=3) as bus, Ledger(bus.log).reading() as ledger:
            storm = _Storm(folder, random.Random(seed), cluster, bus, ledger, model, machine)
            return await storm.run(jobs, kills, (*SERVICES, *doubled))


class _Storm:
    def __init__(self, folder, chance, cluster, bus, ledger, model, machine):
        self._folder, self._chance, self._machine = folder, chance, machine
        self._cluster, self._bus, self._ledger, self._model = cluster, bus, ledger, model
        self._mark = f"add-{secrets.token_hex(6)}"
        """In the command line of every test that a job runs."""
        self._workers = {}
        self._sources = {}
        self._kinds = {}
        self._orphans = []
        self._clients = []
        self._crashes = []
        self._report = Report()

    async def run(self, jobs, kills, services):
        for number, service in enumerate(services):
            self._workers[self._machine(f"{service}-{number}").start("serve", service)] = service
        supervisor = asyncio.create_task(self._supervise())
        try:
            for kind in VERDICTS:
                self._sources[kind] = await uploaded(self._bus, self._folder / "trees" / kind, project(kind))
            calm = {kind: await self._submit(kind) for kind in VERDICTS}
            await self._ledger.until_ended(calm.values())
            began = time.monotonic()
            await self._rage(jobs, kills)
            await self._ledger.until_ended(self._kinds)
            self._report.seconds = time.monotonic() - began
            return await self._audit(calm)
        finally:
            for task in (supervisor, *self._clients):
                task.cancel()

    async def _rage(self, jobs, kills):
        victims, kinds = self._dealt(VICTIMS, kills), self._dealt(VERDICTS, jobs)
        for turn, victim in enumerate(victims):
            share = kinds[turn * jobs // kills : (turn + 1) * jobs // kills]
            delay, choice = self._chance.uniform(0, 0.3), self._chance.random()
            await self._ledger.until_ended(self._kinds, but=max(_JOBS_AT_ONCE - len(share), 0))
            if victim == "client":
                await self._kill_client(share.pop() if share else VERDICTS[0], share, delay)
            elif victim == "leader":
                await self._kill_leader(share, delay)
            else:
                replicas = [worker for worker, service in self._workers.items() if service == victim]
                await self._kill_worker(replicas[int(choice * len(replicas))], share, delay)
            self._report.kills[victim] += 1

    def _dealt(self, cards, count):
        """Each once, in any order, before any comes again."""
        return [card for _ in range(0, count, len(cards)) for card in self._chance.sample(cards, len(cards))][:count]

    async def _kill_worker(self, worker, share, delay):
        await until(lambda: worker.serving, "a worker to serve", lambda: worker.err)
        await self._set_going(share, _CUES.get(self._workers[worker]), delay)
        self._orphans += worker.kill()
        worker.start("serve", self._workers[worker])

    async def _kill_leader(self, share, delay):
        await asyncio.to_thread(self._cluster.wait_until_healthy)
        leader = await asyncio.to_thread(self._cluster.leader, STREAM)
        await self._set_going(share, None, delay)
        leader.kill()
        await asyncio.to_thread(self._cluster.leader, STREAM)
        leader.start()

    async def _kill_client(self, kind, share, delay):
        client = self._machine(f"client-{len(self._clients)}")
        job = await self._submit_through(client, kind)
        await self._set_going(share, None, delay)
        self._orphans += client.kill()
        self._clients.append(asyncio.create_task(self._resume(client, job)))

    async def _set_going(self, share, queue, delay):
        """Submit the jobs, and wait until just after the next event for the queue."""
        for kind in share:
            await self._submit(kind)
        known = len(self._ledger.records)

        def cued():
            asked = any(queue in (None, record.address.queue) for record in self._ledger.records[known:])
            return asked or not self._ledger.unended(self._kinds)

        await until(cued, f"a request to {queue}")
        await asyncio.sleep(delay)

    async def _submit(self, kind):
        job = f"job{len(self._kinds)}"
        target = ProjectTarget(test_ids=(f"{self._mark}-{job}",))
        entry = Entry(SUBMISSION, CrashSubmitted(source=self._sources[kind], target=target, task=_TASK))
        await _insisting(lambda: self._bus.log.append(job, entry))
        self._kinds[job] = kind
        return job

    async def _submit_through(self, client, kind):
        test_id = f"{self._mark}-{client.folder.name}"
        command = ("repair", self._folder / "trees" / kind, "--test-id", test_id, "--json")
        client.start(*command)

        def submitted():
            job = next((job.id for job in self._ledger.jobs.values() if job.project.test_ids == (test_id,)), None)
            if not job and not client.running and client.process.returncode not in _VERDICTS:
                assert _lost_the_server(client), client.err
                client.start(*command)
            return job

        job = await until(submitted, "a client to submit", lambda: client.err)
        self._kinds[job] = kind
        return job

    async def _resume(self, client, job):
        """What the client tells its user in the end."""
        while True:
            client.start("resume", job, "--json")
            await until(lambda: not client.running, "a client to end", lambda: client.err)
            if not _lost_the_server(client):
                return job, json.loads(client.out or "{}").get("verdict") or client.err

    async def _supervise(self):
        """As Kubernetes would. A service may give up only if it cannot reach the cluster as it starts."""
        while True:
            for worker, service in self._workers.items():
                if not worker.running:
                    if '"serving"' in worker.err or not _lost_the_server(worker):
                        self._crashes.append(f"{service} exited {worker.process.returncode}: {worker.err[-2000:]}")
                    worker.start("serve", service)
            await asyncio.sleep(1)

    async def _audit(self, calm):
        ledger, report = self._ledger, self._report
        told = await asyncio.gather(*self._clients)
        await asyncio.to_thread(self._cluster.wait_until_healthy)
        await until(lambda: all(worker.serving for worker in self._workers), "every worker to serve")
        await self._until_idle(_CUES.values())
        logged = [line for worker in self._workers for line in worker.logged()]
        again = [line for line in logged if line.get("event") == "request came again"]
        calls = self._model.calls
        repeated = audit.repeated_calls(ledger, self._model, again)
        before = [record async for record in self._bus.log.scan(0)]
        await self._deliver_everything_again()
        after = [record async for record in self._bus.log.scan(0)]
        if self._model.calls > calls:
            repeated.append(f"{self._model.calls - calls} calls when every event was delivered again")
        report.problems = {
            "wrong verdicts": audit.wrong_verdicts(ledger, self._kinds, calm, told),
            "lost or doubled events": [
                *audit.odd_events(ledger, self._kinds, calm),
                *audit.differences(ledger.records, before),
                *audit.differences(before, after),
            ],
            "repeated model calls": repeated,
            "processes and mounts left": await audit.leftovers(self._orphans, self._folder, self._mark),
            "workers that gave up": self._crashes,
        }
        stormy = [ledger.jobs[job] for job in self._kinds if job not in calm.values()]
        report.verdicts = Counter(audit.verdict_of(job) for job in stormy)
        report.events, report.redeliveries = len(after), len(again)
        report.model_calls, report.model_replies = calls, len(audit.model_replies(ledger))
        return report

    async def _deliver_everything_again(self):
        """The worst that redelivery can do. Workers make their consumers anew, from the start of the log."""
        for name in _CONSUMERS:
            await _insisting(lambda name=name: self._delete_consumer(name))
        await self._until_idle(_CONSUMERS)

    async def _delete_consumer(self, name):
        with contextlib.suppress(NotFoundError):
            await self._bus.client.jetstream().delete_consumer(STREAM, name)

    async def _until_idle(self, names):
        async def is_idle(name):
            info = await self._bus.client.jetstream().consumer_info(STREAM, name)
            return info.num_waiting and not info.num_pending and not info.num_ack_pending

        async with asyncio.timeout(PATIENCE_SECONDS):
            for name in names:
                while not await _insisting(lambda name=name: is_idle(name)):
                    await asyncio.sleep(0.2)


async def _insisting(operation):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            with contextlib.suppress(BusUnavailable, nats.errors.Error):
                return await operation()
            await asyncio.sleep(0.2)


def _lost_the_server(machine):
    """On a very slow machine, an election can outlast a client's patience."""
    return machine.process.returncode == exits.INFRASTRUCTURE and "NATS server" in machine.err[-500:]
