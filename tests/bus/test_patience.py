import asyncio

import pytest
from nats.js.errors import BadRequestError

from kfc_bus.patience import patiently


async def test_a_cancellation_that_coincides_with_the_answer_is_not_lost():
    answer = asyncio.get_running_loop().create_future()
    asking = asyncio.create_task(patiently(lambda: asyncio.wait_for(answer, 100)))
    await asyncio.sleep(0)
    answer.set_result("done")
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking


async def test_a_cancelled_task_can_still_ask_while_it_cleans_up():
    answers = []

    async def work():
        try:
            await asyncio.Event().wait()
        finally:
            answers.append(await patiently(lambda: asyncio.sleep(0, "done")))

    working = asyncio.create_task(work())
    await asyncio.sleep(0)
    working.cancel()
    await asyncio.wait([working])
    assert answers == ["done"]


@pytest.mark.parametrize(
    ("code", "words"), [(10164, "wrong last sequence"), (10005, "no suitable peers for placement, peer offline")]
)
async def test_a_write_that_meets_a_rivals_in_flight_or_a_server_away_is_tried_again(code, words):
    refusals = [BadRequestError(code=400, err_code=code, description=words)]

    async def write():
        if refusals:
            raise refusals.pop()
        return "stored"

    assert await patiently(write) == "stored"
