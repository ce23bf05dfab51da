"""What an orchestrator asks a served process: whether it is alive, and whether it takes work."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from http import HTTPStatus

from nats.aio.client import Client

from kfc_schemas.errors import BadInput, InfrastructureError

_REQUEST_SECONDS = 5


@dataclass
class Readiness:
    client: Client | None = None
    """Set once the queues are open."""
    draining: bool = False

    @property
    def hindrance(self) -> str | None:
        if self.client is None:
            return "starting"
        if self.draining:
            return "draining"
        return None if self.client.is_connected else "the NATS server is away"


def parse_address(text: str) -> tuple[str, int]:
    host, _, port = text.strip().rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 65536):
        raise BadInput(f"the health address should be PORT or HOST:PORT, not {text}")
    return host.strip("[]") or "127.0.0.1", int(port)


@contextlib.asynccontextmanager
async def answering(host: str, port: int, readiness: Readiness) -> AsyncIterator[int]:
    """Gives the port. Answers come from the event loop that sends the heartbeats, so a stuck one fails the probe."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with (
            contextlib.closing(writer),
            contextlib.suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError),
        ):
            async with asyncio.timeout(_REQUEST_SECONDS):
                writer.write(_response(await reader.readuntil(b"\r\n\r\n"), readiness.hindrance))
                await writer.drain()

    try:
        server = await asyncio.start_server(answer, host, port)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "no such host"
        raise InfrastructureError(f"cannot answer health probes on {host}:{port}: {cause}") from None
    with contextlib.closing(server):
        yield server.sockets[0].getsockname()[1]


def _response(request: bytes, hindrance: str | None) -> bytes:
    method, _, rest = request.partition(b" ")
    match rest.partition(b" ")[0].partition(b"?")[0]:
        case b"/readyz" if hindrance:
            status, text = HTTPStatus.SERVICE_UNAVAILABLE, hindrance
        case b"/readyz" | b"/healthz":
            status, text = HTTPStatus.OK, "ok"
        case _:
            status, text = HTTPStatus.NOT_FOUND, "there are /healthz and /readyz"
    head = f"HTTP/1.0 {status.value} {status.phrase}\r\nContent-Type: text/plain\r\nContent-Length: {len(text) + 1}"
    return (f"{head}\r\n\r\n" + ("" if method == b"HEAD" else f"{text}\n")).encode()
