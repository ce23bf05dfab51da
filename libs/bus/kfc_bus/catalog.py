"""The job list, as a projection of the log.

Each machine keeps a checkpoint and reads only the events that follow it. A served agent keeps one on the server too,
which a machine that is new or far behind starts from.
"""

import asyncio
import contextlib
import hashlib
import random
import sqlite3
import tempfile
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from kfc_bus.connection import Bus
from kfc_bus.job_table import FORMAT, JobFilter, JobTable, Row
from kfc_bus.log import EventLog
from kfc_bus.projection import is_of
from kfc_bus.shared_checkpoint import SharedCheckpoint
from kfc_runtime.home import Home
from kfc_schemas.address import Record
from kfc_schemas.summary import JobSummary

__all__ = ["Catalog", "JobFilter", "Page", "keep_shared", "open_catalog"]

T = TypeVar("T")

SHARED_LAG = 300
"""How many events the server's checkpoint may fall behind. A new machine must read as many."""

_SHARE_EVERY_SECONDS = 5
_BATCH = 500
_ALL = JobFilter()


@dataclass(frozen=True)
class Page:
    jobs: list[JobSummary]
    """Newest first."""
    total: int
    """The matches on all pages."""
    older: int | None
    """The `before` of the next page, if there is one. New jobs do not shift it."""


class Catalog:
    """Every answer is of the log as it is now. The file is only a cache: without it, answers take longer."""

    def __init__(self, log: EventLog, file: Path | None) -> None:
        self._log = log
        self._file = file
        self._shared = SharedCheckpoint(log)
        self._table: JobTable | None = None
        self._turn = asyncio.Lock()

    def close(self) -> None:
        if self._table:
            self._table.close()
            self._table = None

    async def page(self, wanted: JobFilter = _ALL, *, before: int | None = None, limit: int = 50) -> Page:
        def ask(table: JobTable) -> Page:
            rows = table.before(wanted, before, limit + 1)
            older = rows[limit - 1].first_seq if len(rows) > limit > 0 else None
            return Page([row.summary for row in rows[:limit]], table.count(wanted), older)

        return await self._answer(ask)

    async def each(self, wanted: JobFilter = _ALL, *, newest: int | None = None) -> AsyncIterator[JobSummary]:
        """All matches, or the newest few, oldest first."""

        def start(table: JobTable) -> list[Row]:
            left_out = table.before(wanted, None, 1, skip=newest) if newest else []
            return table.after(wanted, left_out[0].first_seq if left_out else 0, _BATCH)

        rows, given = await self._answer(start), 0
        while rows and given != newest:
            for row in rows[: newest and newest - given]:
                given += 1
                yield row.summary
            rest = partial(JobTable.after, wanted=wanted, seq=rows[-1].first_seq, limit=_BATCH)
            rows = await self._answer(rest, catch_up=False)

    async def share(self, lag: int = SHARED_LAG) -> None:
        """Put our checkpoint on the server, if the one there is behind by at least `lag` events."""
        if await self._log.last_seq() - await self._shared.seq() < lag:
            return
        with tempfile.TemporaryDirectory(prefix="kfc-jobs-") as folder:
            copy = Path(folder, "jobs")
            await self._answer(lambda table: table.copy_to(copy))
            with contextlib.closing(JobTable(copy)) as table:
                position = table.position
            await self._shared.upload(copy, position)

    async def _answer(self, ask: Callable[[JobTable], T], *, catch_up: bool = True) -> T:
        async with self._turn:
            try:
                return ask(self._table if self._table and not catch_up else await self._caught_up())
            except (sqlite3.Error, msgspec.DecodeError, OSError):
                # A damaged file or a full or read-only disk must not hide what the log holds.
                self.close()
                if self._file:
                    with contextlib.suppress(OSError):
                        self._file.unlink()
                self._table = JobTable(None)
                return ask(await self._caught_up())

    async def _caught_up(self) -> JobTable:
        if self._table is None:
            if self._file:
                self._file.parent.mkdir(parents=True, exist_ok=True)
            self._table = JobTable(self._file)
        table = self._table
        if not await is_of(self._log, *table.position):
            table.replace_with(None)
        reached = table.position.seq
        if await self._log.last_seq() - reached > SHARED_LAG and await self._shared.seq() > reached:
            await self._adopt(table)
        after = table.position.seq
        batch: list[Record] = []
        async for record in self._log.scan(after):
            batch.append(record)
            if len(batch) == _BATCH:
                table.advance(after, batch)
                after, batch = record.seq, []
        if batch:
            table.advance(after, batch)
        return table

    async def _adopt(self, table: JobTable) -> None:
        with contextlib.suppress(OSError, sqlite3.Error), tempfile.TemporaryDirectory(prefix="kfc-jobs-") as folder:
            copy = Path(folder, "jobs")
            # The second try is for a checkpoint that was replaced during the first.
            if await self._shared.download(copy) or await self._shared.download(copy):
                table.replace_with(copy)


def open_catalog(bus: Bus, home: Home | None, server: str | None = None) -> contextlib.AbstractContextManager[Catalog]:
    """`server` tells apart the logs that one home is used with. Without a home, nothing is kept on this machine."""
    name = hashlib.sha256((server or "private").encode()).hexdigest()[:16]
    file = home.state / "projections" / f"jobs-{name}-{FORMAT}.sqlite" if home else None
    return contextlib.closing(Catalog(bus.log, file))


async def keep_shared(bus: Bus) -> None:
    """Keep the server's checkpoint close to the end of the log, until cancelled. Any number may do so at once."""
    from kfc_runtime import telemetry

    with open_catalog(bus, None) as catalog:
        while True:
            try:
                await catalog.share()
            except Exception:
                telemetry.log.warning("cannot share the job list's checkpoint", exc_info=True)
            await asyncio.sleep(_SHARE_EVERY_SECONDS * random.uniform(0.5, 1.5))
