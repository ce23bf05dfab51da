"""Riding out a server restart or a leader election."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import nats.errors
from nats.js.errors import APIError, NoStreamResponseError, ServiceUnavailableError

from kfc_schemas.errors import InfrastructureError

T = TypeVar("T")

# A cluster elects a new stream leader in 5 to 8 s.
PATIENCE_SECONDS = 30.0

_UNAVAILABLE = 503
_WRONG_LAST_SEQUENCE = 10071
# From 2.11, a cluster's answer while a rival's write is in flight. That write may yet fail, so it is no conflict.
_RIVAL_IN_FLIGHT = 10164
# A failed write, then the limits of the account, the server and its disk.
_CANNOT_STORE = (10077, 10002, 10023, 10047)


class BusUnavailable(InfrastructureError):
    """It says nothing of the work that needed the bus."""


class StorageFull(InfrastructureError):
    """The server's disk is full, or it has reached a limit on storage."""


def is_conflict(error: Exception) -> bool:
    """A write was refused because its subject holds something other than what the writer expected."""
    return isinstance(error, APIError) and (
        error.err_code == _WRONG_LAST_SEQUENCE or "per subject" in (error.description or "")
    )


async def patiently(operation: Callable[[], Awaitable[T]]) -> T:
    """Repeat an idempotent operation while the server is away."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return await _cancellable(operation())
        except APIError as error:
            if error.err_code in _CANNOT_STORE:
                cause = f"{error.description}; check its disk and its storage limits"
                raise StorageFull(
                    f"the NATS server cannot store data, as its storage is full or failing: {cause}"
                ) from error
            is_away = error.code == _UNAVAILABLE or isinstance(error, ServiceUnavailableError)
            # A new stream has no place while one of its servers restarts.
            is_away = is_away or "peer offline" in (error.description or "")
            if not is_away and error.err_code != _RIVAL_IN_FLIGHT:
                raise
            cause = error.description or "JetStream is unavailable"
        except (TimeoutError, NoStreamResponseError, nats.errors.NoRespondersError):
            cause = "no answer"
        except (nats.errors.ConnectionReconnectingError, nats.errors.OutboundBufferLimitError):
            cause = "connection lost"
        if time.monotonic() > deadline:
            raise BusUnavailable(f"the NATS server has been unavailable for {PATIENCE_SECONDS:.0f} s: {cause}")
        await asyncio.sleep(0.25)


async def stop(*tasks: asyncio.Task[Any]) -> None:
    """Cancel them until they end, for the reason that `_cancellable` gives."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=0.1)


async def _cancellable(operation: Awaitable[T]) -> T:
    """Before Python 3.12, wait_for (which nats-py uses) drops a cancellation that coincides with its result."""
    task = asyncio.current_task()
    assert task
    cancellations = task.cancelling()
    try:
        return await operation
    finally:
        if task.cancelling() > cancellations:
            raise asyncio.CancelledError
