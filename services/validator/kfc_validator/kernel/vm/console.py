"""A guest's serial console, read as it grows."""

import itertools
import re
from typing import IO

from kfc_crash.parser import parse, starts_crash
from kfc_crash.report import Report
from kfc_runtime.process import Capture
from kfc_text.showing import readable

_KEPT_BYTES = 2 << 20
_MAX_LINE = 1 << 16
_HALT = re.compile(r"reboot: (System halted|Power down|Power off|Restarting system)")


def before_report(console: bytes) -> str:
    """Not every report stops the kernel."""
    return "\n".join(itertools.takewhile(lambda line: not starts_crash(line), readable(console).split("\n")))


class Console:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._all = Capture(_KEPT_BYTES)
        self._partial = b""
        self._awaited: dict[str, bool] = {}
        self.crash_line: str | None = None
        self.panicked = False
        self.halted = False

    @property
    def data(self) -> bytes:
        return self._all.value()

    def expect(self, text: str) -> None:
        self._awaited[text] = False

    def saw(self, text: str) -> bool:
        return self._awaited[text]

    def read(self) -> bool:
        """Returns whether the kernel has said anything new. Our programs may go on logging after a report."""
        chunk = self._file.read(_KEPT_BYTES)
        self._all.add(chunk)
        *lines, self._partial = (self._partial[-_MAX_LINE:] + chunk).split(b"\n")
        for line in lines:
            self._note(readable(line).rstrip("\r"))
        return bool(chunk) and not (lines and all(b"kfc: " in line for line in lines))

    def reports(self) -> list[Report]:
        """A crash that the parser can make nothing of is still a crash."""
        reports = parse(readable(self.data))
        if reports or self.crash_line is None:
            return reports
        return [Report(title=re.sub(r"^(\[[^]]*\])* *", "", self.crash_line), kind="unknown", text=self.crash_line)]

    def _note(self, line: str) -> None:
        if self.crash_line is None and starts_crash(line):
            self.crash_line = line
        self.panicked |= "Kernel panic - " in line
        self.halted |= bool(_HALT.search(line))
        for text in self._awaited:
            self._awaited[text] |= text in line
