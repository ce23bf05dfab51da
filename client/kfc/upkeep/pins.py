"""Which jobs use a cache. Several logs and processes may share one, so it keeps this record itself."""

import contextlib
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from kfc_bus.service import Handler, Service, Work
from kfc_runtime.cache import in_use
from kfc_schemas.events import Reply, Request
from kfc_schemas.values import Source
from kfc_workspace.trees import TreeStore


@dataclass(frozen=True)
class Pin:
    job: str
    source: Source
    used_at: float


def folder_of(cache: Path) -> Path:
    return cache / "pins"


async def pin(cache: Path, job: str, source: Source) -> None:
    file = folder_of(cache) / job
    async with in_use(cache):
        if file.exists() and file.stat().st_size:
            os.utime(file)
        else:
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(msgspec.json.encode(source))


def release(cache: Path, job: str, source: Source, unless_after: float = math.inf) -> None:
    """The snapshot inherits the time of the last use, which all that was made from it goes by."""
    store, file = TreeStore(cache), folder_of(cache) / job
    with contextlib.suppress(OSError):
        if (used_at := file.stat().st_mtime) > unless_after:
            return
        if (tree := store.find(store.id_of(source))) and tree.path.parent.stat().st_mtime < used_at:
            os.utime(tree.path.parent, (used_at, used_at))
        file.unlink()


def pins_in(cache: Path) -> set[Pin]:
    found = set()
    for file in folder_of(cache).glob("*"):
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            found.add(Pin(file.name, msgspec.json.decode(file.read_bytes(), type=Source), file.stat().st_mtime))
    return found


def pinning(service: Service, cache: Path) -> Service:
    """The same service, which pins a job before each piece of work on it."""

    def pinned(handle: Handler) -> Handler:
        async def handle_pinned(request: Request, work: Work) -> Reply:
            await pin(cache, work.job.id, work.job.spec.source)
            return await handle(request, work)

        return handle_pinned

    return replace(service, workers=[replace(worker, handle=pinned(worker.handle)) for worker in service.workers])
