"""How much memory and disk an untrusted command may take."""

import asyncio
import os
import re
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from kfc_runtime.capacity import Capacity, capacity
from kfc_runtime.disk import DiskFull
from kfc_runtime.settings import Settings
from kfc_runtime.tasks import ended
from kfc_schemas.sizes import GIB, MIB

T = TypeVar("T")

RESERVE_BYTES = 512 * MIB
"""Kept free for the log, which is often on the cache's disk. Of a disk that has less, half is kept."""

_LEAST_RESERVE_BYTES = 4 * MIB
_RESERVE_FILES = 10_000
_MODEL_MEMORY_BYTES = 4 * GIB
_MODEL_DISK_BYTES = 16 * GIB
_POLL_SECONDS = 0.1
_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGT])(i?)B?|B)?\s*", re.IGNORECASE | re.ASCII)


def parse_size(text: Any) -> int:
    """A number needs a unit, since a cap of 50 bytes that was meant as 50 GiB would empty the cache."""
    if isinstance(text, int):
        return text
    found = _SIZE.fullmatch(text)
    if not found or (float(found[1]) and text.strip()[-1].isdigit()):
        raise ValueError("give a size with its unit, such as 50G or 500M")
    return int(float(found[1]) * 1024 ** " KMGT".index((found[2] or " ").upper()))


Size = Annotated[int, BeforeValidator(parse_size)]


class LimitSettings(Settings):
    sandbox_memory: Annotated[Size, Field(ge=16 * MIB)] | None = None


class DiskAtRisk(DiskFull):
    """A command was stopped, or has ended, with too little of the disk left. Removing its files makes room."""


@dataclass(frozen=True)
class Limits:
    memory: int
    disk: int | None = None
    """The most by which one command may shrink the free space."""

    @classmethod
    def for_validation(cls) -> "Limits":
        """Generous, since a build or test that this machine can run must not fail by our limit."""
        return cls(LimitSettings.load().sandbox_memory or _machine().memory_mib * MIB * 4 // 5)

    @classmethod
    def for_model(cls) -> "Limits":
        machine = _machine()
        memory = min(machine.memory_mib * MIB // 2, max(_MODEL_MEMORY_BYTES, machine.cores * GIB))
        return cls(LimitSettings.load().sandbox_memory or memory, _MODEL_DISK_BYTES)


@cache
def _machine() -> Capacity:
    return capacity()


class DiskGuard:
    """For one command that writes to `folder`. No quota is to be had without root, so the free space is watched."""

    def __init__(self, folder: Path, limits: Limits) -> None:
        self._folder = folder
        free, files = self._free()
        reserve = min(RESERVE_BYTES, max(free // 2, _LEAST_RESERVE_BYTES), free - MIB // 4)
        # The model's command is stopped before a validation that runs beside it would be.
        self._least_bytes = max(reserve, free - limits.disk) if limits.disk else reserve // 2
        self._least_files = min(_RESERVE_FILES, files // 2)
        # Between two looks, one file can take any amount. Tests, however, may make sparse files of any size.
        self.largest_file = free - self._least_bytes + min(reserve // 2, 64 * MIB) if limits.disk and free else None

    def check(self) -> None:
        free, files = self._free()
        if free < self._least_bytes or files < self._least_files:
            raise DiskAtRisk(f"No space left on device for a command that writes to {self._folder}")

    def _free(self) -> tuple[int, int]:
        """Zero on a file system that does not count them."""
        status = os.statvfs(self._folder)
        return status.f_bavail * status.f_frsize, status.f_favail


async def watched(work: Coroutine[Any, Any, T], *checks: Callable[[], None]) -> T:
    """A check that raises, during the work or after it, cancels the work and gives its error instead."""
    task = asyncio.create_task(work)
    try:
        while not task.done():
            await asyncio.wait([task], timeout=_POLL_SECONDS)
            for check in checks:
                check()
        return task.result()
    finally:
        await ended(task)
