"""A test command's output, in bounded memory, with no result left out."""

import re
from collections.abc import Iterable

from kfc_schemas.sizes import MAX_CAPTURE_BYTES, MAX_RESULT_BYTES
from kfc_text.showing import readable

_LINE_ENDS = 2000
# Each line that a reader of output, or a check of it, could look for. unittest's summary has a blank one.
_MAY_TELL = re.compile(
    r"ok\b|pass|fail|skip|error|test|run|ignored|todo|cancel|bail|time(?:d )?out|interrupt|status|sanitizer|cover"
    r"|\.\.\.|\d\.\.\d|---|===|[▶✔✖﹣⚠]| = [\d.]+ s = |^\w+ \([\w.]+\)$|^\s*$"
)


class Transcript:
    """Output that is too long to keep is cut down to the lines that may tell of a test."""

    def __init__(self, patterns: Iterable[str | None]) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns if pattern]
        self._unread = bytearray()
        self._kept = bytearray()
        self._is_cut = False
        self.is_whole = True
        """False if even those lines were too many."""

    def add(self, chunk: bytes) -> None:
        if not self.is_whole:
            return
        self._unread += chunk
        self._is_cut |= len(self._unread) > MAX_CAPTURE_BYTES
        if self._is_cut:
            *lines, rest = bytes(self._unread).split(b"\n")
            self._unread = bytearray(_shortened(rest))
            for line in lines:
                self._sift(_shortened(line))
            self.is_whole = len(self._kept) <= MAX_RESULT_BYTES

    @property
    def text(self) -> str:
        return readable(bytes(self._kept + self._unread))

    def _sift(self, line: bytes) -> None:
        text = line.decode(errors="replace").removesuffix("\r")
        if _MAY_TELL.search(text.lower()) or any(pattern.search(text) for pattern in self._patterns):
            self._kept += line + b"\n"


def _shortened(line: bytes) -> bytes:
    return line if len(line) <= 2 * _LINE_ENDS else line[:_LINE_ENDS] + line[-_LINE_ENDS:]
