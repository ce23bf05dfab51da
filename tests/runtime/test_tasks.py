import asyncio

import pytest

from kfc_runtime.tasks import alongside


async def test_the_background_cleans_up_even_if_we_are_cancelled_while_it_does():
    cleaning, cleaned = asyncio.Event(), []

    async def background():
        try:
            await asyncio.Event().wait()
        finally:
            cleaning.set()
            await asyncio.sleep(0.01)
            cleaned.append(True)

    both = asyncio.create_task(alongside(background(), asyncio.sleep(0)))
    await cleaning.wait()
    both.cancel()
    with pytest.raises(asyncio.CancelledError):
        await both
    assert cleaned
