"""A served process as an orchestrator sees it: probes, SIGTERM, and refusals at the start."""

import asyncio
import contextlib
import json
import logging
import signal
import socket
from pathlib import Path

import httpx
import pytest

from kfc import probes
from kfc_bus.access import Access, WatchfulClient
from kfc_bus.connection import connect
from kfc_bus.log import STREAM
from kfc_schemas.errors import BadInput, InfrastructureError
from tests.deploy.fleet import logged
from tests.support.kfcctl import Kfcctl
from tests.support.nats_server import NatsServer
from tests.support.trees import write_tree

pytestmark = pytest.mark.timeout(1200)


def gated_project(folder, gates):
    """Its test fails, and only once the gate is open."""
    script = f"touch {gates}/$$.started; until [ -e {gates}/open ]; do sleep 0.05; done; echo 'not ok 1 - slow'; exit 1"
    contract = {"schema_version": 2, "system": "make", "test": [["sh", "test.sh", "{test_id}"]]}
    return write_tree(folder, {".kfc.json": json.dumps(contract), "test.sh": script})


def asker(service):
    port = logged(service, "answering probes")["port"]

    def ask(path):
        response = httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False, timeout=300)
        return response.status_code, response.text.strip()

    return ask


async def queue_of(server):
    async with connect(server.url) as bus:
        info = await bus.client.jetstream().consumer_info(STREAM, "validator")
        return {"waiting": info.num_pending, "taken": info.num_ack_pending}


def test_a_draining_validator_finishes_its_work_and_takes_no_more(tmp_path):
    (gates := tmp_path / "gates").mkdir()
    tree = gated_project(tmp_path / "project", gates)
    with NatsServer(tmp_path / "store") as server, contextlib.ExitStack() as stack:
        env = {"KFC_ALLOW_UNCONFINED": 1, "KFC_VALIDATOR_CONCURRENCY": 4, "KFC_ACK_WAIT": 3600}
        kfcctl = Kfcctl(tmp_path / "home", KFC_NATS_URL=server.url, **env)
        options = (
            "--test-id",
            "slow",
            "--environment-backend",
            "current",
            "--driver",
            "external",
            "--detach",
            "--json",
        )
        agent = stack.enter_context(kfcctl.started("serve", "agent", "--health", "127.0.0.1:0"))
        validator = stack.enter_context(kfcctl.started("serve", "validator", KFC_HEALTH_ADDRESS=0))
        ask = asker(validator)
        validator.wait_for(lambda: ask("/readyz") == (200, "ok"), "readiness")
        first = kfcctl.ok("repair", tree, *options).json["job"]
        validator.wait_for(lambda: list(gates.iterdir()), "the test's start")

        validator.process.send_signal(signal.SIGTERM)
        validator.wait_for(lambda: ask("/readyz") == (503, "draining"), "draining")
        assert ask("/healthz") == (200, "ok")
        kfcctl.ok("repair", tree, *options)
        validator.wait_for(lambda: sum(asyncio.run(queue_of(server)).values()) == 2, "the second request")
        (gates / "open").touch()
        assert validator.finish().status == 0
        assert len(kfcctl.events(first, "BaselineDone")) == 1
        agent.wait_for(lambda: asyncio.run(queue_of(server)) == {"waiting": 1, "taken": 0}, "the acknowledgement", 300)

        # An outage must not get a pod restarted, which would throw its builds away.
        ask = asker(agent)
        server.kill()
        agent.wait_for(lambda: ask("/readyz") == (503, "the NATS server is away"), "the outage")
        assert (ask("/healthz")[0], ask("/other")[0]) == (200, 404)
        server.start()
        agent.wait_for(lambda: ask("/readyz") == (200, "ok"), "the recovery")


async def test_probes_outlast_clients_that_speak_no_http():
    async with probes.answering("127.0.0.1", 0, probes.Readiness()) as port:

        async def answer_to(request):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            with contextlib.closing(writer), contextlib.suppress(ConnectionError):
                writer.write(request)
                writer.write_eof()
                return await reader.read()

        for request in (b"", b"\x16\x03\x01\xff", b"x" * 200_000):
            assert (await answer_to(request) or b"")[:12] in (b"", b"HTTP/1.1 400")
        async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
            ready, alive = await client.get("/readyz?verbose"), await client.head("/healthz")
        assert (ready.status_code, ready.text, alive.status_code) == (503, "starting\n", 200)


async def test_probes_hang_up_on_a_silent_client_and_take_neither_signals_nor_logging(monkeypatch):
    def of_the_process():
        return (
            signal.getsignal(signal.SIGTERM),
            signal.getsignal(signal.SIGINT),
            logging.getLogger("uvicorn").handlers[:],
        )

    monkeypatch.setattr(probes, "_REQUEST_SECONDS", 0.05)
    before = of_the_process()
    async with probes.answering("127.0.0.1", 0, probes.Readiness()) as port:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.closing(writer):
            assert await reader.read() == b""
        assert of_the_process() == before


@pytest.mark.parametrize("text", ["", "host", "host:", "65536", "-1", "\uff18", "80:host"])
def test_a_bad_health_address_is_refused(text):
    with pytest.raises(BadInput, match="PORT or HOST:PORT"):
        probes.parse_address(text)


async def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InfrastructureError, match="already in use"):
        async with probes.answering(*taken.getsockname(), probes.Readiness()):
            pass


REFUSALS = {
    "go together": Access(user="agent"),
    "KFC_NATS_KEY needs KFC_NATS_CERT": Access(key=Path("text")),
    r"KFC_NATS_CA \(missing\): No such file": Access(ca=Path("missing")),
    r"KFC_NATS_CA \(empty\): it is empty": Access(ca=Path("empty")),
    r"KFC_NATS_CA \(text\)": Access(ca=Path("text")),
    "KFC_NATS_CERT and KFC_NATS_KEY": Access(cert=Path("text")),
}


@pytest.mark.parametrize(("message", "access"), REFUSALS.items())
def test_bad_credentials_are_refused_before_any_connection(message, access):
    write_tree(Path(), {"empty": "", "text": "no certificate\n"})
    with pytest.raises(BadInput, match=message):
        access.options()


async def test_connecting_ends_even_if_the_client_drops_a_cancellation():
    class Stubborn(WatchfulClient):
        async def connect(self, *_, **__):
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        await Stubborn(None).connect_within(0.01, ["nats://127.0.0.1"], {})


async def test_more_replicas_than_servers_is_named(tmp_path):
    with NatsServer(tmp_path) as server, pytest.raises(InfrastructureError, match="too few NATS servers"):
        async with connect(server.url, replicas=3):
            pass


async def test_a_server_that_asks_for_a_certificate_gets_ours(shipped, tmp_path):
    ca, cert, key = (shipped.secrets / name for name in ("ca.crt", "tls.crt", "tls.key"))
    options = ("--tlsverify", "--tlscacert", ca, "--tlscert", cert, "--tlskey", key)
    with NatsServer(tmp_path, "--jetstream", "--store_dir", tmp_path, *options) as server:
        async with connect(server.url, access=Access(ca=ca, cert=cert, key=key)) as bus:
            assert await bus.log.job("nothing") is None
