"""Lines such as "412 objects built", for whoever is watching. They are not part of the log and may be lost."""

import asyncio
import contextlib
import itertools
import json
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple, Self

import msgspec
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
# For whoever starts to listen late, a worker keeps repeating what it has said.
_RECAP = "Kfc-Recap"
_INTERVALS_BETWEEN_RECAPS = 10
_RECAPPED_NOTICES = 5
_FORGOTTEN_SECONDS = 5


class Notice(str):
    """A line that no later one replaces, such as how long a build will take."""


class Timed(str):
    """A line about a step that is expected to take `seconds` from `began`, a time of the monotonic clock."""

    began: float
    seconds: float

    def __new__(cls, text: str, began: float, seconds: float) -> Self:
        line = super().__new__(cls, text)
        line.began, line.seconds = began, seconds
        return line


class Forecast(NamedTuple):
    spent: int
    seconds: int


class Doing(NamedTuple):
    """What a worker has said so far of the request that it serves."""

    request: int
    """Its sequence number in the log."""
    line: str
    notices: tuple[str, ...]
    forecast: Forecast | None


class Progress:
    def __init__(self, client: Client) -> None:
        self._client = client

    @contextlib.asynccontextmanager
    async def reporter(self, job: str, request: int) -> AsyncIterator[Callable[[str], None]]:
        """A function that can be called at any rate, from any thread; of plain lines, only the newest is sent."""
        newest: list[str] = []
        notices: list[str] = []
        noted: deque[str] = deque(maxlen=_RECAPPED_NOTICES)
        standing = ""

        def report(line: str) -> None:
            nonlocal standing
            if isinstance(line, Notice):
                notices.append(line)
                noted.append(_sendable(line))
            else:
                newest[:] = [standing := line]

        async def flush(lines: list[str], headers: dict[str, str] | None = None) -> None:
            while lines:
                await self._send(job, lines.pop(0), headers)

        async def send() -> None:
            for interval in itertools.count(1):
                await asyncio.sleep(_INTERVAL_SECONDS)
                await flush(notices, {_NOTICE: "1"})
                await flush(newest)
                if interval % _INTERVALS_BETWEEN_RECAPS == 0 and (standing or noted):
                    await self._send(job, standing, {_RECAP: json.dumps([request, list(noted), _forecast(standing)])})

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
        heard: set[str] = set()
        is_new = True

        async def receive(message: Msg) -> None:
            nonlocal is_new
            line, doing = readable(message.data), _recapped(message)
            if _NOTICE in (message.headers or {}):
                heard.add(line)
                show(Notice(line))
                return
            for text in doing.notices if doing else ():
                if text not in heard:
                    heard.add(text)
                    show(Notice(text))
            if not doing or (is_new and line):
                is_new = False
                show(line)

        return subscribed(self._client, f"{_ROOT}.{job}", receive)

    @contextlib.asynccontextmanager
    async def overhearing(self) -> AsyncIterator[Callable[[str], list[Doing]]]:
        """A function that says what the workers of any job are doing."""
        heard: dict[tuple[str, int], tuple[float, Doing]] = {}

        def forget() -> None:
            for key in [key for key, (at, _) in heard.items() if time.monotonic() - at > _FORGOTTEN_SECONDS]:
                del heard[key]

        async def receive(message: Msg) -> None:
            if doing := _recapped(message):
                forget()
                heard[message.subject.partition(".")[2], doing.request] = time.monotonic(), doing

        def doings(job: str) -> list[Doing]:
            forget()
            return [doing for (owner, _), (_, doing) in heard.items() if owner == job]

        async with subscribed(self._client, f"{_ROOT}.*", receive):
            yield doings

    async def _send(self, job: str, line: str, headers: dict[str, str] | None) -> None:
        with contextlib.suppress(nats.errors.Error):
            await self._client.publish(f"{_ROOT}.{job}", _sendable(line).encode(), headers=headers)


def _sendable(line: str) -> str:
    return one_line(line).encode(errors="replace").decode()


def _forecast(line: str) -> Forecast | None:
    return Forecast(round(time.monotonic() - line.began), round(line.seconds)) if isinstance(line, Timed) else None


def _recapped(message: Msg) -> Doing | None:
    if not (recap := (message.headers or {}).get(_RECAP)):
        return None
    request, notices, forecast = msgspec.json.decode(recap, type=tuple[int, tuple[str, ...], Forecast | None])
    return Doing(request, readable(message.data), notices, forecast)
