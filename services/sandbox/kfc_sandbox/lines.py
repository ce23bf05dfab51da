"""A file's lines as the model sees them."""

from collections.abc import Iterator, Sequence

from kfc_text.showing import readable

_MAX_LINE_CHARS = 2000


def split(body: bytes) -> list[bytes]:
    """Only a line feed ends a line, so that the numbers agree with the compiler's and grep's."""
    return body.removesuffix(b"\n").split(b"\n") if body else []


def numbered(lines: Sequence[bytes], first: int, last: int) -> Iterator[str]:
    for number in range(max(first, 1), min(last, len(lines)) + 1):
        text = readable(lines[number - 1].removesuffix(b"\r"))
        excess = len(text) - _MAX_LINE_CHARS
        yield f"{number}:{text[:_MAX_LINE_CHARS]}" + (f"[... {excess} more characters]" if excess > 0 else "")
