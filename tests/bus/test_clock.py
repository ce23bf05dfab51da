import pytest

from kfc_bus.clock import NotYet, keep_deadline
from kfc_bus.host import hosting
from kfc_bus.service import Service, Worker
from kfc_schemas.address import Address, Entry, Queue
from kfc_schemas.events import DeadlineSet, WorkFailed
from tests.bus.test_worker import DONE, QUICK, REQUEST, Handler, arrival

CLOCK = Address(Queue.CLOCK, REQUEST.address.stage, REQUEST.address.slot)


async def outcome(bus, submit, handler, seconds):
    await submit()
    await bus.log.append("j1", Entry(CLOCK, DeadlineSet(seconds=seconds)))
    await bus.log.append("j1", REQUEST)
    async with hosting(bus, [Service("test", [Worker("work", handler)], decide=lambda job: [])], delivery=QUICK):
        reply = await arrival(bus)
        if isinstance(reply, WorkFailed) and handler.started.is_set():
            await handler.cancelled.wait()
        return reply


async def test_late_work_fails_and_is_stopped(bus, submit):
    reply = await outcome(bus, submit, Handler(held=True), 0.3)
    assert reply == WorkFailed(kind="infrastructure", message="no answer within 0.3 s")


async def test_work_that_is_in_time_stands(bus, submit):
    assert (await outcome(bus, submit, Handler(), 100)).model == DONE.model


async def test_a_deadline_waits_for_a_request_that_a_killed_agent_has_yet_to_make(bus, submit):
    await submit()
    await bus.log.append("j1", Entry(CLOCK, DeadlineSet(seconds=0)))
    deadline = await bus.log.at("j1", CLOCK)
    with pytest.raises(NotYet):
        await keep_deadline(bus.log, deadline, 2)
    await bus.log.append("j1", REQUEST)
    await keep_deadline(bus.log, deadline, 3)
    assert [asked for asked, _ in (await bus.log.job("j1")).failures] == [REQUEST]
