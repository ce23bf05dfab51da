"""Running one piece of work beside another."""

import asyncio
from collections.abc import Awaitable, Coroutine, Iterable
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


async def together(works: Iterable[Coroutine[Any, Any, None]]) -> None:
    """The first failure stops the others, and is raised as it is and not in a group."""
    try:
        async with asyncio.TaskGroup() as group:
            for work in works:
                group.create_task(work)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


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
