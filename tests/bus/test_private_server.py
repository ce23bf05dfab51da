import asyncio
import sys

import psutil
import pytest

from kfc_bus import server_program
from kfc_bus.connection import connect, public_address
from kfc_bus.private_server import private_server
from kfc_runtime.process import spawned
from kfc_schemas.address import SUBMISSION, Entry
from kfc_schemas.errors import BadInput, InfrastructureError
from tests.support.memory import MemoryBlobs, submission
from tests.support.nats_server import NatsServer


def server_process(state):
    return psutil.Process(int((state / "server" / "pid").read_text()))


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


async def test_clients_share_a_server_that_stops_with_the_last(tmp_path):
    state = tmp_path / 'a "state" földer'
    async with private_server(state) as first:
        server = server_process(state)
        async with private_server(state) as second, connect(second) as bus:
            blob = await bus.blobs.put(b"kept")
        assert second == first
        assert not is_gone(server)
    assert is_gone(server)
    async with private_server(state) as url, connect(url) as bus:
        assert await bus.blobs.get(blob) == b"kept"


async def test_clients_that_come_and_go_at_once_all_get_a_server(tmp_path):
    async def visit(number):
        await asyncio.sleep(number * 0.05)
        async with private_server(tmp_path) as url, connect(url) as bus:
            return await bus.blobs.get(await bus.blobs.put(bytes([number])))

    assert await asyncio.gather(*map(visit, range(8))) == [bytes([number]) for number in range(8)]


async def test_it_listens_on_loopback_and_wants_its_token(tmp_path):
    async with private_server(tmp_path) as url:
        server = server_process(tmp_path)
        assert {c.laddr.ip for c in server.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
        assert url.removeprefix("nats://").partition("@")[0] not in " ".join(server.cmdline())
        with pytest.raises(BadInput, match="credentials"):
            async with connect(public_address(url)):
                pass


CLIENT = """
import asyncio, pathlib, sys
from kfc_bus.private_server import private_server

async def main():
    async with private_server(pathlib.Path(sys.argv[1])) as url:
        print(url, flush=True)
        await asyncio.sleep(600)

asyncio.run(main())
"""


async def test_an_orphan_is_adopted_and_then_stopped(tmp_path):
    async with spawned([sys.executable, "-c", CLIENT, tmp_path], stdout=asyncio.subprocess.PIPE) as killed:
        orphan_url = (await killed.stdout.readline()).decode().strip()
    orphan = server_process(tmp_path)
    async with private_server(tmp_path) as url:
        assert url == orphan_url
    assert is_gone(orphan)


async def test_a_home_that_is_a_file_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BadInput, match="KFC_HOME"):
        async with private_server(tmp_path / "file"):
            pass


async def test_it_syncs_each_write_and_opens_what_the_systems_server_stored(tmp_path):
    """On Debian 12 that server is 2.9. It is killed, so it leaves its files as a crash would."""
    entry, jobs = Entry(SUBMISSION, submission(MemoryBlobs())), [f"j{number}" for number in range(20)]
    with NatsServer(tmp_path / "log") as old:
        async with connect(old.url) as bus:
            blob = await bus.blobs.put(bytes(range(256)) * 40_000)
            assert all([await bus.log.append(job, entry) for job in jobs])
            stored = [record async for record in bus.log.scan(0)]
    async with private_server(tmp_path) as url, connect(url) as bus:
        version = bus.client.connected_server_version
        assert (version.major, version.minor) >= (2, 10)
        assert [await bus.log.at(job, SUBMISSION) for job in jobs] == stored
        assert len(await bus.blobs.get(blob)) == blob.size
        assert (await bus.log.append("j0", entry), await bus.log.append("new", entry)) == (False, True)
    assert "sync_interval: always" in (tmp_path / "server/server.conf").read_text()


def test_a_server_that_cannot_sync_is_never_used(tmp_path, monkeypatch):
    for name, script in {
        "nats-server": "echo nats-server: v2.9.10",
        "apt-get": "echo E: no lists >&2; exit 100",
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    with pytest.raises(InfrastructureError, match=r"older than 2\.10.*E: no lists.*on PATH"):
        server_program.syncing_server()
