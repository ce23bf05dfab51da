"""Logs, diffs and reports, stored by digest so that events stay small."""

import io
from collections.abc import AsyncIterator

from nats.aio.client import Client

from kfc_bus.objects import Objects
from kfc_bus.service import blob_of
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.values import Blob

BUCKET = "KFC_BLOBS"


class Shelf(Objects):
    def __init__(self, client: Client) -> None:
        super().__init__(client, BUCKET)

    async def has(self, blob: Blob) -> bool:
        return bool(await self.find(blob.digest))

    async def put(self, data: bytes) -> Blob:
        blob = blob_of(data)
        if not (stored := await self.find(blob.digest)):
            await self.write(blob.digest, io.BytesIO(data), stored)
        return blob

    async def get(self, blob: Blob) -> bytes:
        if not (stored := await self.find(blob.digest)):
            raise InfrastructureError(f"object {blob.digest} is missing from the store", retryable=False)
        data = b"".join([chunk async for chunk in self.read(stored)])
        if blob_of(data) != blob:
            raise InfrastructureError(f"object {blob.digest} is damaged in the store", retryable=False)
        return data

    def each(self) -> AsyncIterator[Blob]:
        return (Blob(stored.name, stored.size) async for stored in self.listing())
