"""From a file's bytes to text: compression, encodings, line ends and terminal colours."""

import io
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

from kfc_schemas.errors import BadInput
from kfc_schemas.sizes import MAX_LOG_BYTES
from kfc_text.decoding import iter_decode

MAX_BYTES = MAX_LOG_BYTES
"""The most that one input may hold, after decompression."""
MAX_LINE = 1 << 20
"""A longer line is split, so that a file without line ends needs no more memory than any other."""

_CHUNK = 1 << 18
_GZIP = b"\x1f\x8b\x08"
_OTHER_FORMATS = {
    b"\xfd7zXZ\x00": "compressed with xz; unpack it with `xz -dc`",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it with `zstd -dc`",
    b"BZh91AY&SY": "compressed with bzip2; unpack it with `bzip2 -dc`",
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"\x7fELF": "an ELF file, not a log",
    b"LPKSHHRH": "a binary journal; print it with `journalctl -k --file`",
}
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)|[()][0-B]|[78=>c])")
# A serial line turns \n into \r\n, and a terminal on top of it into \r\r\n.
_LINE_END = re.compile(r"\r{1,8}\n|\n\r(?![\r\n])|\r")


class TooLarge(BadInput):
    pass


def decode(data: bytes, limit: int = MAX_BYTES) -> str:
    """Return the text, with `\\n` line ends. A byte that is not UTF-8 is shown as `\\xNN`."""
    return "".join(_blocks(_chunks(io.BytesIO(data), limit)))


def program_text(data: bytes) -> str:
    """For whoever reads a reproducer."""
    return "(a compiled program, without its source)" if data.startswith(b"\x7fELF") else decode(data)


def read_lines(file: IO[bytes]) -> Iterator[str]:
    """`decode` for a file of any size: yield its lines, many at a time and without the last one's end."""
    return (block.removesuffix("\n") for block in read_blocks(file))


def read_blocks(file: IO[bytes]) -> Iterator[str]:
    """The text in pieces. Only the last, or a part of a very long line, does not end at a line end."""
    chunks = _chunks(file, MAX_BYTES)
    head = next(chunks, b"")
    for magic, problem in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise BadInput(f"it is {problem}")
    yield from _blocks(chain([head], chunks))


def unpacks_to_more(file: IO[bytes], limit: int) -> bool:
    """Keeps nothing in memory. Damaged data counts as far as it goes: the damage is for its reader to name."""
    try:
        for _ in _chunks(file, limit):
            pass
    except BadInput as error:
        return isinstance(error, TooLarge)
    return False


def too_large(limit: int = MAX_BYTES) -> BadInput:
    return TooLarge(f"it is larger than the limit of {limit >> 20} MiB; pass the part around the crash")


def tidy(text: str) -> str:
    """Unify line ends, and drop colours, byte order marks and the NULs that a power cut leaves in a log."""
    text = _without_nuls(text).replace("\ufeff", "")
    if "\x1b" in text:
        text = _ESCAPES.sub("", text)
    if "\r" in text:
        plain = text.replace("\r\n", "\n")
        text = _LINE_END.sub("\n", text) if "\r" in plain else plain
    return text


def _without_nuls(text: str) -> str:
    """`in` is many times quicker than a `replace` that finds nothing."""
    return text.replace("\0", "") if "\0" in text else text


def _chunks(file: IO[bytes], limit: int) -> Iterator[bytes]:
    head = file.read(_CHUNK)
    chunks: Iterable[bytes] = chain([head], iter(lambda: file.read(_CHUNK), b""))
    size = 0
    for chunk in _gunzip(chunks) if head.startswith(_GZIP) else chunks:
        size += len(chunk)
        if size > limit:
            raise too_large(limit)
        if chunk:
            yield chunk


def _gunzip(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Unlike `gzip.open`, keep what a cut-off file holds: the machine may have died while writing it."""
    stream = zlib.decompressobj(wbits=31)
    for data in chunks:
        while data:
            if stream.eof:
                stream, data = zlib.decompressobj(wbits=31), data.lstrip(b"\x00")
                continue
            try:
                yield stream.decompress(data, _CHUNK)
            except zlib.error as error:
                raise BadInput(f"its gzip data is damaged ({error})") from None
            data = stream.unused_data if stream.eof else stream.unconsumed_tail
    yield stream.flush()


def _blocks(chunks: Iterator[bytes]) -> Iterator[str]:
    """Yield tidy text in pieces that end at a line end."""
    # Logs are ASCII, so without its NULs UTF-32 reads as UTF-16, and unmarked UTF-16 as UTF-8.
    head = next(chunks, b"").removeprefix(b"\0\0")
    rest = ""
    for chunk in iter_decode(chain([head], chunks)):
        text = rest + _without_nuls(chunk)
        # The last line end may be the first half of a pair, so it waits for the next chunk.
        body = text.rstrip("\r\n")
        end = max(body.rfind("\n"), body.rfind("\r")) + 1
        if not end and len(text) > MAX_LINE:
            end = len(text)
        rest = text[end:]
        if end:
            yield tidy(text[:end])
    if rest := tidy(rest):
        yield rest
