"""Listening for browsers."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator

import uvicorn
from fastapi import FastAPI

from kfc_dashboard.guard import check_exposure
from kfc_schemas.errors import BadInput, InfrastructureError

_SECONDS_TO_FINISH_REQUESTS = 2


def listen(host: str, port: int, token: str) -> socket.socket:
    """The check is of the address that `host` resolves to, which is the one that is bound."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        check_exposure(str(address[0]), token)
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise BadInput(f"cannot listen on {host}, port {port}: {cause}; choose another --host or --port") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


async def serve(app: FastAPI, listener: socket.socket) -> None:
    """Until cancelled."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        # Logging is the caller's to configure. But a line for each request would give away the token in its address.
        log_config=None,
        log_level="warning",
        server_header=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH_REQUESTS,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await serving
    raise InfrastructureError("the web server stopped")


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the caller's, which has a private NATS server to stop."""
        yield
