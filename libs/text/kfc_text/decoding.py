"""From a file's bytes to text. A byte order mark is obeyed and dropped; without one it is UTF-8. Nothing is guessed."""

from collections.abc import Iterable, Iterator

import webencodings


def decode(data: bytes, errors: str = "backslashreplace") -> str:
    text: str = webencodings.decode(data, webencodings.UTF8, errors)[0]
    return text


def iter_decode(chunks: Iterable[bytes]) -> Iterator[str]:
    text: Iterator[str] = webencodings.iter_decode(chunks, webencodings.UTF8, "backslashreplace")[0]
    return text


def as_utf8(data: bytes) -> bytes:
    """Bytes that are not UTF-8 stay as they are, as a patch or an edit needs. UTF-16 that is cut short raises."""
    return decode(data, "surrogateescape").encode(errors="surrogateescape")
