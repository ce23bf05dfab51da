"""What lasts for one block: a subscription, or a task."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription


@contextlib.asynccontextmanager
async def subscribed(
    client: Client, subject: str, receive: Callable[[Msg], Awaitable[None]] | None = None
) -> AsyncIterator[Subscription]:
    subscription = await client.subscribe(subject, cb=receive)
    try:
        yield subscription
    finally:
        with contextlib.suppress(nats.errors.Error):
            await subscription.unsubscribe()


@contextlib.contextmanager
def meanwhile(work: Coroutine[None, None, None]) -> Iterator[None]:
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()
