"""The unpatched side of the further checks. It is measured when a patch first needs it, and then kept."""

import asyncio
import dataclasses
import hashlib
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TypeVar

import msgspec

from kfc_bus.service import Work
from kfc_schemas.errors import InfrastructureError
from kfc_validator.kernel.build.bases import Base
from kfc_validator.kernel.build.patched import Patched, patched
from kfc_validator.kernel.debugger.watching import guests_of
from kfc_validator.kernel.tasks import scope
from kfc_validator.kernel.vm.guests import Guests, Setup
from kfc_validator.storage import Storage

T = TypeVar("T")


class Unpatched:
    """Its guests last as long as `stack`."""

    def __init__(
        self, storage: Storage, work: Work, base: Base, setup: Setup, boot_seconds: float, stack: AsyncExitStack
    ) -> None:
        self._storage = storage
        self._work = work
        self._base = base
        self._setup = setup
        self._boot_seconds = boot_seconds
        self._stack = stack
        self._starting = asyncio.Lock()
        self._booting: asyncio.Task[Guests] | None = None

    async def guests(self) -> Guests:
        """The boot goes on for the next check if this one runs out of time."""
        async with self._starting:
            if self._booting is None:
                self._work.progress("booting the unpatched kernel to compare with")
                build = await self._stack.enter_async_context(patched(self._storage, self._base))
                self._booting = (await self._stack.enter_async_context(scope())).start(self._boot(build))
        return await asyncio.shield(self._booting)

    async def _boot(self, build: Patched) -> Guests:
        guests = guests_of(self._storage, build, self._setup)
        if failure := (await guests.boot(build.image, self._boot_seconds)).failure:
            raise InfrastructureError(f"the unpatched kernel did not boot again: {failure}")
        return guests

    def recall(self, question: object, kind: type[T]) -> T | None:
        """A file that was left half written counts as missing."""
        try:
            return msgspec.msgpack.decode(self._file(question).read_bytes(), type=kind)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def keep(self, question: object, answer: object) -> None:
        file = self._file(question)
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(msgspec.msgpack.encode(answer))

    def _file(self, question: object) -> Path:
        """The question's `repr` names the answer, together with the kernel and all of the guest."""
        target, disk = self._work.job.kernel, self._setup.disk
        image = disk and (disk.path, disk.path.stat().st_mtime_ns)
        key = repr((self._base.id, dataclasses.astuple(self._setup.machine), image, target.repro, question))
        return self._storage.root / "unpatched" / hashlib.sha256(key.encode()).hexdigest()
