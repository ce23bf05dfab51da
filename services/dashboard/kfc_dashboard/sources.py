"""Where the pages come from, and getting it back after an outage."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

from kfc_bus.catalog import Catalog
from kfc_bus.connection import Bus
from kfc_bus.progress import Doing
from kfc_dashboard.records import Histories
from kfc_schemas.address import Record
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.job import Job

_SECONDS_BETWEEN_CHECKS = 1


@dataclass(frozen=True)
class Sources:
    bus: Bus
    catalog: Catalog
    status: Callable[[str, str], str]
    """Given a job and its status in the log, which cannot tell that an embedded job was interrupted."""
    describe: Callable[[Record], str]
    """An event as the line that `kfcctl log` prints."""
    mail: Callable[[Job], Awaitable[bytes]]
    """What `kfcctl export` writes."""


@dataclass(frozen=True)
class Reader:
    sources: Sources
    histories: Histories
    doings: Callable[[str], list[Doing]]


class Connection:
    """A lost connection is opened anew, since a private server has to be started again, and gets another address."""

    def __init__(self, open_sources: Callable[[], contextlib.AbstractAsyncContextManager[Sources]]) -> None:
        self._open_sources = open_sources
        self._reader: Reader | None = None
        self._opened = asyncio.Event()
        self._cause = ""

    @property
    def is_up(self) -> bool:
        return self._reader is not None and self._reader.sources.bus.client.is_connected

    @property
    def reader(self) -> Reader:
        """Raises at once where a read would wait half a minute for the server to come back."""
        if not (self._reader and self.is_up):
            raise InfrastructureError(f"the NATS server cannot be reached{self._cause}")
        return self._reader

    @contextlib.asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        """Only a failure of the first opening is raised."""
        keeper, opened = asyncio.create_task(self._keep()), asyncio.create_task(self._opened.wait())
        try:
            await asyncio.wait([keeper, opened], return_when=asyncio.FIRST_COMPLETED)
            if keeper.done():
                keeper.result()
            yield
        finally:
            keeper.cancel()
            opened.cancel()
            await asyncio.wait([keeper])

    async def _keep(self) -> None:
        while True:
            try:
                async with self._open_sources() as sources, sources.bus.progress.overhearing() as doings:
                    # On a machine that is new to a long log, the first visitor would wait for this.
                    await sources.catalog.page()
                    self._reader, self._cause = Reader(sources, Histories(sources.bus), doings), ""
                    self._opened.set()
                    while self.is_up:
                        await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
            except Exception as error:
                if not self._opened.is_set():
                    raise
                self._cause = f" ({error})"
                await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
