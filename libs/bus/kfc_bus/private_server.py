"""The nats-server that `kfcctl` runs when none is configured. It is shared, and stops with its last client."""

import asyncio
import contextlib
import json
import os
import secrets
import signal
import subprocess
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import nats.errors

from kfc_bus.server_program import syncing_server
from kfc_runtime.disk import require_room
from kfc_runtime.locks import locked, try_lock
from kfc_schemas.errors import BadInput, InfrastructureError

_START_SECONDS = 120
_STOP_SECONDS = 20


@contextlib.asynccontextmanager
async def private_server(state: Path, tell: Callable[[str], None] = lambda line: None) -> AsyncIterator[str]:
    """Start the server of this state folder, or join the one that runs, even an orphan. Yields its URL."""
    server = _Server(state)
    try:
        async with contextlib.AsyncExitStack() as membership:
            async with locked(server.turn):
                await membership.enter_async_context(locked(server.clients, shared=True))
                url = await server.ensure_running(tell)
            yield url
    except (InfrastructureError, nats.errors.Error):
        # A server whose disk fills up fails in many ways, and says why only to its own log.
        require_room(state)
        raise
    finally:
        async with locked(server.turn):
            if alone := try_lock(server.clients):
                with alone:
                    await server.stop()


class _Server:
    def __init__(self, state: Path) -> None:
        self._store = state / "log"
        self._folder = state / "server"
        try:
            for folder in (self._store, self._folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder / "turn.lock").touch()
        except OSError as error:
            raise BadInput(f"cannot use {state} for KFC's state: {error.strerror}; set KFC_HOME") from None
        self.turn = self._folder / "turn.lock"
        """Held while joining or leaving."""
        self.clients = self._folder / "clients.lock"
        """Shared by every client."""
        self._alive = self._folder / "alive.lock"
        """Held by the server process itself, which says whether it runs without trusting a process id."""
        self._token = self._folder / "token"
        self._pid = self._folder / "pid"
        self._output = self._folder / "server.log"
        self._child: subprocess.Popen[bytes] | None = None

    async def ensure_running(self, tell: Callable[[str], None]) -> str:
        if not self._running():
            self._start(syncing_server(tell))
        deadline = time.monotonic() + _START_SECONDS
        while not (address := self._address()):
            # With no room for the file that names its port, the server would run unseen.
            require_room(self._folder, 1)
            if not self._running() or time.monotonic() > deadline:
                last_words = self._output.read_text(errors="replace").strip().rpartition("\n")[2]
                raise InfrastructureError(f"nats-server did not start: {last_words} (see {self._output})")
            await asyncio.sleep(0.01)
        return f"nats://{self._token.read_text()}@{address}"

    async def stop(self) -> None:
        for sig in (signal.SIGINT, signal.SIGKILL):
            if not self._running():
                break
            with contextlib.suppress(ProcessLookupError, FileNotFoundError, ValueError):
                os.kill(int(self._pid.read_text()), sig)
            deadline = time.monotonic() + _STOP_SECONDS
            while self._running() and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
        if self._child:
            self._child.wait()

    def _running(self) -> bool:
        lock = try_lock(self._alive)
        if lock:
            lock.close()
        return lock is None

    def _start(self, program: str) -> None:
        for stale in (*self._folder.glob("*.ports"), self._pid):
            stale.unlink(missing_ok=True)
        token = secrets.token_hex(24)
        self._token.write_text(token)
        # The token goes in a file: any user can read a command line.
        config = f'authorization {{ token: "{token}" }}\njetstream {{ sync_interval: always }}\n'
        (self._folder / "server.conf").write_text(config)
        alive = try_lock(self._alive)
        assert alive
        listen = ["--addr", "127.0.0.1", "--port", "-1", "--ports_file_dir", str(self._folder)]
        store = ["--jetstream", "--store_dir", str(self._store)]
        with alive, self._output.open("wb") as output:
            self._child = subprocess.Popen(
                [program, "--config", "server.conf", "--pid", str(self._pid), *listen, *store],
                cwd=self._folder,
                env={},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[alive.fileno()],
                start_new_session=True,
            )
        self._pid.write_text(str(self._child.pid))

    def _address(self) -> str | None:
        for ports in self._folder.glob("*.ports"):
            with contextlib.suppress(OSError, ValueError):
                return str(json.loads(ports.read_bytes())["nats"][0]).removeprefix("nats://")
        return None
