"""Running one piece of work beside another."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def alongside(background: Coroutine[Any, Any, None], foreground: Awaitable[T]) -> T:
    """Run `background` for as long as `foreground` takes. If either raises, both stop."""
    helper, main = asyncio.ensure_future(background), asyncio.ensure_future(foreground)
    try:
        await asyncio.wait([helper, main], return_when=asyncio.FIRST_COMPLETED)
        if helper.done():
            helper.result()
        return await main
    finally:
        await ended(helper, main)


async def ended(*tasks: asyncio.Future[Any]) -> None:
    """Cancel them. They must get to stop their guests and remove their files, however often we are cancelled."""
    for task in tasks:
        task.cancel()
    outcome = asyncio.gather(*tasks, return_exceptions=True)
    cancelled = None
    while not outcome.done():
        try:
            await asyncio.shield(outcome)
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled
