"""The stream that other programs publish to. They never touch the log or its objects: what passes is copied there."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import msgspec
import nats.errors
from nats.js import api

from kfc_bus.connection import Bus
from kfc_bus.patience import patiently
from kfc_bus.service import blob_of
from kfc_bus.streams import ensure_stream, message_in
from kfc_runtime.git_remotes import GitRemotes
from kfc_runtime.telemetry import log
from kfc_schemas import intake as rules
from kfc_schemas.address import SUBMISSION, Entry
from kfc_schemas.errors import KfcError
from kfc_schemas.events import CrashSubmitted
from kfc_schemas.intake import Reason, Rejected, SubmissionAccepted
from kfc_schemas.values import Blob

if TYPE_CHECKING:
    from faststream.nats.message import NatsMessage

STREAM = "KFC_INTAKE"
CONSUMER = "intake"
KEPT_DAYS = 7

_ACK_SECONDS = 60
_PAUSE_SECONDS = 5

FileCheck = Callable[[CrashSubmitted, Callable[[Blob], Awaitable[bytes]]], Awaitable[None]]
"""Given a submission and a way to read its files. Raises `Rejected`."""


class Intake:
    def __init__(self, bus: Bus, check_files: FileCheck | None = None) -> None:
        self._bus = bus
        self._js = bus.client.jetstream()
        self._check_files = check_files
        self._remotes = GitRemotes.load()

    async def serve(self) -> None:
        """Answer submissions until cancelled. Any number of replicas may do so at once."""
        while True:
            try:
                await patiently(self.create)
                await self._pull()
            except (KfcError, nats.errors.Error) as error:
                if self._bus.client.is_closed:
                    raise
                log.warning("the intake is not served; will try again", problem=str(error))
                await asyncio.sleep(_PAUSE_SECONDS)

    async def create(self) -> None:
        replicas = await self._bus.log.replicas()
        await ensure_stream(self._js, STREAM, replicas, subjects=[f"{rules.ROOT}.>"], max_age=KEPT_DAYS * 24 * 3600)
        config = api.ConsumerConfig(durable_name=CONSUMER, filter_subject=f"{rules.SUBMIT}.>", ack_wait=_ACK_SECONDS)
        await self._js.add_consumer(STREAM, config)

    async def _pull(self) -> None:
        from faststream import AckPolicy
        from faststream.nats import JStream, NatsBroker, PullSub

        broker = NatsBroker(logger=None)
        # The bus's connection has the user's credentials and certificates, and reconnects for ever.
        broker.config.broker_config.connect(self._bus.client)
        subscriber = broker.subscriber(
            f"{rules.SUBMIT}.>",
            stream=JStream(STREAM, declare=False),
            durable=CONSUMER,
            pull_sub=PullSub(batch_size=1),
            ack_policy=AckPolicy.MANUAL,
        )
        try:
            # With a handler, FastStream's own loop would spin for ever once the connection is closed.
            while True:
                with contextlib.suppress(TimeoutError):
                    if message := await subscriber.get_one(timeout=_PAUSE_SECONDS):
                        await self._answer(message)
                    else:
                        # A pull does not say that the consumer is gone or the connection closed. This raises.
                        await self._js.consumer_info(STREAM, CONSUMER)
        finally:
            with contextlib.suppress(nats.errors.Error):
                await subscriber.stop()

    async def _answer(self, message: "NatsMessage") -> None:
        key = message.raw_message.subject.removeprefix(f"{rules.SUBMIT}.")
        answer: rules.Answer
        try:
            try:
                answer = SubmissionAccepted(job=await self._submit(key, message))
            except Rejected as rejected:
                answer = rejected.answer
            await patiently(lambda: self._js.publish(f"{rules.ANSWER}.{key}", msgspec.json.encode(answer)))
        except Exception:
            # Our failure is no fault of the submission, which must neither be lost nor hold up the others.
            log.exception("cannot answer a submission yet", key=key)
            await message.nack(delay=_PAUSE_SECONDS)
        else:
            log.info("submission answered", key=key, **msgspec.to_builtins(answer))
            await message.ack()

    async def _submit(self, key: str, message: "NatsMessage") -> str:
        job = rules.job_for(key)
        submitted = rules.admit(message.body, self._remotes.allow)
        if await self._bus.log.at(job, SUBMISSION) is None:
            if self._check_files:
                await self._check_files(submitted, self._assembled)
            for blob in rules.blobs_in(submitted):
                await self._bus.blobs.put(await self._assembled(blob))
                await message.in_progress()
            if await self._bus.log.append(job, Entry(SUBMISSION, submitted)):
                return job
        logged = await self._bus.log.at(job, SUBMISSION)
        if logged and logged.event != submitted:
            raise Rejected(Reason.KEY_REUSED, f"this key made the job {job}, from another submission")
        return job

    async def _assembled(self, blob: Blob) -> bytes:
        data = bytearray()
        while len(data) < blob.size:
            subject = f"{rules.OBJECT}.{blob.digest}.{len(data)}"
            if not ((chunk := await message_in(self._js, STREAM, subject=subject)) and chunk.data):
                raise Rejected(Reason.MISSING_OBJECT, f"nothing was published to {subject}")
            data += chunk.data
        if blob_of(whole := bytes(data)) != blob:
            raise Rejected(Reason.DAMAGED_OBJECT, f"the chunks of {blob.digest} have another size or SHA-256")
        return whole
