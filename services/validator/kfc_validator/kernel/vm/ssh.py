"""Reaching a guest, and talking to the runner in it. `guest/runner.c` describes the protocol."""

import asyncio
import contextlib
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass

import asyncssh

from kfc_text.showing import one_line, readable
from kfc_validator.kernel.tasks import scope

_KNOCKS_AT_ONCE = 3
_KNOCK_SECONDS = 5
_PAUSE_SECONDS = 0.5

FOLDER = ".kfc"
"""Holds our programs, in the home folder of the guest's user."""

ERRORS = (asyncssh.Error, OSError)


@dataclass(frozen=True)
class Login:
    user: str
    key: asyncssh.SSHKey

    async def connect(self, port: int) -> asyncssh.SSHClientConnection:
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


async def upload(connection: asyncssh.SSHClientConnection, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        command = f"mkdir -p {FOLDER} && cat >{FOLDER}/{name} && chmod 755 {FOLDER}/{name}"
        done = await connection.run(command, input=data, encoding=None, stderr=asyncssh.STDOUT)
        if done.exit_status != 0:
            raise OSError(f"cannot copy {FOLDER}/{name} to the guest: {one_line(str(done.stdout))}")


class Runner:
    """What the runner has said so far. `serve` keeps it up to date."""

    def __init__(self) -> None:
        self.nonce = secrets.token_hex(16)
        self.said: dict[str, str] = {}
        self.output = bytearray()
        self.asleep_in: set[str] = set()
        self.leak_lines: list[str] = []
        self.messages = 0
        self.problem: str | None = None
        """Why it will say no more, unless it has finished."""
        self.key_refused = False
        self._process: asyncssh.SSHClientProcess[bytes] | None = None

    async def serve(self, login: Login, port: int, files: Mapping[str, bytes]) -> None:
        other = ""
        try:
            connection = await login.connect(port)
            try:
                await upload(connection, files)
                command = f"cd {FOLDER} && exec {'' if login.user == 'root' else 'sudo -n '}./runner"
                self._process = await connection.create_process(command, encoding=None, stderr=asyncssh.STDOUT)
                self.order(f"{self.nonce} {secrets.token_hex(32)}")
                while line := await self._process.stdout.readline():
                    other = self.hear(readable(line)) or other
            finally:
                connection.abort()
        except ERRORS as error:
            self.key_refused = isinstance(error, asyncssh.PermissionDenied)
            other = str(error) or type(error).__name__
        if "finished" not in self.said:
            self.problem = one_line(self.said.get("failed") or other or "the runner ended", 200)

    def hear(self, line: str) -> str:
        """Returns the line if it is not the runner's own."""
        nonce, word, rest = [*line.rstrip("\n").split(" ", 2), "", ""][:3]
        if nonce != self.nonce:
            return line
        self.messages += 1
        self.said[word] = rest
        if word == "asleep":
            self.asleep_in.update(re.findall(r"(\w+)[\w.]*\+0x", rest))
        elif word == "leak":
            self.leak_lines.append(rest)
        elif word == "output":
            with contextlib.suppress(ValueError):
                self.output += bytes.fromhex(rest)
        return ""

    def order(self, line: str) -> None:
        assert self._process
        with contextlib.suppress(*ERRORS):
            self._process.stdin.write(f"{line}\n".encode())
