"""Time limits that leave out the time for which this process was stopped, as by Ctrl-Z."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_STEP_SECONDS = 0.5
_LATE_SECONDS = 1.0
"""A timer that comes later than this shows that we were not running."""


class Clock:
    """Counts in short steps, and drops a step that ends late."""

    def __init__(self, limit: asyncio.Timeout, seconds: float | None) -> None:
        self._loop = asyncio.get_running_loop()
        self._limit = limit
        self._left = float("inf") if seconds is None else seconds
        self._missed_a_step = False
        self._start_step()

    @property
    def was_stopped(self) -> bool:
        return self._missed_a_step or self._is_late()

    def cancel(self) -> None:
        self._timer.cancel()

    def _is_late(self) -> bool:
        return self._loop.time() - self._timer.when() > _LATE_SECONDS

    def _start_step(self) -> None:
        self._began = self._loop.time()
        self._timer = self._loop.call_later(min(self._left, _STEP_SECONDS), self._end_step)

    def _end_step(self) -> None:
        if self._is_late():
            self._missed_a_step = True
        else:
            self._left -= self._loop.time() - self._began
        if self._left > 0:
            self._start_step()
        else:
            self._limit.reschedule(self._loop.time())


@asynccontextmanager
async def waking_timeout(seconds: float | None) -> AsyncIterator[Clock]:
    """Like `asyncio.timeout`. Work that we were not there to read or answer is not late."""
    async with asyncio.timeout(None) as limit:
        clock = Clock(limit, seconds)
        try:
            yield clock
        finally:
            clock.cancel()
