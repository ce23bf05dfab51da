"""What an administrator makes, so that services need no right to, and a queue has a depth before any worker runs."""

from collections.abc import Sequence
from functools import partial

from kfc_bus.connection import Bus, naming_too_many_replicas
from kfc_bus.consumer import Delivery
from kfc_bus.host import consumers_of
from kfc_bus.intake import Intake
from kfc_bus.patience import patiently
from kfc_bus.service import Service
from kfc_bus.shared_checkpoint import SharedCheckpoint

_OURS = ("KFC_", "OBJ_KFC_")


async def provide(bus: Bus, services: Sequence[Service], delivery: Delivery) -> None:
    await patiently(Intake(bus).create)
    await patiently(SharedCheckpoint(bus.log).create_bucket)
    for service in services:
        try:
            for consumer in consumers_of(bus, service, delivery):
                await consumer.open()
        finally:
            await service.close()


async def replicate(bus: Bus, replicas: int) -> dict[str, int]:
    """Each stream's replicas. They are never lowered, as a forgotten setting would drop two copies of the log."""
    js = bus.client.jetstream()
    counts = {}
    for config in (stream.config for stream in await patiently(js.streams_info)):
        if (name := config.name) and name.startswith(_OURS):
            if (config.num_replicas or 1) < replicas:
                with naming_too_many_replicas():
                    config = (await patiently(partial(js.update_stream, config, num_replicas=replicas))).config
            counts[name] = config.num_replicas or 1
    return counts
