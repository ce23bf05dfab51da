"""Running something beside a command's own work."""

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
        helper.cancel()
        main.cancel()
        await asyncio.wait([helper, main])
