"""Child processes that never outlive us."""

import asyncio
import contextlib
import os
import shutil
import signal
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kfc_runtime.waking import waking_timeout
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.sizes import MAX_CAPTURE_BYTES
from kfc_text.showing import readable

# Debian puts daemons and mkfs here, outside an ordinary user's PATH.
_SYSTEM_PATH = "/usr/local/sbin:/usr/sbin:/sbin"
_MARK_BYTES = 48

Argv = Sequence[str | Path]
Listener = Callable[[bytes], None]
"""Is given all of a command's output, as it comes."""


@dataclass(frozen=True)
class Finished:
    status: int
    output: bytes
    """Standard output and error together. Past the capture limit, the middle is left out."""
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.timed_out

    @property
    def text(self) -> str:
        return readable(self.output)


class Capture:
    """Collects output in bounded memory, keeping its head and tail."""

    def __init__(self, limit: int = MAX_CAPTURE_BYTES) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        room = self._half - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        if (excess := len(self._tail) - self._half) > 0:
            self._dropped += excess
            del self._tail[:excess]

    def value(self) -> bytes:
        if not self._dropped:
            return bytes(self._head + self._tail)
        # The mark takes its room from the head, so that the whole stays within the limit.
        cut = min(_MARK_BYTES, len(self._head) // 2)
        gap = f"\n[... {self._dropped + cut} bytes left out ...]\n".encode()
        return bytes(self._head[: len(self._head) - cut]) + gap + bytes(self._tail)


def find_program(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path=_SYSTEM_PATH)


def require_program(name: str) -> str:
    path = find_program(name)
    if path is None:
        raise InfrastructureError(f"{name} is not installed; `kfcctl doctor` says how to get it", retryable=False)
    return path


def spawned(argv: Argv, **options: Any) -> AbstractAsyncContextManager[asyncio.subprocess.Process]:
    """Start a process group that is killed when the block ends. The child also dies if we are killed with -9."""
    return _started(argv, options, watched=False)


@asynccontextmanager
async def _started(argv: Argv, options: dict[str, Any], *, watched: bool) -> AsyncIterator[asyncio.subprocess.Process]:
    """If it is `watched`, the whole group dies with us, and the process given is that of the watcher."""
    options.setdefault("stdin", asyncio.subprocess.DEVNULL)
    program = [require_program(str(argv[0])), *argv[1:]]
    # On SIGALRM, `timeout` kills its group. With 0 it has no limit of its own.
    watcher = [require_program("timeout"), "--signal", "KILL", "0", *_on_parents_death("KILL")] if watched else []
    # If we died before the signal was asked for, none will come.
    unless_orphaned = ["/bin/sh", "-c", f'[ "$PPID" = {os.getpid()} ] && exec "$@"', "sh"]
    prefix = [*_on_parents_death("ALRM" if watched else "KILL"), *unless_orphaned, *watcher]
    process = await asyncio.create_subprocess_exec(*prefix, *program, start_new_session=True, **options)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await asyncio.shield(_reap(process))


def _on_parents_death(signal_name: str) -> list[str]:
    return [require_program("setpriv"), "--pdeathsig", signal_name, "--"]


async def _reap(process: asyncio.subprocess.Process) -> None:
    """`wait` returns only once the pipes are at their end, so unread output must be drained."""
    with contextlib.suppress(TimeoutError, RuntimeError):
        async with asyncio.timeout(5):
            for pipe in (process.stdout, process.stderr):
                while pipe and await pipe.read(1 << 16):
                    pass
            await process.wait()


async def run(
    argv: Argv,
    *,
    timeout: float | None = None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    on_output: Callable[[bytes], None] | None = None,
    capture_limit: int = MAX_CAPTURE_BYTES,
    pass_fds: Sequence[int] = (),
) -> Finished:
    """Run to the end, or kill the whole group at the timeout and return what it had printed."""
    capture = Capture(capture_limit)
    timed_out = False
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    async with _started(argv, {"cwd": cwd, "env": env, "pass_fds": pass_fds, **pipes}, watched=True) as process:
        assert process.stdout
        try:
            async with waking_timeout(timeout):
                while chunk := await process.stdout.read(1 << 16):
                    capture.add(chunk)
                    if on_output:
                        on_output(chunk)
                await process.wait()
        except TimeoutError:
            timed_out = True
    status = -signal.SIGKILL if process.returncode is None else process.returncode
    return Finished(status, capture.value(), timed_out)
