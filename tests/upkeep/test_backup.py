import asyncio
import contextlib
import itertools
import os
import shutil
import sqlite3
import zipfile
from pathlib import Path

import pytest

from kfc.progress import reporting_to
from kfc.session import open_session
from kfc.upkeep import archive, backups
from kfc_bench.demo import project
from kfc_bus.connection import connect
from kfc_bus.copying import LogCopier
from kfc_bus.host import hosting
from kfc_bus.service import Service, Worker
from kfc_bus.shelf import BUCKET
from kfc_schemas.address import SUBMISSION, Address, Entry
from kfc_schemas.errors import BadInput
from kfc_schemas.events import ToolResult
from kfc_workspace.files import remove_tree
from tests.support.kfcctl import Kfcctl
from tests.support.memory import MemoryBlobs, submission
from tests.support.model_server import HANG, ModelServer
from tests.support.nats_cluster import NatsCluster
from tests.support.nats_server import NatsServer
from tests.upkeep.projects import MEND, MENDED, PATH, SUBMIT, TARGET

pytestmark = pytest.mark.timeout(600)

BACKUP = Path("backup.zip")


@pytest.fixture
def new_server(tmp_path, monkeypatch):
    """Starts a server, and points the commands at it, with a new home."""
    numbers = itertools.count()
    with contextlib.ExitStack() as servers:

        def start():
            folder = tmp_path / str(next(numbers))
            url = servers.enter_context(NatsServer(folder / "nats")).url
            monkeypatch.setenv("KFC_NATS_URL", url)
            monkeypatch.setenv("KFC_HOME", str(folder))
            return url

        yield start


async def backup(file):
    async with open_session() as session:
        return await backups.backup(session, file)


async def restore(file):
    async with open_session() as session:
        return await backups.restore(session, file)


async def write_steps(bus, job, steps):
    await bus.log.append(job, Entry(SUBMISSION, submission(MemoryBlobs())))
    for step in steps:
        diff = await bus.blobs.put(f"{job} {step}".encode())
        result = ToolResult(attempt=1, step=step, index=0, output="é\n", diff=diff)
        await bus.log.append(job, Entry(Address("agent", "tool-done", f"e0-{step}"), result))


async def records_of(url):
    async with connect(url) as bus:
        return [await bus.log.at_seq(seq + 1) for seq in range(await bus.log.last_seq())]


@pytest.fixture
async def saved(new_server):
    """The records of a log that is in BACKUP."""
    async with connect(url := new_server()) as bus:
        await write_steps(bus, "one", range(40))
        await bus.client.jetstream().publish("kfc.one.agent.new.e0", b'{"type": "FromTheFuture", "v": 9}')
        await bus.client.jetstream().publish("kfc.one.agent.stray.e0", b"\xff\n")
    await backup(BACKUP)
    return await records_of(url)


async def test_events_keep_their_order_times_and_bytes_through_two_restores(saved, new_server):
    url = new_server()
    await restore(BACKUP)
    assert await records_of(url) == saved
    async with connect(url) as bus:
        assert [record async for record in bus.log.scan(0)] == saved
        assert await bus.blobs.get(saved[40].event.diff) == b"one 39"
    await backup(Path("again.zip"))
    with zipfile.ZipFile(BACKUP) as first, zipfile.ZipFile("again.zip") as second:
        assert first.read("events.jsonl") == second.read("events.jsonl")
    assert BACKUP.stat().st_mode & 0o077 == 0


async def test_a_backup_of_a_growing_log_is_its_start_with_every_object(new_server):
    async with connect(url := new_server()) as bus:
        await write_steps(bus, "one", range(20))
        written = itertools.takewhile(lambda _: not BACKUP.exists(), range(2000))
        await asyncio.gather(write_steps(bus, "two", written), backup(BACKUP))
    original = await records_of(url)
    url = new_server()
    await restore(BACKUP)
    restored = await records_of(url)
    assert 21 <= len(restored) < len(original)
    assert restored == original[: len(restored)]
    async with connect(url) as bus:
        assert all([await bus.blobs.get(r.event.diff) for r in restored if isinstance(r.event, ToolResult)])


async def test_a_damaged_object_is_named_and_the_rest_is_saved(saved):
    lost = saved[1].event.diff.digest
    async with connect(os.environ["KFC_NATS_URL"]) as bus:
        js = bus.client.jetstream()
        await js.purge_stream(f"OBJ_{BUCKET}", subject=f"$O.{BUCKET}.C.{(await bus.blobs.find(lost)).nuid}")
    manifest = await backup(Path("again.zip"))
    assert (manifest.objects, manifest.damaged) == (39, [lost])


async def test_a_single_servers_log_moves_to_a_cluster(saved, tmp_path, monkeypatch):
    with NatsCluster(tmp_path / "cluster", synced=False) as cluster:
        monkeypatch.setenv("KFC_NATS_URL", cluster.url)
        monkeypatch.setenv("KFC_NATS_REPLICAS", "3")
        await restore(BACKUP)
        assert await records_of(cluster.url) == saved


def rewritten(change):
    with zipfile.ZipFile(BACKUP) as old, zipfile.ZipFile("new.zip", "w") as new:
        for name in old.namelist():
            if (data := change(name, old.read(name))) is not None:
                new.writestr(name, data)
    return Path("new.zip").read_bytes()


async def test_a_damaged_backup_is_refused_before_anything_is_written(saved, new_server):
    whole = BACKUP.read_bytes()
    damaged = [
        b"",
        b"not a zip file",
        whole[: len(whole) // 2],
        whole[:200] + bytes([whole[200] ^ 1]) + whole[201:],
        rewritten(lambda name, data: None if name.endswith(saved[5].event.diff.digest) else data),
        rewritten(lambda name, data: b"one 0" if name.startswith("objects/") else data),
        rewritten(lambda name, data: data.partition(b"\n")[2] if name == "events.jsonl" else data),
        rewritten(lambda name, data: None if name == "manifest.json" else data),
        rewritten(lambda name, data: data.replace(b'"format":1', b'"format":2')),
    ]
    url = new_server()
    for data in damaged:
        Path("damaged.zip").write_bytes(data)
        with pytest.raises(BadInput, match=r"is damaged|the format 2"):
            await restore(Path("damaged.zip"))
    async with connect(url) as bus:
        assert (await bus.log.last_seq(), await bus.blobs.has(saved[1].event.diff)) == (0, False)


async def test_nothing_is_ever_replaced(saved, new_server):
    whole = BACKUP.read_bytes()
    with pytest.raises(BadInput, match="exists"):
        await backup(BACKUP)
    with pytest.raises(BadInput, match="already holds 43 events"):
        await restore(BACKUP)
    async with connect(url := new_server()) as bus:
        await write_steps(bus, "one", [])
        with pytest.raises(BadInput, match="already holds 1 events"):
            await restore(BACKUP)
    assert (BACKUP.read_bytes(), len(await records_of(url))) == (whole, 1)


async def test_an_interrupted_restore_goes_on_but_a_whole_one_is_not_repeated(saved, new_server):
    async with connect(url := new_server()) as bus:
        with archive.verified(BACKUP) as opened:
            await LogCopier(bus.client).write(itertools.islice(opened.copies(), 7), 0)
    await restore(BACKUP)
    assert await records_of(url) == saved
    with pytest.raises(BadInput, match="already holds"):
        await restore(BACKUP)


async def test_running_services_must_be_stopped_first(saved, new_server, monkeypatch):
    monkeypatch.setattr("kfc_bus.copying._STOPPING_SECONDS", 1)
    async with connect(new_server()) as bus, hosting(bus, [Service("idle", [Worker("sandbox", None)])]):
        with pytest.raises(BadInput, match=r"services are running .*sandbox"):
            while True:
                await LogCopier(bus.client).require_no_workers()
        assert await bus.log.last_seq() == 0


async def test_the_history_comes_along_and_replaces_none(tmp_path, new_server):
    new_server()
    with contextlib.closing(sqlite3.connect(tmp_path / "0/history.db")) as live:
        live.executescript("PRAGMA journal_mode = WAL; CREATE TABLE cases (id); INSERT INTO cases VALUES ('bug')")
        await backup(BACKUP)
    new_server()
    (history := tmp_path / "1/history.db").write_text("another history")
    with pytest.raises(BadInput, match="move that file away"):
        await restore(BACKUP)
    assert history.read_text() == "another history"
    history.unlink()
    await restore(BACKUP)
    with contextlib.closing(sqlite3.connect(history)) as restored:
        assert restored.execute("SELECT id FROM cases").fetchall() == [("bug",)]


def test_an_embedded_job_outlives_its_cache_and_its_folder_and_goes_on_in_a_new_home(tmp_path):
    tree = project.write(tmp_path / "project")
    (tree / "link").symlink_to("cache.py")
    with ModelServer([MEND, HANG, SUBMIT, SUBMIT]) as model:
        old, new = (Kfcctl(tmp_path / name, PATH=PATH, **model.env) for name in ("old", "new"))
        with old.started("repair", tree, *TARGET, "--no-memory", "--no-review", "--no-challenge") as running:
            running.wait_for(lambda: len(model.requests) == 2, "the second request")
            counts = old.ok("backup", BACKUP, "--json").json
            assert old.ok("gc", "--max-cache", "0", "--json").json["cache"]["needed"] > 0
        assert (counts["jobs"], counts["snapshots"], counts["damaged"]) == (1, 1, [])

        remove_tree(old.home / "cache")
        (tree / "cache.py").write_text("another thing altogether")
        result = old.ok("resume", "last", "--json")
        assert (result.json["verdict"], MENDED in result.json["patch"]) == ("plausible", True)
        assert not list(old.home.glob("snapshots/*/files"))

        shutil.rmtree(tree)
        remove_tree(old.home)
        new.ok("restore", BACKUP)
        result = new.ok("resume", "last", "--json", KFC_MAX_CACHE="1K")
    assert (result.json["verdict"], MENDED in result.json["patch"], len(model.requests)) == ("plausible", True, 4)
    assert "to stay within KFC_MAX_CACHE" in result.err
    assert not list(new.home.glob("cache/trees/*/files"))


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:8192].ljust(len(data))])
async def test_a_damaged_history_is_named_and_the_log_is_saved(saved, tmp_path, damage):
    with contextlib.closing(sqlite3.connect(history := tmp_path / "0/history.db")) as live:
        live.executescript("CREATE TABLE cases (body); INSERT INTO cases VALUES (randomblob(50000))")
    history.write_bytes(damage(history.read_bytes()))
    notes = []
    with reporting_to(notes.append):
        await backup(Path("second.zip"))
    assert str(history) in notes[-1]
    with archive.verified(Path("second.zip")) as second:
        manifest = second.manifest
    assert (manifest.events, manifest.history, manifest.damaged) == (len(saved), None, ["history.db"])
