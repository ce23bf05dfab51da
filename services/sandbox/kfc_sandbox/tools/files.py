"""A file and its lines, as the tools that take a path see them."""

import contextlib
import errno
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kfc_sandbox.tools.encodings import encoding_of
from kfc_schemas.errors import BadCall
from kfc_text.decoding import split_mark, with_mark
from kfc_text.showing import readable
from kfc_workspace.workspace import Workspace

_MAX_FILE_BYTES = 64 << 20
_MAX_LINE_CHARS = 2000
_PATH_FAULTS = {errno.EACCES, errno.EINVAL, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.ENOENT, errno.ENOTDIR}


@contextlib.contextmanager
def blaming(path: str) -> Iterator[None]:
    """A bad path is the model's mistake. A full disk is not."""
    try:
        yield
    except OSError as error:
        if error.errno not in _PATH_FAULTS:
            raise
        raise BadCall(f"{path}: {error.strerror}.") from None


@dataclass(frozen=True)
class TextFile:
    body: bytes
    """Without a byte order mark. UTF-16 and UTF-32 have become UTF-8; any other bytes are as stored."""
    mark: bytes = b""

    @classmethod
    def read(cls, workspace: Workspace, path: str) -> "TextFile":
        if workspace.size(path) > _MAX_FILE_BYTES:
            raise BadCall(f"{path} is larger than {_MAX_FILE_BYTES >> 20} MiB. Use bash.")
        return cls(*split_mark(workspace.read(path)))

    def encoded(self, text: str) -> bytes:
        """As `body` would hold it."""
        if 4 * self.body.count(0) > len(self.body):
            raise BadCall("This file is binary, or has an encoding such as UTF-16 without a mark. Use bash.")
        encoding = "utf-8" if self.mark or text.isascii() else encoding_of(self.body)
        advice = "Keep to ASCII, or write the bytes with bash."
        if encoding is None:
            raise BadCall(f"This file is not UTF-8, and does not declare its encoding. {advice}")
        try:
            return text.encode(encoding)
        except UnicodeEncodeError as error:
            raise BadCall(f"This file's encoding, {encoding}, has no {text[error.start]!r}. {advice}") from None

    def stored(self, body: bytes) -> bytes:
        """Another body, in this file's encoding."""
        return with_mark(body, self.mark)


def split(body: bytes) -> list[bytes]:
    """Only a line feed ends a line, so that the numbers agree with the compiler's and grep's."""
    return body.removesuffix(b"\n").split(b"\n") if body else []


def numbered(lines: Sequence[bytes], first: int, last: int) -> Iterator[str]:
    for number in range(max(first, 1), min(last, len(lines)) + 1):
        text = readable(lines[number - 1].removesuffix(b"\r"))
        excess = len(text) - _MAX_LINE_CHARS
        yield f"{number}:{text[:_MAX_LINE_CHARS]}" + (f"[... {excess} more characters]" if excess > 0 else "")
