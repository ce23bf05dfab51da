"""Connecting to NATS."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

import nats.errors
from nats.aio.client import Client
from nats.js import JetStreamContext
from nats.js.errors import APIError, ServiceUnavailableError

from kfc_bus.access import Access, WatchfulClient
from kfc_bus.log import EventLog
from kfc_bus.patience import patiently
from kfc_bus.progress import Progress
from kfc_bus.shelf import Shelf
from kfc_schemas.errors import BadInput, InfrastructureError

_CONNECT_SECONDS = 5
_TOO_FEW_SERVERS = (10005, 10074)


@dataclass(frozen=True)
class Bus:
    client: Client
    log: EventLog
    blobs: Shelf
    progress: Progress


@contextlib.asynccontextmanager
async def connect(url: str, replicas: int = 1, access: Access | None = None) -> AsyncIterator[Bus]:
    """Connect, and create the log and the object store if the server has none."""
    client = await _open(url, access or Access())
    try:
        bus = Bus(client, EventLog(client), Shelf(client), Progress(client))
        version = client.connected_server_version
        if (version.major, version.minor) < (2, 9):
            raise InfrastructureError("KFC needs nats-server 2.9 or later", retryable=False)
        await _require_jetstream(client.jetstream(), url)
        with naming_too_many_replicas():
            await patiently(lambda: bus.log.create_stream(replicas))
            await patiently(lambda: bus.blobs.create_bucket(replicas))
        yield bus
    finally:
        with contextlib.suppress(OSError, nats.errors.Error):
            await client.close()


@contextlib.contextmanager
def naming_too_many_replicas() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        if error.err_code in _TOO_FEW_SERVERS:
            raise InfrastructureError(f"too few NATS servers for KFC_NATS_REPLICAS: {error.description}") from None
        raise


def public_address(url: str) -> str:
    """The hosts and ports, without credentials."""
    return ",".join(server.strip().rpartition("@")[2].rpartition("://")[2] for server in url.split(","))


async def _open(url: str, access: Access) -> Client:
    servers = [server if "://" in server else f"nats://{server}" for server in map(str.strip, url.split(","))]
    try:
        valid = all(
            part.hostname and part.scheme in ("nats", "tls") and part.port != 0 for part in map(urlsplit, servers)
        )
    except ValueError:
        valid = False
    if not valid:
        raise BadInput(f"KFC_NATS_URL should look like nats://host:4222, not {public_address(url)}")
    client, options = WatchfulClient(access.user), access.options()
    try:
        await client.connect_within(_CONNECT_SECONDS, servers, options)
    except (OSError, nats.errors.Error) as error:
        cause = str(client.last_noted or error) or "no answer"
        if "authorization" in cause.lower():
            given = "KFC_NATS_USER and KFC_NATS_PASSWORD" if access.user else "KFC_NATS_URL"
            raise BadInput(f"the NATS server at {public_address(url)} refused the credentials in {given}") from None
        if isinstance(client.last_noted, ssl.SSLCertVerificationError):
            raise BadInput(
                f"the certificate of the NATS server at {public_address(url)} is not trusted; check KFC_NATS_CA "
                f"({client.last_noted.verify_message})"
            ) from None
        raise InfrastructureError(f"cannot reach the NATS server at {public_address(url)}: {cause}") from None
    return client


async def _require_jetstream(js: JetStreamContext, url: str) -> None:
    try:
        await js.account_info()
    except ServiceUnavailableError as error:
        # A cluster that is electing a leader answers too, but with a code.
        if error.err_code in (None, 10039, 10076):
            raise InfrastructureError(
                f"the NATS server at {public_address(url)} has JetStream off; start it with -js", retryable=False
            ) from None
    except (TimeoutError, APIError):
        pass
