"""The events and objects of the few jobs that are being looked at. A refresh reads only what is new."""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from kfc_bus.connection import Bus
from kfc_schemas.address import Record
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.fold import evolve
from kfc_schemas.intake import blobs_in
from kfc_schemas.job import Job
from kfc_schemas.values import Blob

SHOWN_BYTES = 256 << 10
"""A larger diff or report is a link."""

_KEPT_JOBS = 8
_READS_AT_ONCE = 8
# Anything else could be a wildcard in a subject.
_JOB_ID = re.compile(r"[\w-]{1,64}", re.ASCII)


@dataclass
class History:
    job: Job | None = None
    records: list[Record] = field(default_factory=list)
    objects: dict[Blob, bytes] = field(default_factory=dict)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def blob(self, digest: str) -> Blob | None:
        named = (blob for record in self.records for blob in blobs_in(record.event))
        return next((blob for blob in named if blob.digest == digest), None)


class Histories:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._kept = lru_cache(_KEPT_JOBS)(lambda job: History())
        self._reading = asyncio.Semaphore(_READS_AT_ONCE)

    async def of(self, job: str) -> History:
        if not _JOB_ID.fullmatch(job):
            return History()
        history = self._kept(job)
        async with history.turn:
            for record in await self._bus.log.read_all(job, history.job.last_seq if history.job else 0):
                history.job = evolve(history.job, record)
                if history.job is None:
                    break
                history.records.append(record)
        return history

    async def fetch(self, history: History, blobs: Iterable[Blob]) -> None:
        """Leaves out an object that is too large or gone: the rest of its page is still of use."""

        async def get(blob: Blob) -> None:
            async with self._reading:
                try:
                    history.objects[blob] = await self._bus.blobs.get(blob)
                except InfrastructureError as error:
                    if error.retryable:
                        raise

        await asyncio.gather(*(get(b) for b in set(blobs) if b.size <= SHOWN_BYTES and b not in history.objects))
