import contextlib
import os
import random
import time

import msgspec
import pytest

from kfc.session import Session
from kfc.upkeep import caches, gc, pins
from kfc.upkeep.policy import DAY, Caps, Policy, total
from kfc_bus.connection import connect
from kfc_runtime.cache import in_use
from kfc_runtime.home import Home
from kfc_runtime.locks import try_lock
from kfc_schemas.address import SUBMISSION, Address, Entry, end_of
from kfc_schemas.errors import BadInput
from kfc_schemas.events import JobCancelled, JobFinished
from kfc_schemas.values import Verdict
from kfc_trace.store import Store, index_file
from kfc_validator.kernel.build.bases import _Origin
from kfc_workspace.files import scratch_folder
from kfc_workspace.trees import TreeStore
from tests.agent.world import BASELINE, EVIDENCE
from tests.support.memory import MemoryBlobs, submission
from tests.support.nats_server import NatsServer
from tests.support.trees import read_tree, write_tree

FINISHED = JobFinished(verdict=Verdict.FIXED, reason="")
SHARED = random.randbytes(100_000)


@pytest.fixture
async def session(tmp_path, monkeypatch):
    with NatsServer(tmp_path / "nats") as server:
        monkeypatch.setenv("KFC_NATS_URL", server.url)
        monkeypatch.setenv("KFC_HOME", str(tmp_path / "home"))
        async with connect(server.url) as bus:
            yield Session(Home.from_settings(), bus, server.url.removeprefix("nats://"))


@pytest.fixture
def cache(session):
    return session.home.cache


@pytest.fixture
def job(tmp_path, session, cache):
    """Leaves in the cache what a kernel job does. Returns the snapshot's folder and the build's."""

    async def job(name, end, days_ago=0, logged=True):
        folder = write_tree(tmp_path / name, {"shared": SHARED, "own": random.randbytes(100_000)})
        source = await TreeStore(cache).snapshot(str(folder))
        files = {"origin": msgspec.msgpack.encode(_Origin(source.tree_id, "gcc")), "finished": "", "vmlinux": SHARED}
        base = write_tree(cache / "validator/bases" / name, files)
        await pins.pin(cache, name, source)
        if logged:
            await session.bus.log.append(name, Entry(SUBMISSION, submission(MemoryBlobs(), source=source)))
        if end:
            await session.bus.log.append(name, Entry(end_of(0), end))
        snapshot = cache / "trees" / source.tree_id
        for path in (base, snapshot, pins.folder_of(cache) / name):
            os.utime(path, (time.time() - days_ago * DAY,) * 2)
        return snapshot, base

    return job


async def collect(max_cache=None, dry_run=False):
    return (await gc.collect(Caps.load(max_cache=max_cache), 30, dry_run=dry_run))["cache"]


def present(*paths):
    return [path.exists() for path in paths]


def stored_files(cache):
    return len(list(cache.glob("trees/objects/*/*")))


async def test_only_what_no_unfinished_job_needs_is_removed(job, cache):
    running, cancelled = await job("running", None, days_ago=90), await job("cancelled", JobCancelled())
    finished, anothers = await job("finished", FINISHED), await job("anothers", None, logged=False)
    write_tree(cache, {"models/weights": "downloaded", "unknown/file": "a user's"})
    before = read_tree(cache)
    planned = await collect("0", dry_run=True)
    assert read_tree(cache) == before

    done = await collect("0")
    assert (total(done.removed), done.kept_bytes, done.needed_bytes) == (
        total(planned.removed),
        planned.kept_bytes,
        planned.needed_bytes,
    )
    assert present(*running, *anothers, cache / "models/weights", cache / "unknown/file") == [True] * 6
    assert present(*cancelled) == [True, False]
    assert present(*finished) == [False, False]
    assert stored_files(cache) == 4
    assert read_tree(running[0] / "files")["shared"] == SHARED
    assert not list(cache.rglob("*.removed"))


async def test_the_least_recently_used_go_first_and_can_be_made_again(tmp_path, job, cache):
    stale, old, new = [await job(name, FINISHED, days) for name, days in (("stale", 31), ("old", 2), ("new", 1))]
    await collect()
    assert present(*stale, *old, *new) == [False] * 2 + [True] * 4
    left = await collect("420K")
    assert present(*old, *new) == [False, False, True, True]
    assert 300_000 < left.kept_bytes <= 420 << 10
    store = TreeStore(cache)
    assert read_tree((await store.open(await store.snapshot(str(tmp_path / "old")))).path)["shared"] == SHARED


async def test_a_job_that_starts_during_a_collection_keeps_its_files(tmp_path, session, job, cache):
    paths = await job("first", FINISHED)
    needs = await caches.needs_of(cache, session.bus.log, release=True)
    await pins.pin(cache, "second", await TreeStore(cache).snapshot(str(tmp_path / "first")))
    await caches.collect(needs, Policy(0), wait=False)
    assert present(*paths) == [True, True]


async def test_the_cap_does_not_wait_for_or_disturb_a_snapshot(session, job, cache):
    paths = await job("first", FINISHED)
    async with in_use(cache):
        await caches.collect(await caches.needs_of(cache, session.bus.log, release=True), Policy(0), wait=False)
    assert present(*paths) == [True, True]


async def test_what_a_process_holds_is_kept_and_what_a_dead_one_left_is_not(cache):
    write_tree(cache, {"workspaces/dead/upper/a.c": "a", "workspaces/dead.lock": "", "projects/bases/b/a.o": "a"})
    (cache / "trace").mkdir()
    with (
        scratch_folder(cache / "validator/scratch") as live,
        try_lock(cache / "projects/bases/b.use", shared=True),
        contextlib.closing(Store.create(index_file(cache))) as index,
    ):
        index.keep_listing(b"tree", {})
        await collect("0")
        held = (live, cache / "projects/bases/b", index_file(cache))
        assert present(cache / "workspaces/dead", *held) == [False, True, True, True]
    await collect("0")
    assert present(*held) == [False] * 3


async def test_without_the_log_every_pinned_job_counts_as_running(job, cache, monkeypatch):
    pinned, released = await job("pinned", FINISHED, days_ago=90), await job("released", FINISHED)
    (pins.folder_of(cache) / "released").unlink()
    monkeypatch.setattr("kfc_bus.connection._CONNECT_SECONDS", 0)
    await collect("0")
    assert present(*pinned, *released) == [True, True, False, False]


async def test_the_caps_apply_by_themselves_to_finished_jobs_dumps_and_builds(session, job, monkeypatch):
    bus, dumps = session.bus, {}
    for name in ("running", "old", "new"):
        paths = await job(name, None)
        dumps[name] = tuple([await bus.blobs.put(random.randbytes(50_000)) for _ in range(2)])
        done = msgspec.structs.replace(BASELINE, evidence=msgspec.structs.replace(EVIDENCE, dump=dumps[name]))
        await bus.log.append(name, Entry(Address("agent", "baseline-done", "e0"), done))
        if name != "running":
            await bus.log.append(name, Entry(end_of(0), FINISHED))
    console = await bus.blobs.put(b"evidence")

    async def stored():
        return {blob async for blob in bus.blobs.each()}

    assert await gc.apply_caps(session) == []
    monkeypatch.setenv("KFC_MAX_DUMPS", "200K")
    assert [entry.name for entry in await gc.apply_caps(session)] == ["old"]
    assert await stored() == {console, *dumps["running"], *dumps["new"]}
    assert await bus.blobs.stored_bytes() < 220_000
    monkeypatch.setenv("KFC_MAX_DUMPS", "0")
    monkeypatch.setenv("KFC_MAX_CACHE", "0")
    await gc.apply_caps(session)
    assert await stored() == {console, *dumps["running"]}
    assert present(*paths) == [False, False]


@pytest.mark.parametrize(("text", "size"), [("0", 0), ("50G", 50 << 30), ("1.5 MiB", 3 << 19), ("10kb", 10 << 10)])
def test_sizes_as_people_write_them(text, size):
    assert Caps.load(max_cache=text).max_cache == size


@pytest.mark.parametrize("text", ["50", "-1G", "lots", "1,5G"])
def test_a_size_that_could_mean_something_else_is_refused(text):
    with pytest.raises(BadInput, match=r"KFC_MAX_CACHE.*such as 50G"):
        Caps.load(max_cache=text)
