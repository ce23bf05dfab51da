"""How much work a validator takes on. What it has no room for stays in the queue, for another."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from pydantic import Field

from kfc_runtime.capacity import Capacity
from kfc_runtime.settings import Settings

COMPILER_MIB = 512
"""One compiler process on a large file, with sanitizers and debug information."""

_VALIDATION_MIB = 2048
"""A link of vmlinux, or a first guest, and the `compile` call that may run beside it."""
_QEMU_MIB = 256
"""Beyond the guest's own memory."""
_MAX_VALIDATIONS = 8
_MAX_GUESTS = 8
"""That need a core each."""
_LEAST_CORES = 0.25
_CORES_TO_START = 0.5


class AdmissionSettings(Settings):
    validator_concurrency: int | None = Field(default=None, ge=1)


def validations(capacity: Capacity) -> int:
    # Linking and booting keep one core busy each, so a second validation uses what the first leaves.
    return min(max(2, capacity.cores // 2), capacity.fits(_VALIDATION_MIB), _MAX_VALIDATIONS)


@dataclass(eq=False)
class Slot:
    memory_mib: int
    _changed: asyncio.Event
    cores: float = 1

    def needs(self, cores: float) -> None:
        """For a guest that has shown how much of its core it uses. The rest is free for further guests."""
        self.cores = min(max(cores, _LEAST_CORES), 1)
        self._changed.set()


class GuestSlots:
    """A guest needs a core, and its memory from the three quarters that builds leave. One can always run."""

    def __init__(self, capacity: Capacity) -> None:
        self._cores = min(capacity.cores, _MAX_GUESTS)
        self._memory_mib = capacity.memory_mib * 3 // 4
        self._running: list[Slot] = []
        self._line = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def taken(self, guest_mib: int) -> AsyncIterator[Slot]:
        slot = Slot(guest_mib + _QEMU_MIB, self._freed)
        # First come, first served, or small guests could keep a large one waiting for ever.
        async with self._line:
            while self._running and not self._has_room(slot):
                self._freed.clear()
                await self._freed.wait()
            self._running.append(slot)
        try:
            yield slot
        finally:
            self._running.remove(slot)
            self._freed.set()

    def _has_room(self, slot: Slot) -> bool:
        free_cores = self._cores - sum(each.cores for each in self._running)
        free_mib = self._memory_mib - sum(each.memory_mib for each in self._running)
        return free_cores >= _CORES_TO_START and free_mib >= slot.memory_mib
