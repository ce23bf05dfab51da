import asyncio
import contextlib
import os

import nats
import nats.errors
import pytest

from kfc_bus import patience, streams
from kfc_bus.connection import connect
from kfc_bus.log import MAX_EVENT_BYTES
from kfc_bus.projection import Projection, caught_up
from kfc_bus.service import blob_of
from kfc_bus.shelf import BUCKET
from kfc_schemas.address import SUBMISSION, Address, Entry, end_of, start_of
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.events import AttemptEnded, JobCancelled, JobFinished, JobResumed, UnknownEvent
from kfc_schemas.values import Verdict
from tests.support.listing import list_jobs
from tests.support.memory import MemoryBlobs, submission
from tests.support.nats_server import NatsServer, free_port

FINISHED = JobFinished(verdict=Verdict.FIXED, reason="clean")


def note(slot, reason="x"):
    return Entry(Address("agent", "note", f"e0-{slot}"), AttemptEnded(attempt=1, reason=reason))


async def test_one_of_many_rivals_wins(server, bus, submit):
    await submit()
    async with connect(server.url) as other:
        rivals = [(log, f"rival {n}") for n, log in enumerate([bus.log, other.log] * 10)]
        won = await asyncio.gather(*(log.append("j1", note("a", reason)) for log, reason in rivals))
    assert sum(won) == 1
    assert [r.event.reason async for r in bus.log.read("j1", after=1)] == [rivals[won.index(True)][1]]


async def test_the_stream_itself_refuses_a_second_write(bus, submit):
    await submit()
    with pytest.raises(nats.js.errors.APIError):
        await bus.client.jetstream().publish(SUBMISSION.subject("j1"), b"{}")


async def test_jobs_do_not_mix(bus, submit):
    await submit("j1")
    await submit("j10")
    await bus.log.append("j10", Entry(end_of(0), JobCancelled()))
    assert (await bus.log.job("j1")).status == "running"
    assert (await bus.log.job("j10")).status == "cancelled"
    assert await bus.log.job("j") is None


async def test_follow_gives_the_past_then_the_future(bus, submit):
    await submit()
    async with contextlib.aclosing(bus.log.follow("j1")) as records:
        assert (await anext(records)).address == SUBMISSION
        coming = asyncio.ensure_future(anext(records))
        await bus.log.append("j1", Entry(end_of(0), FINISHED))
        assert (await coming).event == FINISHED


async def test_an_oversize_event_is_refused_and_the_connection_lives(bus, submit):
    await submit()
    with pytest.raises(InfrastructureError, match="too large"):
        await bus.log.append("j1", note("a", "x" * MAX_EVENT_BYTES))
    assert await bus.log.append("j1", note("a", "x" * (MAX_EVENT_BYTES - 100)))


async def test_an_unreadable_event_hides_no_other(bus, submit):
    await submit()
    await bus.client.jetstream().publish("kfc.j1.agent.future.e0", b'{"type": "FromTheFuture"}')
    await bus.log.append("j1", Entry(end_of(0), FINISHED))
    events = [record.event async for record in bus.log.read("j1")]
    assert isinstance(events[1], UnknownEvent)
    assert (await bus.log.job("j1")).end == FINISHED


async def test_an_append_rides_out_a_killed_server(hurried, server, bus, submit):
    await submit()
    server.kill()
    appending = asyncio.ensure_future(bus.log.append("j1", note("a")))
    await asyncio.to_thread(server.start)
    await appending
    assert [record.address.stage async for record in bus.log.read("j1")] == ["submit", "note"]


async def test_a_server_that_stays_away_is_a_named_error(hurried, server, bus, monkeypatch):
    monkeypatch.setattr(patience, "PATIENCE_SECONDS", 0.1)
    server.kill()
    with pytest.raises(InfrastructureError, match="NATS server has been unavailable"):
        await bus.log.job("j1")


@pytest.mark.parametrize("data", [b"", b"caf\xe9\r\n", os.urandom(3 << 20)], ids=["empty", "latin-1", "3 MiB"])
async def test_blobs_come_back_byte_for_byte(bus, data):
    blobs = await asyncio.gather(*(bus.blobs.put(data) for _ in range(3)))
    assert set(blobs) == {blob_of(data)}
    assert await bus.blobs.get(blobs[0]) == data


async def test_a_blob_survives_the_loss_of_each_answer_to_its_writes(bus, monkeypatch):
    request, answered = bus.client.request, set()

    async def losing_first_answers(subject, *args, **options):
        answer = await request(subject, *args, **options)
        if subject.startswith("$O.") and (kind := subject.split(".")[2]) not in answered:
            answered.add(kind)
            raise nats.errors.TimeoutError
        return answer

    monkeypatch.setattr(bus.client, "request", losing_first_answers)
    assert await bus.blobs.get(await bus.blobs.put(b"a patch")) == b"a patch"
    assert answered == {"C", "M"}
    assert (await bus.client.jetstream().stream_info(f"OBJ_{BUCKET}")).state.messages == 2


async def test_blobs_are_ordinary_nats_objects(bus):
    ours, theirs = os.urandom(300_000), os.urandom(300_000)
    store = await bus.client.jetstream().object_store(BUCKET)
    await store.put(blob_of(theirs).digest, theirs)
    assert await bus.blobs.get(blob_of(theirs)) == theirs
    digest = (await bus.blobs.put(ours)).digest
    await store.delete(digest)
    await bus.blobs.put(ours)
    assert (await store.get(digest)).data == ours


async def test_a_projection_that_is_cancelled_keeps_what_it_has_read(bus, submit, tmp_path):
    for job in ("j1", "j2", "j3"):
        await submit(job)
    applied = []

    def apply(_, record):
        applied.append(record.job)
        if record.job == "j2":
            asyncio.current_task().cancel()

    await asyncio.wait([asyncio.create_task(caught_up(bus.log, tmp_path / "p.json", Projection, apply))])
    assert applied == ["j1", "j2"]
    await caught_up(bus.log, tmp_path / "p.json", Projection, apply)
    assert applied == ["j1", "j2", "j3"]


async def test_a_long_scan_gives_each_event_once_and_leaves_no_subscription(bus, monkeypatch):
    monkeypatch.setattr(streams, "_MESSAGES", 50)
    for number in range(130):
        await bus.log.append("j1", note(str(number), "x" * 50_000))
    tasks = asyncio.all_tasks()
    assert [record.seq async for record in bus.log.scan(5)] == list(range(6, 131))
    while asyncio.all_tasks() - tasks:
        await asyncio.sleep(0.01)


async def test_a_missing_blob_is_named(bus):
    with pytest.raises(InfrastructureError, match="missing"):
        await bus.blobs.get(blob_of(b"never stored"))


async def test_the_job_list_reads_only_what_is_new(bus, submit, tmp_path, monkeypatch):
    checkpoint = tmp_path / "jobs.json"
    assert await list_jobs(bus.log, checkpoint) == []
    await submit("j1")
    await submit("j2")
    await bus.log.append("j2", Entry(end_of(0), JobCancelled()))
    assert [(s.job, s.status) for s in await list_jobs(bus.log, checkpoint)] == [("j1", "running"), ("j2", "cancelled")]

    await bus.log.append("j1", Entry(end_of(0), FINISHED))
    await bus.log.append("j2", Entry(start_of(1), JobResumed()))
    scan, scanned = bus.log.scan, []

    async def counting(after):
        async for record in scan(after):
            scanned.append(record.seq)
            yield record

    monkeypatch.setattr(bus.log, "scan", counting)
    assert [(s.job, s.verdict, s.status) for s in await list_jobs(bus.log, checkpoint)] == [
        ("j1", "fixed", "finished"),
        ("j2", None, "running"),
    ]
    assert scanned == [4, 5]


async def test_a_checkpoint_of_another_log_or_a_damaged_one_is_dropped(bus, submit, tmp_path):
    checkpoint = tmp_path / "jobs.json"
    await submit("old")
    await list_jobs(bus.log, checkpoint)
    with NatsServer(tmp_path / "other") as other:
        async with connect(other.url) as new:
            await new.log.append("new", Entry(SUBMISSION, submission(MemoryBlobs())))
            assert [s.job for s in await list_jobs(new.log, checkpoint)] == ["new"]
            checkpoint.write_text('{"seq": 1, "jo')
            assert [s.job for s in await list_jobs(new.log, checkpoint)] == ["new"]


async def test_a_dead_server_is_named_without_the_token(monkeypatch):
    monkeypatch.setattr("kfc_bus.connection._CONNECT_SECONDS", 0.3)
    port = free_port()
    with pytest.raises(InfrastructureError, match=f"cannot reach the NATS server at 127.0.0.1:{port}") as raised:
        async with connect(f"nats://s3cret@127.0.0.1:{port}"):
            pass
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        (["--auth", "right"], BadInput, "refused the credentials"),
        (["--name", "core"], InfrastructureError, "JetStream off"),
    ],
)
async def test_an_unusable_server_is_named(tmp_path, options, error, cause):
    with NatsServer(tmp_path, *options) as server, pytest.raises(error, match=cause):
        async with connect(server.url):
            pass


@pytest.mark.parametrize("url", ["http://127.0.0.1:1", "nats://127.0.0.1:port", "nats://"])
async def test_a_malformed_url_is_bad_input(url):
    with pytest.raises(BadInput, match="KFC_NATS_URL"):
        async with connect(url):
            pass


@pytest.mark.parametrize("at_once", [7, 2000])
async def test_a_job_read_in_bulk_is_the_job_read_one_by_one(bus, submit, monkeypatch, at_once):
    monkeypatch.setattr(streams, "_MESSAGES", at_once)
    for job in ("j1", "j10"):
        await submit(job)
    for number in range(60):
        await bus.log.append("j10" if number % 3 == 0 else "j1", note(number))
        if number in (5, 59):
            await bus.client.jetstream().publish(f"kfc.j1.stray{number}", b"")
    singly = [record async for record in bus.log.read("j1")]
    asked = bus.client.stats["out_msgs"]
    in_bulk = await bus.log.read_all("j1")
    assert at_once < 60 or bus.client.stats["out_msgs"] - asked < 10
    assert [(r.seq, r.address, r.event) for r in in_bulk] == [(r.seq, r.address, r.event) for r in singly]
    assert [r.at for r in in_bulk] == pytest.approx([r.at for r in singly], abs=0.001)
    assert [r.seq for r in await bus.log.read_all("j1", singly[2].seq)] == [r.seq for r in singly[3:]]
    assert await bus.log.read_all("j1", singly[-1].seq) == await bus.log.read_all("j2") == []
