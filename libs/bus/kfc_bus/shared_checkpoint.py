"""The job list's checkpoint, kept on the server, so that a new machine need not read the whole log."""

import asyncio
import gzip
import shutil
import tempfile
import zlib
from pathlib import Path
from typing import IO

from kfc_bus.job_table import FORMAT, Position
from kfc_bus.log import EventLog
from kfc_bus.objects import Objects
from kfc_bus.patience import patiently
from kfc_bus.projection import is_of

BUCKET = "KFC_CHECKPOINTS"

_NAME = f"jobs-{FORMAT}"
# What a killed writer or an old version left behind expires. A checkpoint in use is then written again.
_KEPT_SECONDS = 7 * 24 * 3600


class SharedCheckpoint:
    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._objects = Objects(log.client, BUCKET)

    async def seq(self) -> int:
        """Of the last event that it holds. Zero if there is none, or if it is of another log."""
        seq, _, subject = ((await self._objects.find(_NAME)).description or "").partition(" ")
        return int(seq) if seq.isdecimal() and await is_of(self._log, int(seq), subject) else 0

    async def download(self, file: Path) -> bool:
        """False if there is none, or if it was replaced meanwhile."""
        with tempfile.TemporaryFile() as packed:
            async for chunk in self._objects.read(await self._objects.find(_NAME)):
                packed.write(chunk)
            return await asyncio.to_thread(_unpack, packed, file)

    async def upload(self, file: Path, position: Position) -> None:
        await patiently(self.create_bucket)
        with tempfile.TemporaryFile() as packed:
            await asyncio.to_thread(_pack, file, packed)
            await self._objects.write(_NAME, packed, await self._objects.find(_NAME), "{} {}".format(*position))

    async def create_bucket(self) -> None:
        await self._objects.create_bucket(await self._log.replicas(), _KEPT_SECONDS)


def _pack(file: Path, packed: IO[bytes]) -> None:
    with file.open("rb") as source, gzip.GzipFile("", "wb", 1, packed) as sink:
        shutil.copyfileobj(source, sink)


def _unpack(packed: IO[bytes], file: Path) -> bool:
    packed.seek(0)
    try:
        with gzip.GzipFile("", "rb", fileobj=packed) as source, file.open("wb") as sink:
            shutil.copyfileobj(source, sink)
            return sink.tell() > 0
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return False
