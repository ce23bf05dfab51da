import asyncio

import pytest

from kfc_runtime.waking import waking_timeout


async def test_time_for_which_we_were_stopped_does_not_count(monkeypatch):
    loop = asyncio.get_running_loop()
    time = loop.time
    async with waking_timeout(60) as clock:
        monkeypatch.setattr(loop, "time", lambda: time() + 3600)
        await asyncio.sleep(0.01)
    assert clock.was_stopped


async def test_other_time_does():
    with pytest.raises(TimeoutError):
        async with waking_timeout(0.01):
            await asyncio.Event().wait()
