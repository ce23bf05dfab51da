"""Replacing known secrets with stand-ins of the same length, so that whatever held one keeps its form."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

MARK = b"hidden"

# Enough to keep a prefix such as `sk-`, which code may check.
_KEPT_BYTES = 4
_LONG = 20


def stand_in(secret: bytes) -> bytes:
    """The digest tells a file's secrets apart, and is too short to confirm a guess."""
    prefix = secret[:_KEPT_BYTES] if len(secret) >= _LONG and secret[:_KEPT_BYTES].isascii() else b""
    return (prefix + MARK + hashlib.sha256(secret).hexdigest()[:4].encode()).ljust(len(secret), b"x")[: len(secret)]


@dataclass(frozen=True)
class Mask:
    secrets: frozenset[bytes] = frozenset()

    def __call__(self, data: bytes) -> bytes:
        for secret, shown in self._pairs:
            data = data.replace(secret, shown)
        return data

    def text(self, text: str) -> str:
        return self(text.encode(errors="surrogatepass")).decode(errors="surrogatepass") if self.secrets else text

    def stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Also finds a secret that spans two chunks."""
        held = b""
        for chunk in chunks:
            whole = self(held + chunk)
            cut = min(len(held), max(len(whole) - self._longest, 0))
            if cut:
                yield whole[:cut]
            held = whole[cut:]
        yield held

    def undo(self, data: bytes, *, found_in: bytes) -> bytes:
        """Only stand-ins that were there before count, so that a patch cannot ask for a secret by guessing."""
        for secret, shown in self._pairs:
            if shown in found_in:
                data = data.replace(shown, secret)
        return data

    def plus(self, secrets: Iterable[bytes]) -> "Mask":
        return Mask(self.secrets.union(secrets))

    @cached_property
    def id(self) -> str:
        """For the name of something that was made with this mask. Empty if it hides nothing."""
        return hashlib.sha256(b"\0".join(sorted(self.secrets))).hexdigest()[:8] if self.secrets else ""

    @cached_property
    def _pairs(self) -> list[tuple[bytes, bytes]]:
        """Longest first, as one may hold another. With NULs in between, a secret is in UTF-16 of either order."""
        plain = [(secret, stand_in(secret)) for secret in sorted(self.secrets, key=lambda each: (-len(each), each))]
        return plain + [(_widened(secret), _widened(shown)) for secret, shown in plain]

    @cached_property
    def _longest(self) -> int:
        return 2 * max(map(len, self.secrets), default=0)


def _widened(text: bytes) -> bytes:
    return b"\0".join(bytes([byte]) for byte in text)
