"""Giving the child process an order. It parses what an untrusted guest wrote, so it sees only the order's files."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from kfc_crash.report import Report
from kfc_runtime import telemetry
from kfc_text.showing import one_line
from kfc_validator.kernel.build.patched import Patched
from kfc_validator.kernel.debugger.orders import Answer, Order, Symbolize, files_of
from kfc_validator.storage import Storage
from kfc_workspace.confine import Mount, ReadOnly, Writable, run_confined
from kfc_workspace.threads import in_thread

_CHILD = "kfc_validator.kernel.debugger.child"
_SYMBOLIZE_SECONDS = 120
_ORDER = "/kfc/order"
_PACKAGES = "/kfc/packages"


async def send(storage: Storage, order: Order, seconds: float) -> Answer:
    """A child that dies of what it reads, or runs out of time, gives a failed answer."""
    python, mounts, env = _interpreter()
    inputs = [Path(os.fsdecode(name)).absolute() for name in files_of(order)]
    mounts |= {str(path): ReadOnly(path) for path in inputs if path.exists()}
    async with storage.scratch() as folder:
        file = folder / "order"
        file.write_bytes(msgspec.msgpack.encode(order))
        argv = [str(python), "-P", "-S", "-m", _CHILD, _ORDER]
        finished = await run_confined(argv, mounts=mounts | {_ORDER: Writable(file)}, cwd="/", env=env, timeout=seconds)
        if finished.timed_out:
            return Answer(f"Stopped after {seconds:g} s without an answer.", failed=True, timed_out=True)
        if not finished.ok:
            return Answer(f"The debugger died ({finished.status}): {one_line(finished.text[-300:])}", failed=True)
        try:
            return msgspec.msgpack.decode(file.read_bytes(), type=Answer)
        except msgspec.DecodeError as error:
            return Answer(f"The debugger's answer cannot be read: {error}", failed=True)


def _interpreter() -> tuple[Path, dict[str, Mount], dict[str, str]]:
    """Our Python and its packages. Of `sys.path`, the rest may be anything, such as the current folder."""
    python = Path(sys.executable).resolve()
    # By name, since a `.pth` file may have added the folder of another environment.
    folders = [Path(entry).resolve() for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")]
    own = [package for entry in filter(None, sys.path) for package in Path(entry).resolve().glob("kfc_*/")]
    library = Path(sys.base_prefix, sys.platlibdir).resolve()
    mounts: dict[str, Mount] = {str(path): ReadOnly(path) for path in (python, library, *folders) if path.exists()}
    mounts |= {f"{_PACKAGES}/{package.name}": ReadOnly(package) for package in reversed(own) if package.is_dir()}
    search = os.pathsep.join([_PACKAGES, *map(str, folders)])
    return python, mounts, {"PYTHONPATH": search, "LD_LIBRARY_PATH": str(library)}


async def symbolized(storage: Storage, report: Report, vmlinux: Path, objects: Sequence[Path] | None = None) -> Report:
    """A report that cannot be symbolized, as under a config without debug info, is still good as it is."""
    rebuilt = None if objects is None else tuple(map(os.fsencode, objects))
    answer = await send(storage, Symbolize(os.fsencode(vmlinux), report, rebuilt), _SYMBOLIZE_SECONDS)
    if answer.report is None:
        telemetry.log.info("a report stays raw", reason=answer.text)
    return answer.report or report


async def symbolized_on(storage: Storage, report: Report, kernel: Patched) -> Report:
    if not kernel.base.has_debug_info:
        return report
    rebuilt = await in_thread(kernel.rebuilt_objects) if kernel.diff else None
    return await symbolized(storage, report, kernel.base.vmlinux, rebuilt)
