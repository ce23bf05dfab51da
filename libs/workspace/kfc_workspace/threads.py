"""Work that is over by the time its caller's cancellation is."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from kfc_workspace.files import scratch_folder

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def to_the_end(work: Awaitable[T], stop: threading.Event | None = None) -> T:
    """Cancelling, however often, only sets `stop` and takes effect once the work is over."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        if stop:
            stop.set()
        outcome = asyncio.gather(task, return_exceptions=True)
        while not outcome.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.shield(outcome)
        raise


async def in_thread(work: Callable[[*Arguments], T], *arguments: *Arguments, stop: threading.Event | None = None) -> T:
    """Like `asyncio.to_thread`, but no thread goes on to write to a folder that its cancelled caller has removed."""
    return await to_the_end(asyncio.to_thread(work, *arguments), stop)


@asynccontextmanager
async def entered_in_thread(manager: AbstractContextManager[T]) -> AsyncIterator[T]:
    """For a context manager that blocks on entry or exit, and does not care how its block ended."""
    stack = contextlib.ExitStack()
    try:
        yield await in_thread(lambda: stack.enter_context(manager))
    finally:
        await in_thread(stack.close)


def scratch_in(parent: Path) -> contextlib.AbstractAsyncContextManager[Path]:
    """A `scratch_folder` that is made and removed off the event loop."""
    return entered_in_thread(scratch_folder(parent))
