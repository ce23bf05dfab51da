"""Who we are to a NATS server, and how we know that it is the right one."""

import asyncio
import contextlib
import logging
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from kfc_bus.patience import stop
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_text.showing import one_line

_VIOLATION = "permissions violation for "
_REMEMBERED_REFUSALS = 100
_POLL_SECONDS = 0.1

# Python 3.11 warns of its own code whenever a peer closes a connection that was upgraded to TLS.
logging.getLogger("asyncio").addFilter(lambda record: "returning true from eof_received()" not in str(record.msg))


@dataclass(frozen=True)
class Access:
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None

    def options(self) -> dict[str, Any]:
        """For `Client.connect`. With a TLS context, the client refuses a server that offers no TLS."""
        if (self.user is None) != (self.password is None):
            raise BadInput("KFC_NATS_USER and KFC_NATS_PASSWORD go together")
        if self.key and not self.cert:
            raise BadInput("KFC_NATS_KEY needs KFC_NATS_CERT")
        return {"user": self.user, "password": self.password, "tls": self._tls() if self.ca or self.cert else None}

    def _tls(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cadata=_authorities(self.ca) if self.ca else None)
        except (OSError, ValueError) as error:
            raise BadInput(f"cannot read a certificate from KFC_NATS_CA ({self.ca}): {_cause(error)}") from None
        if self.cert:
            try:
                # Without a password, OpenSSL would ask for that of an encrypted key on the terminal.
                context.load_cert_chain(self.cert.expanduser(), self.key and self.key.expanduser(), password="")
            except OSError as error:
                raise BadInput(
                    f"cannot read a certificate and its unencrypted key from KFC_NATS_CERT and KFC_NATS_KEY: "
                    f"{_cause(error)}"
                ) from None
        return context


def _authorities(file: Path) -> str | bytes:
    """PEM as text, or DER as bytes. What is not ASCII in a PEM file is its encoding's padding, or a comment."""
    data = file.expanduser().read_bytes()
    if not data:
        # No authorities at all would mean the system's.
        raise ValueError("it is empty")
    text = data.replace(b"\0", b"").decode("ascii", errors="ignore")
    return text if "-----BEGIN" in text else data


def _cause(error: Exception) -> str:
    if isinstance(error, ssl.SSLError):
        return one_line(str(error.args[-1]).partition(" (_ssl.c")[0])
    return (isinstance(error, OSError) and error.strerror) or str(error)


class WatchfulClient(Client):
    """A server drops what a user may not send and says so on the side, which a caller would take for an outage."""

    def __init__(self, user: str | None) -> None:
        super().__init__()
        self.last_noted: Exception | None = None
        self._who = f"the user {user}" if user else "this user"
        self._refusals: list[str] = []
        self._turned_away = 0

    async def connect_within(self, seconds: float, servers: list[str], options: dict[str, Any]) -> None:
        """Gives up sooner if every server has turned us away. `last_noted` then has the cause."""
        # A client that runs out of reconnect attempts stays alive but never works again, so they are unlimited.
        # That setting also covers the first connection, which is bounded here instead.
        trying = asyncio.create_task(
            self.connect(servers, max_reconnect_attempts=-1, reconnect_time_wait=1, error_cb=self.note, **options)
        )
        deadline = time.monotonic() + seconds
        try:
            while not trying.done() and self._turned_away < len(servers) and time.monotonic() < deadline:
                await asyncio.wait([trying], timeout=_POLL_SECONDS)
        finally:
            await stop(trying)
        if trying.cancelled():
            raise TimeoutError
        trying.result()
        if not self.is_connected:
            # nats-py reports no error when the answer to its greeting is the end of the connection.
            await self.note(ConnectionResetError("it hung up; does it ask for a certificate (KFC_NATS_CERT)?"))
            with contextlib.suppress(OSError):
                await self.close()
            raise nats.errors.ConnectionClosedError

    async def note(self, error: Exception) -> None:
        # Over TLS, a server's reason for hanging up is often lost with the connection.
        hung_up = isinstance(error, BrokenPipeError | ConnectionResetError) and self._server_info.get("auth_required")
        if hung_up or "authorization violation" in str(error).lower():
            error = nats.errors.AuthorizationError()
        is_final = isinstance(error, nats.errors.AuthorizationError | ssl.SSLCertVerificationError)
        # A node that is down or slow must not hide why another refused us.
        if is_final or not self._turned_away:
            self.last_noted = error
        self._turned_away += is_final
        if _VIOLATION in (text := str(error).lower()):
            self._refusals = [*self._refusals[1 - _REMEMBERED_REFUSALS :], text]

    async def request(self, subject: str, *args: Any, **options: Any) -> Msg:
        try:
            return await super().request(subject, *args, **options)
        except nats.errors.TimeoutError:
            refusal = f'{_VIOLATION}publish to "{subject.lower()}"'
            if not any(refusal in each for each in self._refusals):
                raise
        self._refusals = [each for each in self._refusals if refusal not in each]
        advice = "; has `kfcctl provision` run?" if ".STREAM.CREATE." in subject else ""
        raise InfrastructureError(
            f"the NATS server does not let {self._who} publish to {subject}{advice}", retryable=False
        )
