"""The stream that other programs publish to. They never touch the log or its objects: what passes is copied there."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import msgspec
import nats.errors
import structlog
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import NotFoundError

from kfc_bus import log
from kfc_bus.patience import patiently
from kfc_bus.service import Outlet, blob_of
from kfc_runtime.git_remotes import GitRemotes
from kfc_schemas.address import SUBMISSION, Entry
from kfc_schemas.errors import KfcError
from kfc_schemas.events import CrashSubmitted
from kfc_schemas.intake import (
    ANSWER,
    OBJECT,
    ROOT,
    SUBMIT,
    Answer,
    Reason,
    Rejected,
    SubmissionAccepted,
    admit,
    blobs_in,
    job_for,
)
from kfc_schemas.values import Blob

STREAM = "KFC_INTAKE"
CONSUMER = "intake"
KEPT_DAYS = 7

_ACK_SECONDS = 60
_PAUSE_SECONDS = 5

FileCheck = Callable[[CrashSubmitted, Callable[[Blob], Awaitable[bytes]]], Awaitable[None]]
"""Given a submission and a way to read its files. Raises `Rejected`."""

_log = structlog.get_logger()


def stream_config(replicas: int) -> api.StreamConfig:
    return api.StreamConfig(
        name=STREAM,
        subjects=[f"{ROOT}.>"],
        storage=api.StorageType.FILE,
        num_replicas=replicas,
        max_age=KEPT_DAYS * 24 * 3600,
    )


class Intake:
    def __init__(self, client: Client, outlet: Outlet, check_files: FileCheck | None = None) -> None:
        self._check_files = check_files
        self._client = client
        self._js = client.jetstream()
        self._outlet = outlet
        self._remotes = GitRemotes.load()

    async def serve(self) -> None:
        """Answer submissions until cancelled. Any number of replicas may do so at once."""
        while True:
            try:
                await patiently(self.create)
                await self._pull()
            except (KfcError, nats.errors.Error) as error:
                if self._client.is_closed:
                    raise
                _log.warning("the intake is not served; will try again", problem=str(error))
                await asyncio.sleep(_PAUSE_SECONDS)

    async def create(self) -> None:
        try:
            await self._js.stream_info(STREAM)
        except NotFoundError:
            await self._js.add_stream(stream_config((await self._js.stream_info(log.STREAM)).config.num_replicas or 1))
        config = api.ConsumerConfig(durable_name=CONSUMER, filter_subject=f"{SUBMIT}.>", ack_wait=_ACK_SECONDS)
        await self._js.add_consumer(STREAM, config)

    async def _pull(self) -> None:
        subscription = await self._js.pull_subscribe_bind(durable=CONSUMER, stream=STREAM)
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    await self._answer((await subscription.fetch(1, timeout=_PAUSE_SECONDS))[0])
        finally:
            with contextlib.suppress(nats.errors.Error):
                await subscription.unsubscribe()

    async def _answer(self, message: Msg) -> None:
        key = message.subject.removeprefix(f"{SUBMIT}.")
        answer: Answer
        try:
            try:
                answer = SubmissionAccepted(job=await self._submit(key, message))
            except Rejected as rejected:
                answer = rejected.answer
            await patiently(lambda: self._js.publish(f"{ANSWER}.{key}", msgspec.json.encode(answer)))
        except Exception:
            # Our failure is no fault of the submission, which must neither be lost nor hold up the others.
            _log.exception("cannot answer a submission yet", key=key)
            await message.nak(delay=_PAUSE_SECONDS)
        else:
            _log.info("submission answered", key=key, **msgspec.to_builtins(answer))
            await message.ack()

    async def _submit(self, key: str, message: Msg) -> str:
        job = job_for(key)
        submitted = admit(message.data, self._remotes.allow)
        if await self._outlet.log.at(job, SUBMISSION) is None:
            if self._check_files:
                await self._check_files(submitted, self._assembled)
            for blob in blobs_in(submitted):
                await self._outlet.blobs.put(await self._assembled(blob))
                await message.in_progress()
            if await self._outlet.log.append(job, Entry(SUBMISSION, submitted)):
                return job
        logged = await self._outlet.log.at(job, SUBMISSION)
        if logged and logged.event != submitted:
            raise Rejected(Reason.KEY_REUSED, f"this key made the job {job}, from another submission")
        return job

    async def _assembled(self, blob: Blob) -> bytes:
        data = bytearray()
        while len(data) < blob.size:
            subject = f"{OBJECT}.{blob.digest}.{len(data)}"
            if not (chunk := await self._last(subject)):
                raise Rejected(Reason.MISSING_OBJECT, f"nothing was published to {subject}")
            data += chunk
        if blob_of(whole := bytes(data)) != blob:
            raise Rejected(Reason.DAMAGED_OBJECT, f"the chunks of {blob.digest} have another size or SHA-256")
        return whole

    async def _last(self, subject: str) -> bytes | None:
        try:
            return (await patiently(lambda: self._js.get_last_msg(STREAM, subject))).data
        except NotFoundError:
            return None
