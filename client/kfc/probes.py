"""What an orchestrator asks a served process: whether it is alive, and whether it takes work."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial

import uvicorn
from nats.aio.client import Client
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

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

    async def answer(request: Request) -> PlainTextResponse:
        hindrance = readiness.hindrance if request.scope["path"] == "/readyz" else None
        return PlainTextResponse(f"{hindrance or 'ok'}\n", 503 if hindrance else 200, {"Connection": "close"})

    app = Starlette(routes=[Route("/healthz", answer), Route("/readyz", answer)])
    # uvicorn's `Server` would take the process's signals, and its default config the logging.
    connection = partial(_Connection, uvicorn.Config(app, ws="none", log_config=None), ServerState(), {})
    try:
        server = await asyncio.get_running_loop().create_server(connection, host, port)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "no such host"
        raise InfrastructureError(f"cannot answer health probes on {host}:{port}: {cause}") from None
    with contextlib.closing(server):
        yield server.sockets[0].getsockname()[1]


class _Connection(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """uvicorn would wait for ever on a client that says nothing."""
        super().connection_made(transport)
        self.loop.call_later(_REQUEST_SECONDS, transport.close)
