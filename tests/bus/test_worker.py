import asyncio
import contextlib
import errno
import io
import json
import sys
import time

import pytest
from opentelemetry import trace

from kfc_bus import progress, pulling
from kfc_bus.connection import connect
from kfc_bus.consumer import Delivery
from kfc_bus.host import hosting
from kfc_bus.patience import BusUnavailable
from kfc_bus.service import Service, Worker
from kfc_runtime import telemetry
from kfc_runtime.process import spawned
from kfc_schemas.address import Address, Entry, end_of, start_of
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.events import (
    EndpointChecked,
    EndpointCheckRequested,
    JobCancelled,
    JobFailed,
    JobFinished,
    JobResumed,
    WorkFailed,
)
from kfc_schemas.values import Verdict

QUICK = Delivery(ack_wait=1, retry_delay=0.01)
REQUEST = Entry(Address("work", "check", "e0"), EndpointCheckRequested())
DONE = EndpointChecked(model="done")


class Handler:
    """Gives each outcome in turn, then the last for ever. It waits for `go` first."""

    def __init__(self, *outcomes, held=False):
        self.outcomes = outcomes or (DONE,)
        self.jobs = []
        self.started, self.cancelled, self.go = asyncio.Event(), asyncio.Event(), asyncio.Event()
        if not held:
            self.go.set()

    async def __call__(self, request, work):
        self.jobs.append(work.job.id)
        outcome = self.outcomes[min(len(self.jobs), len(self.outcomes)) - 1]
        self.started.set()
        try:
            await self.go.wait()
        except asyncio.CancelledError:
            self.cancelled.set()
            raise
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


def serving(bus, handler, delivery=QUICK, **options):
    return hosting(bus, [Service("test", [Worker("work", handler)])], delivery=delivery, **options)


async def arrival(bus, address=REQUEST.address.reply, job="j1"):
    async with contextlib.aclosing(bus.log.follow(job)) as records:
        return await anext(record.event async for record in records if record.address == address)


@pytest.fixture
async def job(bus, submit):
    await submit()
    await bus.log.append("j1", REQUEST)
    return await bus.log.job("j1")


FAILURES = {
    "passing fault": ([InfrastructureError("blip"), OSError("blip"), DONE], 3, None, None),
    "lasting fault": ([InfrastructureError("QEMU will not start")], 3, "infrastructure", "QEMU will not start"),
    "hopeless fault": ([InfrastructureError("no QEMU", retryable=False)], 1, "infrastructure", "no QEMU"),
    "bad input": ([BadInput("not a config")], 1, "input", "not a config"),
    "bad input in a task group": ([ExceptionGroup("", [BadInput("not a config")])], 1, "input", "not a config"),
    "our bug": ([KeyError("oops")], 3, "infrastructure", "unexpected KeyError"),
    "full disk": ([OSError(errno.ENOSPC, "No space left")], 3, "infrastructure", "the disk is full"),
    "oversize reply": ([EndpointChecked(model="x" * (2 << 20))], 1, "infrastructure", "too large"),
}


@pytest.mark.parametrize(("outcomes", "calls", "kind", "cause"), FAILURES.values(), ids=list(FAILURES))
async def test_every_request_gets_a_reply(bus, job, outcomes, calls, kind, cause):
    handler = Handler(*outcomes)
    async with serving(bus, handler, Delivery(retry_delay=0.01)):
        reply = await arrival(bus)
    assert len(handler.jobs) == calls
    if kind:
        assert isinstance(reply, WorkFailed)
        assert reply.kind == kind
        assert cause in reply.message
    else:
        assert reply.model == "done"


async def test_heartbeats_keep_long_work_from_a_second_replica(server, bus, job):
    handler = Handler(held=True)
    delivery = Delivery(ack_wait=2)
    async with connect(server.url) as other, serving(bus, handler, delivery), serving(other, handler, delivery):
        await handler.started.wait()
        await asyncio.sleep(1.5 * delivery.ack_wait)
        handler.go.set()
        await arrival(bus)
    assert handler.jobs == ["j1"]


DOOMED_WORKER = """
import asyncio, sys
from kfc_bus.connection import connect
from kfc_bus.consumer import Delivery
from kfc_bus.host import hosting
from kfc_bus.service import Service, Worker

async def handle(request, work):
    print("working", flush=True)
    await asyncio.sleep(600)

async def main():
    service = Service("doomed", [Worker("work", handle)])
    async with connect(sys.argv[1]) as bus, hosting(bus, [service], delivery=Delivery(ack_wait=1)) as host:
        await host.until_broken()

asyncio.run(main())
"""


async def kill_a_worker_at_work(server):
    async with spawned([sys.executable, "-c", DOOMED_WORKER, server.url], stdout=asyncio.subprocess.PIPE) as doomed:
        assert await doomed.stdout.readline() == b"working\n"


async def test_a_killed_workers_request_goes_to_another(server, bus, job):
    await kill_a_worker_at_work(server)
    async with serving(bus, Handler()):
        assert (await arrival(bus)).model == "done"


async def test_a_request_that_kills_its_workers_ends_as_a_failure(server, bus, job):
    await kill_a_worker_at_work(server)
    handler = Handler()
    async with serving(bus, handler, Delivery(ack_wait=1, deliveries=1)):
        assert "workers died" in (await arrival(bus)).message
    assert handler.jobs == []


async def test_work_whose_reply_is_logged_is_not_done_again(bus, job):
    later = Entry(Address("work", "check", "e0-later"), EndpointCheckRequested())
    await bus.log.append("j1", Entry(REQUEST.address.reply, DONE))
    await bus.log.append("j1", later)
    handler = Handler()
    async with serving(bus, handler):
        await arrival(bus, later.address.reply)
    assert len(handler.jobs) == 1


async def test_cancelling_stops_work_and_resuming_takes_a_new_slot(bus, job):
    handler = Handler(held=True)
    again = Entry(Address("work", "check", "e1"), EndpointCheckRequested())
    async with serving(bus, handler, Delivery()):
        await handler.started.wait()
        await bus.log.append("j1", Entry(end_of(0), JobCancelled()))
        await handler.cancelled.wait()
        handler.go.set()
        await bus.log.append("j1", Entry(start_of(1), JobResumed()))
        await bus.log.append("j1", again)
        await arrival(bus, again.address.reply)
    assert await bus.log.at("j1", REQUEST.address.reply) is None


async def test_work_outlasts_a_server_restart(hurried, server, bus, job):
    handler = Handler(held=True)
    async with serving(bus, handler, Delivery()):
        await handler.started.wait()
        server.kill()
        handler.go.set()
        await asyncio.to_thread(server.start)
        assert (await arrival(bus)).model == "done"
    assert handler.jobs == ["j1"]


async def test_a_reply_is_kept_through_an_outage_that_outlasts_our_patience(bus, job, monkeypatch):
    append, outages = bus.log.append, [BusUnavailable("away")] * 5

    async def unsteady(*args):
        if outages:
            raise outages.pop()
        return await append(*args)

    monkeypatch.setattr(bus.log, "append", unsteady)
    handler = Handler()
    async with serving(bus, handler, Delivery()):
        assert (await arrival(bus)).model == "done"
    assert handler.jobs == ["j1"]


async def test_an_event_that_is_delivered_before_it_can_be_read_is_not_dropped(server, bus, submit, monkeypatch):
    await submit()
    request, lagging = bus.client.request, {1}

    async def lagging_behind(subject, payload=b"", *args, **options):
        answer = await request(subject, payload, *args, **options)
        if ".MSG.GET." in subject and (found := json.loads(answer.data).get("message")) and found["seq"] not in lagging:
            lagging.add(found["seq"])
            answer.data = b'{"error": {"code": 404, "err_code": 10037}}'
        return answer

    async with connect(server.url) as other:
        monkeypatch.setattr(bus.client, "request", lagging_behind)
        async with serving(bus, Handler(), Delivery()):
            await other.log.append("j1", REQUEST)
            assert (await arrival(other)).model == "done"
    assert 2 in lagging


async def test_an_idle_worker_asks_for_no_more_than_it_has_slots_for(bus, monkeypatch):
    monkeypatch.setattr(pulling, "_OPEN_SECONDS", 0.02)
    monkeypatch.setattr(pulling, "_MARGIN_SECONDS", 100)
    async with serving(bus, Handler()):
        for _ in range(20):
            await asyncio.sleep(0.02)
            assert (await bus.client.jetstream().consumer_info("KFC_LOG", "work")).num_waiting <= 1


async def test_an_embedded_host_works_only_on_its_own_job(bus, submit, job):
    own = await submit("j2")
    await bus.log.append("j2", REQUEST)
    handler = Handler()
    async with serving(bus, handler, job=own):
        await arrival(bus, job="j2")
    assert handler.jobs == ["j2"]
    assert await bus.client.jetstream().consumers_info("KFC_LOG") == []


async def test_draining_finishes_running_work_and_takes_no_more(bus, submit, job):
    await submit("j2")
    await bus.log.append("j2", REQUEST)
    handler = Handler(held=True)
    async with serving(bus, handler) as host:
        await handler.started.wait()
        draining = asyncio.ensure_future(host.drain())
        await asyncio.sleep(0)
        handler.go.set()
        await draining
    assert handler.jobs == ["j1"]
    assert (await bus.log.job("j1")).endpoint.model == "done"


def check_then_finish(job):
    if job.end:
        return []
    if job.endpoint:
        return [Entry(end_of(0), JobFinished(verdict=Verdict.NO_PATCH, reason="done"))]
    return [] if job.pending else [REQUEST]


async def test_replicas_of_a_decider_write_each_event_once(server, bus, submit):
    handler = Handler()
    service = Service("test", [Worker("work", handler, 4)], check_then_finish)
    jobs = [f"j{n}" for n in range(20)]
    async with connect(server.url) as other, hosting(bus, [service]), hosting(other, [service]):
        for job in jobs:
            await submit(job)
        for job in jobs:
            await arrival(bus, end_of(0), job)
            assert [r.address.stage async for r in bus.log.read(job)] == ["submit", "check", "check-done", "end"]
    assert sorted(handler.jobs) == sorted(jobs)


async def test_a_decider_that_raises_fails_the_job(bus, submit):
    await submit()
    async with hosting(bus, [Service("test", [], lambda job: 1 / 0)]):
        end = await arrival(bus, end_of(0))
    assert isinstance(end, JobFailed)
    assert "ZeroDivisionError" in end.message


async def test_one_trace_runs_through_the_services_and_their_logs(bus, submit):
    sink = io.StringIO()
    telemetry.configure("test", sink)

    async def handle(request, work):
        telemetry.log.info("inside")
        return DONE

    with trace.get_tracer("test").start_as_current_span("submit") as root:
        await submit()
    async with hosting(bus, [Service("test", [Worker("work", handle)], check_then_finish)]):
        await arrival(bus, end_of(0))
    line = next(line for line in map(json.loads, sink.getvalue().splitlines()) if line["event"] == "inside")
    assert line["job"] == "j1"
    assert int(line["trace_id"], 16) == root.get_span_context().trace_id


async def test_a_late_listener_hears_once_what_a_worker_has_said(bus, job, monkeypatch):
    monkeypatch.setattr(progress, "_INTERVAL_SECONDS", 0.002)
    early, late = asyncio.Queue(), []

    async def build(request, work):
        work.progress(progress.Notice("about 5 minutes, \u00e9\udcff"))
        work.progress(progress.Timed("412 compiled", time.monotonic() - 100, 300))
        await asyncio.Event().wait()

    async with bus.progress.listening("j1", early.put_nowait), serving(bus, build):
        said = [await early.get(), await early.get()]
        async with bus.progress.listening("j1", late.append), bus.progress.overhearing() as doings:
            while not (doings("j1") and late):
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.1)
            (doing,) = doings("j1")
            assert doings("j2") == []
            monkeypatch.setattr(progress, "_FORGOTTEN_SECONDS", 0)
            assert doings("j1") == []
    assert late == said == ["about 5 minutes, \u00e9?", "412 compiled"] and early.empty()
    assert [type(line) for line in late] == [progress.Notice, str]
    assert (doing.request, *doing.notices, doing.line) == (job.last_seq, *said)
    assert 100 <= doing.forecast.spent < doing.forecast.seconds == 300
