"""A real nats-server on loopback, which a test can kill and start again on the same port and store."""

import socket
import subprocess
import time

from kfc_bus.access import WatchfulClient
from kfc_runtime.process import require_program


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def hurry(monkeypatch, seconds=0.5):
    """This process's clients wait less for each answer, and so ask again sooner."""
    request = WatchfulClient.request

    async def hurried(client, subject, payload=b"", timeout=None, **options):
        return await request(client, subject, payload, timeout=seconds, **options)

    monkeypatch.setattr(WatchfulClient, "request", hurried)


def wait_until(condition, seconds=60, what="the condition"):
    deadline, pause = time.monotonic() + seconds, 0.004
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause := min(pause * 1.25, 0.05))
    return value


class NatsServer:
    def __init__(self, folder, *options, program="nats-server"):
        self._program = program
        self.port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self._options = options or ("--jetstream", "--store_dir", str(folder))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        argv = [require_program(self._program), "--addr", "127.0.0.1", "--port", str(self.port), *self._options]
        self._process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(self._listening, what="nats-server")

    @property
    def pid(self):
        return self._process.pid

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
