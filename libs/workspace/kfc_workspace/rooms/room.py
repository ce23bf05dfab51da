"""What every kind of room does."""

import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kfc_runtime.keys import own_mask
from kfc_runtime.limits import Limits
from kfc_runtime.process import Finished, Listener
from kfc_schemas.project import Environment
from kfc_workspace.confine import Overlay
from kfc_workspace.files import is_folder, lstat, parents
from kfc_workspace.layers import MOUNT_POINT
from kfc_workspace.threads import in_thread

REPORT_SUFFIXES = (".xml", ".trx")
MAX_REPORT_BYTES = 64 << 20

_PROJECT_PATH = re.compile(rf"(?<![^:]){MOUNT_POINT}(?![^/:])")


class Room(ABC):
    """A tree and a place to run commands on it, one at a time."""

    root = MOUNT_POINT
    """Where commands see the tree."""
    aside = "/kfc"
    """Where they see `exchange`."""

    def __init__(self, environment: Environment, source: Overlay, scratch: Path, limits: Limits | None = None) -> None:
        self.environment = environment
        self.limits = limits or Limits.for_validation()
        self._mask = own_mask()
        self.source = source
        self.scratch = scratch
        self.exchange = scratch / "exchange"
        (self.exchange / "logs").mkdir(parents=True)
        (self.exchange / "reports").mkdir()
        self._written = source.upper
        self._seen: dict[str, int] = {}

    @property
    def reports(self) -> str:
        return f"{self.aside}/reports"

    def hide(self, secrets: Iterable[bytes]) -> None:
        """From the output and the reports of all further commands."""
        self._mask = self._mask.plus(secrets)

    async def enter(self) -> None:  # noqa: B027
        pass

    async def leave(self) -> None:  # noqa: B027
        pass

    async def keep_changes(self) -> None:  # noqa: B027
        """Makes sure that what commands changed is in the overlay's upper layer."""

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        timeout: float,
        on_output: Listener | None = None,
    ) -> Finished:
        # A shell makes a missing folder or program the command's own failure, and not the room's.
        launcher = ["/bin/sh", "-c", 'cd "$1" && shift && exec "$@"', "sh", f"{self.root}/{cwd}"]
        finished = await self._run([*launcher, *argv], {**self.variables(), **(env or {})}, timeout, on_output)
        # A key can lie in what is installed, as in a virtualenv's `activate`.
        return replace(finished, output=self._mask(finished.output))

    def variables(self) -> dict[str, str]:
        variables = {name: _PROJECT_PATH.sub(lambda _: self.root, v) for name, v in self.environment.variables.items()}
        return variables | {"KFC_LOGS": f"{self.aside}/logs"}

    @abstractmethod
    async def _run(
        self, argv: Sequence[str], env: Mapping[str, str], timeout: float, on_output: Listener | None
    ) -> Finished: ...

    async def forget_reports(self) -> None:
        self._seen = await in_thread(self._report_times)

    async def new_reports(self) -> dict[str, bytes]:
        """Those written since `forget_reports`: in the tree by their relative paths, in `reports` by absolute ones."""
        times = await in_thread(self._report_times)
        return await in_thread(self._read, [path for path in times if self._seen.get(path) != times[path]])

    def _report_times(self) -> dict[str, int]:
        in_tree = plain_files(self._written, REPORT_SUFFIXES)
        return {path: status.st_mtime_ns for path, status in (*in_tree, *plain_files(self.exchange / "reports", ("",)))}

    def _read(self, paths: Sequence[str]) -> dict[str, bytes]:
        found = {}
        for path in map(Path, paths):
            if path.stat().st_size <= MAX_REPORT_BYTES and os.access(path, os.R_OK):
                name = path.relative_to(self._written) if path.is_relative_to(self._written) else path
                found[str(name)] = self._mask(path.read_bytes())
        return found

    def dependencies(self) -> Iterator[tuple[str, Path]]:
        """Each by its path in the tree, unless a patch or a command has put a link or file in its way."""
        for name in self.environment.dependencies:
            place = Path(self.environment.project or "", name)
            way = [*parents(name), name] if place.is_dir() else list(parents(name))
            layers = (self.source.upper, *self.source.lowers)
            found = (lstat(layer / part) for layer in layers for part in way)
            linked = any((layer / name).is_symlink() for layer in layers)
            if place.exists() and not linked and all(status is None or is_folder(status) for status in found):
                yield name, place


def is_python_environment(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg") or os.path.isdir(folder / "conda-meta")


def plain_files(folder: Path, suffixes: tuple[str, ...]) -> Iterator[tuple[str, os.stat_result]]:
    """No link is followed, since untrusted commands wrote here."""
    if folder.is_symlink():
        return
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in ("node_modules", ".git", ".kfc-cache")]
        for path in (f"{parent}/{name}" for name in names if name.endswith(suffixes)):
            if (status := lstat(path)) and stat.S_ISREG(status.st_mode):
                yield path, status
