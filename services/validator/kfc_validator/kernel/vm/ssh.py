"""Reaching a guest that runs a user's disk image."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass

import asyncssh

from kfc_text.showing import one_line
from kfc_validator.kernel.tasks import scope
from kfc_validator.kernel.vm.runner import FOLDER, Line

_KNOCKS_AT_ONCE = 3
_KNOCK_SECONDS = 5
_PAUSE_SECONDS = 0.5


@dataclass(frozen=True)
class Login:
    user: str
    key: asyncssh.SSHKey

    @contextlib.asynccontextmanager
    async def line(self, port: int, files: Mapping[str, bytes]) -> AsyncIterator[Line]:
        try:
            connection = await self._connect(port)
            try:
                await _upload(connection, files)
                command = f"cd {FOLDER} && exec {'' if self.user == 'root' else 'sudo -n '}./runner"
                process = await connection.create_process(command, encoding=None, stderr=asyncssh.STDOUT)
                yield Line(process.stdout.readline, process.stdin.write)
            finally:
                connection.abort()
        except asyncssh.PermissionDenied:
            raise OSError(f"it refuses the SSH key for the user {self.user}") from None
        except asyncssh.Error as error:
            raise OSError(str(error) or type(error).__name__) from None

    async def _connect(self, port: int) -> asyncssh.SSHClientConnection:
        # The port is our own QEMU's, on loopback. Nothing of the user's SSH set-up may reach the guest.
        return await asyncssh.connect(
            "127.0.0.1",
            port,
            username=self.user,
            client_keys=[self.key],
            known_hosts=None,
            config=None,
            agent_path=None,
            gss_host=None,
            x509_trusted_certs=None,
            preferred_auth="publickey",
            login_timeout=0,
            # Dropbear offers RSA even when it has only an Ed25519 key, and aborts if that is taken up.
            server_host_key_algs="^ssh-ed25519",
        )


async def until_it_answers(port: int) -> None:
    """A knock from before the guest's network was up may hang, and a slow guest takes long to greet. So the oldest
    knocks are never given up, while one more is made afresh now and then. Dropbear allows five at once."""
    knocks: list[asyncio.Task[bool]] = []
    async with scope() as tasks:
        while True:
            if len(knocks) == _KNOCKS_AT_ONCE:
                knocks.pop().cancel()
            knocks.append(tasks.start(_greets(port)))
            done, _ = await asyncio.wait(knocks, timeout=_KNOCK_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if any(knock.result() for knock in done):
                return
            knocks = [knock for knock in knocks if knock not in done]
            await asyncio.sleep(_PAUSE_SECONDS)


async def _greets(port: int) -> bool:
    """QEMU accepts a connection even when nothing in the guest does, so we wait for the server's greeting."""
    with contextlib.suppress(OSError):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.closing(writer):
            return await reader.read(4) == b"SSH-"
    return False


async def _upload(connection: asyncssh.SSHClientConnection, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        command = f"mkdir -p {FOLDER} && cat >{FOLDER}/{name} && chmod 755 {FOLDER}/{name}"
        done = await connection.run(command, input=data, encoding=None, stderr=asyncssh.STDOUT)
        if done.exit_status != 0:
            raise OSError(f"cannot copy {FOLDER}/{name} to the guest: {one_line(str(done.stdout))}")
