import asyncio
import json
import os
import random
import socket
import sqlite3
from pathlib import Path

import pytest

from kfc_bench.demo import project
from kfc_bus.connection import connect
from kfc_bus.patience import StorageFull
from kfc_bus.private_server import private_server
from kfc_bus.worker import failure_of
from kfc_runtime.disk import DiskFull, open_for_logging
from kfc_runtime.process import run
from kfc_schemas.errors import BadInput
from kfc_validator.kernel.arches import X86_64
from kfc_validator.kernel.build.make import raise_machine_fault
from kfc_validator.kernel.vm.console import Console
from kfc_validator.kernel.vm.qemu import Qemu
from tests.project.jobs import Job
from tests.support.kfcctl import Kfcctl
from tests.support.nats_server import NatsServer
from tests.support.trees import write_tree
from tests.upkeep.projects import PATCH, PATH, TARGET, confined, serving

pytestmark = pytest.mark.timeout(600)


def with_commands(folder, **commands):
    contract = json.loads((project.write(folder) / ".kfc.json").read_text())
    return write_tree(folder, {".kfc.json": json.dumps(contract | commands)})


def test_a_build_that_fills_a_real_disk_fails_the_job_and_gives_no_verdict(tmp_path):
    """As a compiler does, the build removes what it could not finish, so the disk is not full afterwards."""
    build = "if grep -q 'not in self._items and' cache.py; then head -c 99M /dev/zero >a.o || ! rm a.o; fi"
    tree = with_commands(tmp_path / "project", build=[["sh", "-c", build]])
    (cache := tmp_path / "cache").mkdir()
    small = confined(tmp_path / "kfcctl", f"--size {16 << 20} --tmpfs {cache}")
    kfcctl = Kfcctl(tmp_path / "home", small, KFC_CACHE=cache, PATH=PATH)
    result = kfcctl("validate", tree, "-", *TARGET, "--json", stdin=PATCH)
    assert (result.status, result.json["verdict"]) == (3, None), result.err
    assert "the disk is full" in result.err
    assert "No space left on device" in result.err


async def test_a_test_that_is_about_a_full_disk_still_just_fails(tmp_path):
    test = [["sh", "-c", "echo x | cat >/dev/full; python3 -m unittest -v"]]
    job = await Job.start(tmp_path / "home", with_commands(tmp_path / "project", regression_test=test))
    assert "No space left on device" in job.text(job.baseline.evidence.failure_output)
    assert (job.baseline.verdict, job.baseline.evidence.reproduced) == (None, True)


def test_logging_to_a_full_disk_raises_nothing(tmp_path):
    for file in (Path("/dev/full"), tmp_path / "log"):
        with open_for_logging(file) as sink:
            sink.write("a line\n")
    assert (tmp_path / "log").read_text() == "a line\n"


async def test_a_private_server_with_no_room_to_name_its_port_is_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr("kfc_runtime.disk.is_short_of", lambda folder, wanted: True)
    monkeypatch.setattr("kfc_bus.private_server._Server._address", lambda server: None)
    monkeypatch.setattr("kfc_bus.private_server._START_SECONDS", 10**6)
    with pytest.raises(DiskFull):
        async with private_server(tmp_path):
            pass


async def test_a_compilers_full_disk_is_named():
    Path("a.c").write_text("int a;")
    with pytest.raises(Exception, match="No space") as caught:
        raise_machine_fault(await run(["gcc", "-S", "a.c", "-o", "/dev/full"], env={"PATH": os.defpath}))
    failure = failure_of(caught.value)
    assert (failure.kind, failure.message.startswith("the disk is full")) == ("infrastructure", True)


@pytest.mark.parametrize(
    "error",
    [
        OSError(28, os.strerror(28)),
        OSError(122, os.strerror(122)),
        sqlite3.OperationalError("database or disk is full"),
        BadInput("cannot fetch main from a server: write error: No space left on device"),
        ExceptionGroup("guests", [DiskFull("QEMU cannot write")]),
    ],
    ids=repr,
)
def test_a_full_disk_is_ours_whatever_it_was_raised_as(error):
    failure = failure_of(error)
    assert (failure.kind, failure.message.count("the disk is full")) == ("infrastructure", 1)


@pytest.mark.parametrize("sign", ["no room for the console", "QEMU says so"])
async def test_a_silent_guest_on_a_full_disk_is_not_a_clean_run(tmp_path, monkeypatch, sign):
    ours, qemus = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours)
    with qemus, (tmp_path / "console").open("w+b") as console:
        guest = Qemu(X86_64, os.getpid(), Console(console), tmp_path / "errors", reader, writer)
        assert await guest.wait(lambda: True, 1)
        if sign == "QEMU says so":
            qemus.sendall(b'{"event": "BLOCK_IO_ERROR", "data": {"nospace": true, "action": "stop"}}\n')
        else:
            monkeypatch.setattr("kfc_validator.kernel.vm.qemu._ROOM_BYTES", 1 << 62)
        with pytest.raises(DiskFull):
            await guest.wait(lambda: False, 300)
        guest.listener.cancel()
        writer.close()


async def test_a_server_at_its_storage_limit_is_named_and_the_job_goes_on_with_room(tmp_path):
    def limit(size):
        (tmp_path / "nats.conf").write_text(f'jetstream {{ store_dir: "{tmp_path}/nats", max_file_store: {size} }}')

    limit("200KB")
    Path("fix.patch").write_bytes(PATCH)
    with NatsServer(tmp_path, "--config", tmp_path / "nats.conf") as nats:
        kfcctl = Kfcctl(tmp_path / "home", KFC_NATS_URL=nats.url, PATH=PATH, KFC_ACK_WAIT=3)
        validate = ("validate", project.write(tmp_path / "project"), "fix.patch", *TARGET)
        job = kfcctl.ok(*validate, "--detach").out.strip()
        async with connect(nats.url) as bus:
            for size in (20_000, 1000, 10):
                with pytest.raises(StorageFull):
                    while True:
                        await bus.blobs.put(random.randbytes(size))
        with serving(kfcctl, "agent", "validator"):
            stuck = kfcctl("resume", job)
            assert (stuck.status, "storage is full" in stuck.err) == (3, True), stuck.err
            nats.kill()
            limit("100MB")
            nats.start()
            kfcctl("watch", job)
            assert kfcctl.ok("resume", job, "--json").json["verdict"] == "plausible"
