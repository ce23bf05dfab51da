"""Lines such as "412 objects built", for whoever is watching. They are not part of the log and may be lost."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from kfc_bus.lifetimes import meanwhile, subscribed
from kfc_schemas.errors import InfrastructureError
from kfc_text.showing import one_line, readable

_ROOT = "kfc-progress"
_INTERVAL_SECONDS = 0.1
_ALARM = "Kfc-Alarm"
_NOTICE = "Kfc-Notice"


class Notice(str):
    """A line that no later one replaces, such as how long a build will take."""


class Progress:
    def __init__(self, client: Client) -> None:
        self._client = client

    @contextlib.asynccontextmanager
    async def reporter(self, job: str) -> AsyncIterator[Callable[[str], None]]:
        """A function that can be called at any rate, from any thread; of plain lines, only the newest is sent."""
        newest: list[str] = []
        notices: list[str] = []

        def report(line: str) -> None:
            if isinstance(line, Notice):
                notices.append(line)
            else:
                newest[:] = [line]

        async def flush(lines: list[str], headers: dict[str, str] | None = None) -> None:
            while lines:
                await self._send(job, lines.pop(0), headers)

        async def send() -> None:
            while True:
                await asyncio.sleep(_INTERVAL_SECONDS)
                await flush(notices, {_NOTICE: "1"})
                await flush(newest)

        try:
            with meanwhile(send()):
                yield report
        finally:
            await flush(notices, {_NOTICE: "1"})

    async def alarm(self, job: str, problem: Exception) -> None:
        """For a failure that cannot be logged, since it is the log that fails."""
        await self._send(job, str(problem), {_ALARM: "1"})

    async def until_alarm(self, job: str) -> None:
        async with subscribed(self._client, f"{_ROOT}.{job}") as subscription:
            async for message in subscription.messages:
                if _ALARM in (message.headers or {}):
                    raise InfrastructureError(f"{readable(message.data)}. With room again: kfcctl resume {job}")

    def listening(self, job: str, show: Callable[[str], None]) -> contextlib.AbstractAsyncContextManager[object]:
        async def receive(message: Msg) -> None:
            line = readable(message.data)
            show(Notice(line) if _NOTICE in (message.headers or {}) else line)

        return subscribed(self._client, f"{_ROOT}.{job}", receive)

    async def _send(self, job: str, line: str, headers: dict[str, str] | None) -> None:
        with contextlib.suppress(nats.errors.Error):
            await self._client.publish(f"{_ROOT}.{job}", one_line(line).encode(errors="replace"), headers=headers)
