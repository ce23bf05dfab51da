from kfc_bus.host import hosting
from kfc_bus.presence import missing_services
from kfc_bus.service import Service, Worker
from kfc_schemas.address import Address, Entry, Queue, cancellation_of
from kfc_schemas.events import JobCancelled, ToolsRequested


async def test_a_service_is_missing_until_it_is_served_and_once_it_is_gone(bus, submit):
    await submit()
    for queue in (Queue.COMPILER, Queue.EXTERNAL):
        await bus.log.append("j1", Entry(Address(queue, "tools", f"e0-{queue}"), ToolsRequested()))
    job = await bus.log.job("j1")
    assert await missing_services(bus.client, job) == ["agent", "validator"]
    await bus.log.append("j1", Entry(cancellation_of(0), JobCancelled()))
    async with hosting(bus, [Service("validator", [Worker(Queue.COMPILER, None)])]):
        assert await missing_services(bus.client, job) == ["agent"]
    assert await missing_services(bus.client, job) == ["agent", "validator"]
    assert await missing_services(bus.client, await bus.log.job("j1")) == []
