"""From a file's bytes to text. A byte order mark is obeyed and dropped; without one it is UTF-8. Nothing is guessed."""

import codecs
import contextlib
from collections.abc import Iterable, Iterator

import webencodings

_WIDE = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def decode(data: bytes, errors: str = "backslashreplace") -> str:
    text: str = webencodings.decode(data, webencodings.UTF8, errors)[0]
    return text


def iter_decode(chunks: Iterable[bytes]) -> Iterator[str]:
    text: Iterator[str] = webencodings.iter_decode(chunks, webencodings.UTF8, "backslashreplace")[0]
    return text


def as_utf8(data: bytes) -> bytes:
    """Bytes that are not UTF-8 stay as they are, as a patch or an edit needs. UTF-16 that is cut short raises."""
    return decode(data, "surrogateescape").encode(errors="surrogateescape")


def split_mark(data: bytes) -> tuple[bytes, bytes]:
    """The body and its mark, which `with_mark` joins again. UTF-16 and UTF-32 become UTF-8, unless they are damaged."""
    for mark, encoding in _WIDE.items():
        if data.startswith(mark):
            with contextlib.suppress(UnicodeError):
                return data.removeprefix(mark).decode(encoding).encode(), mark
    return (data[3:], data[:3]) if data.startswith(codecs.BOM_UTF8) else (data, b"")


def with_mark(body: bytes, mark: bytes) -> bytes:
    return mark + (body.decode().encode(_WIDE[mark]) if mark in _WIDE else body)
