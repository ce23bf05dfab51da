"""Reading an HTTP body in bounded memory. A client's own decoder unpacks each chunk whole, whatever its size."""

import zlib
from collections.abc import AsyncIterable

from kfc_schemas.sizes import in_units

ACCEPTED = {"Accept-Encoding": "gzip"}

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class BadBody(Exception):
    pass


async def read_body(raw: AsyncIterable[bytes], encoding: str, limit: int, name: str) -> bytes:
    """`encoding` is the header Content-Encoding. The limit holds before unpacking, and after."""
    too_large = BadBody(f"{name} is larger than the limit of {in_units(limit)}")
    body = bytearray()
    async for chunk in raw:
        body += chunk
        if len(body) > limit:
            raise too_large
    if encoding.strip().lower() not in ("gzip", "x-gzip", "deflate"):
        return bytes(body)
    try:
        unpacked = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(body, limit + 1)
    except zlib.error as error:
        raise BadBody(f"{name} cannot be unpacked ({error})") from None
    if len(unpacked) > limit:
        raise too_large
    return unpacked
