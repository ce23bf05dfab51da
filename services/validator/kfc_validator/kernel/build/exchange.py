"""Passing finished base builds between validators, as archives in a shared folder.

Nothing is built or mounted there: overlayfs needs a local disk, and a lower layer must not change under it. An archive
appears by a rename, once it is whole. The folder is only a cache, so its failures cost a build and never a job.
"""

import contextlib
import os
import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path

from pydantic import Field

from kfc_runtime import telemetry
from kfc_runtime.locks import locked
from kfc_runtime.process import run
from kfc_runtime.settings import Settings
from kfc_text.showing import one_line
from kfc_workspace.threads import in_thread

# make compares times to the nanosecond, which only this format keeps. lz4 adds a checksum.
_TAR = ("tar", "--format=posix", "--force-local", "--use-compress-program=lz4")
_MAX_SECONDS = 3600


class ExchangeSettings(Settings):
    shared_builds: Path | None = None
    shared_builds_gb: float = Field(default=100, gt=0, allow_inf_nan=False)


class Exchange:
    def __init__(self, folder: Path, max_bytes: float) -> None:
        self._folder = folder
        self._max_bytes = max_bytes

    @classmethod
    def from_settings(cls) -> "Exchange | None":
        settings = ExchangeSettings.load()
        folder = settings.shared_builds
        return cls(folder.expanduser().absolute(), settings.shared_builds_gb * 1e9) if folder else None

    @contextlib.asynccontextmanager
    async def turn(self, base: str, on_wait: Callable[[], None]) -> AsyncIterator[None]:
        """One validator builds a base while the others wait for it. Where locks fail, each builds its own."""
        async with contextlib.AsyncExitStack() as stack:
            with _tolerating("cannot lock a shared build", base):
                await stack.enter_async_context(locked(self._folder / "locks" / base, on_wait=on_wait))
            yield

    async def fetch(self, base: str, into: Path) -> bool:
        """If it fails, `into` may hold a part."""
        archive = self._archive(base)
        with _tolerating("cannot fetch a shared build", base):
            if await in_thread(archive.exists):
                await _tar("--extract", "--no-same-owner", "--file", archive, "--directory", into)
                # Marks it as used. An archive of another user's stays as old as it is.
                with contextlib.suppress(OSError):
                    os.utime(archive)
                return True
        return False

    async def publish(self, base: str, folder: Path) -> None:
        draft = self._folder / f"{base}.{secrets.token_hex(4)}.part"
        with _tolerating("cannot share a build", base):
            try:
                await in_thread(self._evict)
                await _tar("--create", "--file", draft, "--directory", folder, ".")
                draft.replace(self._archive(base))
            finally:
                draft.unlink(missing_ok=True)

    def _evict(self) -> None:
        """The least recently used go first, and with them the drafts of killed validators."""
        files = []
        for file in (*self._folder.glob("*.tar.lz4"), *self._folder.glob("*.part")):
            with contextlib.suppress(FileNotFoundError):
                status = file.stat()
                files.append((status.st_mtime, status.st_size, file))
        kept = 0
        for _, size, file in sorted(files, reverse=True):
            kept += size
            if kept > self._max_bytes:
                file.unlink(missing_ok=True)

    def _archive(self, base: str) -> Path:
        return self._folder / f"{base}.tar.lz4"


async def _tar(*arguments: str | Path) -> None:
    finished = await run([*_TAR, *arguments], timeout=_MAX_SECONDS)
    if not finished.ok:
        raise OSError(one_line(finished.text) or "tar did not end in time")


@contextlib.contextmanager
def _tolerating(what: str, base: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        telemetry.log.warning(what, base=base, problem=str(error))
