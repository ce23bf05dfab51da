"""What `--vmlinux` adds to a command. drgn is loaded only once it is needed."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from kfc_crash.dumps import formats
from kfc_crash.dumps.values import Overview
from kfc_crash.report import Report
from kfc_crash.vmlinux import Vmlinux
from kfc_schemas.errors import BadInput

if TYPE_CHECKING:
    from kfc_crash.symbols import Symbolizer


def _note(line: str) -> None:
    # This loads the bus, which triage has no other use for.
    from kfc.progress import note

    note(line)


class DebugInfo:
    def __init__(self, path: Path, tell: Callable[[str], None] = _note) -> None:
        self.vmlinux = Vmlinux.read(path)
        self._tell = tell
        self._noted: set[str] = set()

    def symbolize(self, report: Report) -> Report:
        report, strangers = self._symbolizer.symbolize(report)
        if new := [name for name in strangers if name not in self._noted]:
            self._noted.update(new)
            self._tell(f"{self.vmlinux.path} may be another build; it differs in, and leaves raw: {', '.join(new)}")
        return report

    @cached_property
    def _symbolizer(self) -> "Symbolizer":
        from kfc_crash.symbols import Symbolizer

        return Symbolizer(self.vmlinux)


def read_dump(path: Path, debug_info: DebugInfo | None) -> Overview:
    formats.require_readable_format(path)
    if debug_info is None:
        release = formats.release(path)
        kernel = f"Linux {release}" if release else "the kernel that crashed"
        raise BadInput(f"it is a memory dump; give --vmlinux FILE, the vmlinux of {kernel} with its debug info")
    from kfc_crash.dumps.reading import Dump

    return Dump(path, debug_info.vmlinux).overview()
