"""Reading a JetStream stream, patiently."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Any

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api
from nats.js.errors import NotFoundError

from kfc_bus.lifetimes import subscribed
from kfc_bus.patience import patiently

_MESSAGES = 2000
_QUIET_SECONDS = 5


async def ensure_stream(js: JetStreamContext, stream: str, replicas: int, **config: Any) -> None:
    """One that exists stays as it is, so only whoever comes first needs the right to create it."""
    try:
        await js.stream_info(stream)
    except NotFoundError:
        await js.add_stream(name=stream, storage=api.StorageType.FILE, num_replicas=replicas, **config)


async def message_in(
    js: JetStreamContext, stream: str, seq: int | None = None, subject: str | None = None
) -> api.RawStreamMsg | None:
    """The one at `seq`, or the subject's last. Given both, the subject's first from `seq` on."""
    try:
        return await patiently(lambda: js.get_msg(stream, seq, subject, next=bool(seq and subject)))
    except NotFoundError:
        return None


async def state_of(js: JetStreamContext, stream: str) -> api.StreamState:
    return (await patiently(lambda: js.stream_info(stream))).state


async def stretch(
    client: Client, stream: str, after: int, last: int, subject: str | None = None
) -> AsyncGenerator[Msg, None]:
    """Some of the messages that follow `after`, with no gap. Any trouble, such as the loss of a node, ends it early.

    An ordered consumer would let the server run 32 MiB ahead of us.
    """
    arrived: asyncio.Queue[Msg] = asyncio.Queue()
    config = api.ConsumerConfig(
        deliver_subject=(inbox := client.new_inbox()),
        deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE,
        opt_start_seq=after + 1,
        filter_subject=subject,
        ack_policy=api.AckPolicy.NONE,
        flow_control=True,
        idle_heartbeat=_QUIET_SECONDS,
        inactive_threshold=_QUIET_SECONDS,
        num_replicas=1,
        mem_storage=True,
    )
    async with subscribed(client, inbox, arrived.put) as subscription:
        with contextlib.suppress(TimeoutError, nats.errors.Error):
            await subscription.unsubscribe(limit=_MESSAGES)
            await client.jetstream().add_consumer(stream, config)
            given = 0
            for _ in range(_MESSAGES):
                # A timer costs more than reading a message does.
                message = await _next_in(arrived) if arrived.empty() else arrived.get_nowait()
                if message.subject == inbox:
                    if not message.reply:
                        return
                    # Flow control: the server waits to hear that we have come this far.
                    await client.publish(message.reply)
                    continue
                given += 1
                sequence = message.metadata.sequence
                if sequence.consumer != given or sequence.stream <= after:
                    return
                yield message
                if sequence.stream >= last:
                    return


async def _next_in(arrived: asyncio.Queue[Msg]) -> Msg:
    async with asyncio.timeout(_QUIET_SECONDS):
        return await arrived.get()
