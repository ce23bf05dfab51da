"""Queue depths. The agent reports them all, since a queue is deepest when its own service has no replica."""

import asyncio
import contextlib

import nats.errors
from nats.js import JetStreamContext
from opentelemetry import metrics

from kfc_bus.log import STREAM
from kfc_schemas.address import Queue

_SECONDS_BETWEEN_READINGS = 5
_QUEUES = [queue for queue in Queue if queue not in (Queue.CLOCK, Queue.INLINE, Queue.EXTERNAL)]


def measuring() -> bool:
    """Whether anything gets our metrics. Asking by name spares importing the SDK."""
    return type(metrics.get_meter_provider()).__module__.startswith("opentelemetry.sdk.")


async def report_depths(js: JetStreamContext) -> None:
    """Until cancelled. Every replica reports the same figures, so a query takes their maximum."""
    readings: list[metrics.Observation] = []

    metrics.get_meter("kfc_bus").create_observable_gauge(
        "kfc.queue.depth",
        [lambda _options: readings],
        "{request}",
        "Requests that wait for a worker, or that one holds",
    )
    while True:
        readings = [reading for queue in _QUEUES for reading in await _read(js, queue)]
        await asyncio.sleep(_SECONDS_BETWEEN_READINGS)


async def _read(js: JetStreamContext, queue: str) -> list[metrics.Observation]:
    """Nothing while the server is away, or before the queue has a consumer."""
    with contextlib.suppress(nats.errors.Error, OSError):
        info = await js.consumer_info(STREAM, queue)
        depths = {"waiting": info.num_pending, "working": info.num_ack_pending}
        return [
            metrics.Observation(depth or 0, {"queue": str(queue), "state": state}) for state, depth in depths.items()
        ]
    return []
