"""A NATS object store, read and written so that a leader election loses nothing.

The format is the standard one. nats-py's own `put` deletes an object's chunks when the answer to its last write is
lost, even if that write was stored, and its `get` waits for ever on a consumer that died with its node.
"""

import base64
import contextlib
import hashlib
import secrets
from collections.abc import AsyncIterator
from functools import partial
from typing import IO, Any

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.js import api
from nats.js.errors import NotFoundError

from kfc_bus.patience import is_conflict, patiently
from kfc_bus.streams import message_in, state_of

_CHUNK_BYTES = 128 << 10


class Stored(msgspec.Struct, frozen=True):
    """The part of an object's description that we use. It is false if there is no such object."""

    name: str = ""
    size: int = 0
    nuid: str = ""
    chunks: int = 0
    description: str | None = None
    deleted: bool = False
    seq: int = 0

    def __bool__(self) -> bool:
        return bool(self.seq) and not self.deleted


class Objects:
    def __init__(self, client: Client, bucket: str) -> None:
        self._js = client.jetstream()
        self._bucket = bucket
        self._stream = f"OBJ_{bucket}"

    async def create_bucket(self, replicas: int, kept_seconds: float | None = None) -> None:
        try:
            await self._js.object_store(self._bucket)
        except NotFoundError:
            config = api.ObjectStoreConfig(storage=api.StorageType.FILE, replicas=replicas, ttl=kept_seconds)
            await self._js.create_object_store(self._bucket, config)

    async def stored_bytes(self) -> int:
        return (await state_of(self._js, self._stream)).bytes

    async def find(self, name: str) -> Stored:
        """What was last written under the name, which may be the mark of its deletion."""
        return await self._described(self._name_subject(name))

    async def listing(self) -> AsyncIterator[Stored]:
        """All that were there at the start. One that is written again meanwhile may come twice."""
        stored = Stored()
        while (stored := await self._described(f"$O.{self._bucket}.M.>", stored.seq + 1)).seq:
            if stored:
                yield stored

    async def read(self, stored: Stored) -> AsyncIterator[bytes]:
        """Ends early if the object is replaced meanwhile, so the caller must check what it got."""
        seq = 0
        for _ in range(stored.chunks):
            raw = await message_in(self._js, self._stream, seq + 1, self._chunk_subject(stored.nuid))
            if raw is None or raw.seq is None:
                return
            seq = raw.seq
            yield raw.data or b""

    async def write(self, name: str, source: IO[bytes], over: Stored, description: str = "") -> None:
        """Replace `over`, which is what `find` gave. Of writers who race, the first wins."""
        meta = await patiently(lambda: self._write_chunks(source))
        payload = msgspec.json.encode({**meta, "name": name, "bucket": self._bucket, "description": description})
        headers = {api.Header.ROLLUP.value: "sub", api.Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: str(over.seq)}

        async def name_chunks() -> bool:
            try:
                await self._js.publish(self._name_subject(name), payload, headers=dict(headers))
            except nats.errors.Error as error:
                if not is_conflict(error):
                    raise
                winner = await self.find(name)
                if winner.seq in (0, over.seq):
                    raise TimeoutError from error
                return bool(winner.nuid == meta["nuid"])
            return True

        if not await patiently(name_chunks):
            await self._discard(meta["nuid"])
        elif over.nuid:
            await self._discard(over.nuid)

    async def remove(self, name: str) -> None:
        """The name goes first, so that no reader finds an object without its chunks."""
        if (stored := await self.find(name)).seq:
            for subject in (self._name_subject(name), self._chunk_subject(stored.nuid)):
                await patiently(partial(self._js.purge_stream, self._stream, subject=subject))

    async def _write_chunks(self, source: IO[bytes]) -> dict[str, Any]:
        nuid, digest, chunks = secrets.token_hex(11), hashlib.sha256(), 0
        source.seek(0)
        try:
            while chunk := source.read(_CHUNK_BYTES):
                await self._js.publish(self._chunk_subject(nuid), chunk)
                digest.update(chunk)
                chunks += 1
        except nats.errors.Error:
            await self._discard(nuid)
            raise
        return {
            "nuid": nuid,
            "size": source.tell(),
            "chunks": chunks,
            "digest": f"SHA-256={base64.urlsafe_b64encode(digest.digest()).decode()}",
            "options": {"max_chunk_size": _CHUNK_BYTES},
        }

    async def _discard(self, nuid: str) -> None:
        with contextlib.suppress(nats.errors.Error):
            await self._js.purge_stream(self._stream, subject=self._chunk_subject(nuid))

    async def _described(self, subject: str, from_seq: int | None = None) -> Stored:
        if raw := await message_in(self._js, self._stream, from_seq, subject):
            return msgspec.structs.replace(msgspec.json.decode(raw.data or b"{}", type=Stored), seq=raw.seq)
        return Stored()

    def _name_subject(self, name: str) -> str:
        return f"$O.{self._bucket}.M.{base64.urlsafe_b64encode(name.encode()).decode()}"

    def _chunk_subject(self, nuid: str) -> str:
        return f"$O.{self._bucket}.C.{nuid}"
