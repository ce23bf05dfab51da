"""Running untrusted commands under bubblewrap: no network, no home folder, no keys, none of our environment."""

import contextlib
import os
import re
import selectors
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import BinaryIO

from kfc_runtime.limits import DiskGuard, Limits, watched
from kfc_runtime.process import Argv, Finished, Listener, require_program, run
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.sizes import GIB, in_units
from kfc_text.showing import one_line
from kfc_workspace.footprint import exceeds
from kfc_workspace.threads import in_thread


@dataclass(frozen=True)
class Overlay:
    """Changes go to `upper`. One overlay must not be mounted twice at once."""

    lowers: tuple[Path, ...]
    """Topmost first, as overlayfs lists them: a file in an earlier folder hides one in a later."""
    upper: Path
    work: Path

    @classmethod
    def kept_in(cls, folder: Path, *lowers: Path) -> "Overlay":
        """Makes its own two folders there, if they are missing."""
        for name in ("upper", "work"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        return cls(lowers, folder / "upper", folder / "work")


@dataclass(frozen=True)
class ReadOnly:
    path: Path


@dataclass(frozen=True)
class Writable:
    path: Path


@dataclass(frozen=True)
class Disposable:
    """A folder that can be written to, though nothing of that outlasts the command."""

    path: Path


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Empty:
    """A new folder, which hides what was there."""


Mount = Overlay | ReadOnly | Writable | Disposable | Link | Empty

ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin",
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "TERM": "dumb",
}

_EXIT_SECONDS = 5
_NOBODY = "65534"
_ISOLATION = ("--unshare-all", "--hostname", "kfc", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
_TEMPORARY = ("/tmp", "/var/tmp")
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
_ETC = ("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "passwd", "group", "os-release")

# Whatever comes before this mark is bubblewrap's own. The shell stays as process 1: when that ends, the kernel
# kills all that the command left running, before we go on to read the files. If we were killed while the sandbox was
# being made, the mark cannot be written and the command never starts.
_STARTED = b"\x02kfc\x03"
# Should the machine run out of memory first, the kernel is to kill the command and not the log's server.
_LAUNCHER = ("/bin/sh", "-c", r'echo 1000 >/proc/self/oom_score_adj; printf "\002kfc\003" && "$@"; exit $?', "sh")


async def run_confined(
    argv: Argv,
    *,
    mounts: Mapping[str, Mount],
    cwd: str,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    on_output: Listener | None = None,
    pass_fds: Sequence[int] = (),
    nesting: bool = False,
    as_root: bool = False,
    root: Path = Path("/"),
    limits: Limits | None = None,
) -> Finished:
    """`mounts` maps paths in the sandbox to what appears there; `env` adds to `ENVIRONMENT`. /tmp starts empty.

    With `nesting` the command can start a sandbox of its own, which root cannot once it has no capabilities.
    With `as_root` our files look like root's, though the command has no more rights.
    The system's programs and libraries are those under `root`.
    A command that takes too much memory is killed. One that leaves too little of a disk raises `DiskAtRisk`.
    """
    limits = limits or Limits.for_validation()
    written = [mount.upper for mount in mounts.values() if isinstance(mount, Overlay)]
    written += [mount.path for mount in mounts.values() if isinstance(mount, Writable)]
    disks = [DiskGuard(folder, limits) for folder in written if folder.exists()]
    command: list[str | Path] = ["bwrap", *sandbox_options(mounts, env, root, limits.memory)]
    if largest := min((disk.largest_file for disk in disks if disk.largest_file), default=None):
        command = [require_program("prlimit"), f"--fsize={largest}", "--", require_program("bwrap"), *command[1:]]
    if nesting and os.geteuid() == 0:
        command += ["--uid", _NOBODY, "--gid", _NOBODY]
    elif as_root:
        command += ["--uid", "0", "--gid", "0"]
    with open(os.memfd_create("info"), "rb", 0) as info:
        command += ["--info-fd", str(info.fileno()), "--chdir", cwd, "--", *_LAUNCHER, *argv]
        sandbox = _Sandbox(info.fileno(), mounts, limits.memory, on_output)
        running = run(
            command, env={}, cwd=Path("/"), timeout=timeout, on_output=sandbox.hear, pass_fds=[info.fileno(), *pass_fds]
        )
        try:
            finished = await watched(running, sandbox.limit_memory, *(disk.check for disk in disks))
        finally:
            await sandbox.gone()
    _, started, output = finished.output.partition(_STARTED)
    if not started and not finished.timed_out:
        cause = one_line(finished.text) or f"exit status {finished.status}"
        raise InfrastructureError(f"the sandbox did not start: {cause}; `kfcctl doctor` says what it needs")
    if sandbox.ran_out:
        note = f"\n[killed: out of memory at the limit of {in_units(limits.memory)}, KFC_SANDBOX_MEMORY]\n".encode()
        if on_output:
            on_output(note)
        return Finished(128 + signal.SIGKILL, output + note)
    return replace(finished, output=output)


def sandbox_options(
    mounts: Mapping[str, Mount], env: Mapping[str, str] | None = None, root: Path = Path("/"), memory: int = GIB
) -> list[str | Path]:
    options: list[str | Path] = [*_ISOLATION, "--as-pid-1", "--proc", "/proc", "--dev", "/dev"]
    for place in _TEMPORARY:
        options += ["--size", str(memory), "--tmpfs", place]
    options += _host_options(root)
    for place in sorted(mounts):
        options += _mount_options(place, mounts[place])
    for name, value in (ENVIRONMENT | dict(env or {})).items():
        options += ["--setenv", name, value]
    return [*options, "--remount-ro", "/"]


def system_paths() -> list[Path]:
    """All that a command sees of this machine, read-only. Some may not exist."""
    return [*map(Path, _SYSTEM), *(Path("/etc", name) for name in _ETC)]


def hidden_paths() -> list[str]:
    """Folders among those that appear empty. People keep repositories there, with their keys and later commits."""
    return [place for place in ("/usr/src", "/usr/local/src") if os.path.isdir(place) and not os.path.islink(place)]


def is_system(path: Path) -> bool:
    """Whether every command sees it as it is on this machine."""
    return any(map(path.is_relative_to, system_paths())) and not any(map(path.is_relative_to, hidden_paths()))


class _Sandbox:
    """One that runs, as seen from outside."""

    def __init__(self, info: int, mounts: Mapping[str, Mount], memory: int, on_output: Listener | None) -> None:
        self._info, self._memory, self._on_output = info, memory, on_output
        in_memory = (place for place, mount in mounts.items() if isinstance(mount, Disposable | Empty))
        self._in_memory = {*({"/dev", *_TEMPORARY, *hidden_paths()} - mounts.keys()), *in_memory}
        self._before = bytearray()
        self._started = False
        self._first: BinaryIO | None = None
        self.ran_out = False

    def hear(self, chunk: bytes) -> None:
        if not self._started:
            self._before.extend(chunk)
            self._started = _STARTED in self._before
            chunk = bytes(self._before).partition(_STARTED)[2]
        if chunk and self._on_output:
            self._on_output(chunk)

    def limit_memory(self) -> None:
        # Until the command has started, the sandbox's root may still be ours.
        first = self._first_process() if self._started else None
        if first and not _has_ended(first, 0) and exceeds(self._pid, self._in_memory, self._memory):
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(first.fileno(), signal.SIGKILL)
                self.ran_out = True

    async def gone(self) -> None:
        """Killing bubblewrap only starts the sandbox's end. Its process 1 is the last to go."""
        if first := self._first_process():
            with first:
                await in_thread(_has_ended, first, _EXIT_SECONDS)

    def _first_process(self) -> BinaryIO | None:
        if self._first is None and (found := re.search(rb'"child-pid": (\d+)', os.pread(self._info, 4096, 0))):
            self._pid = int(found[1])
            with contextlib.suppress(OSError):
                self._first = open(os.pidfd_open(self._pid), "rb", 0)  # noqa: SIM115
        return self._first


def _has_ended(process: BinaryIO, within: float) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(process, selectors.EVENT_READ)
        return bool(selector.select(within))


@cache
def _host_options(root: Path) -> tuple[str, ...]:
    options = []
    for place in system_paths():
        source = root / place.relative_to("/")
        # Under another root, a link would lead to this machine's files.
        if source.is_symlink() and (str(place) in _SYSTEM or source != place):
            options += ["--symlink", os.fspath(source.readlink()), str(place)]
        elif source.exists():
            options += ["--ro-bind", str(source), str(place)]
    for hidden in hidden_paths() if root == Path("/") else ():
        options += ["--tmpfs", hidden]
    return tuple(options)


def _mount_options(place: str, mount: Mount) -> list[str | Path]:
    match mount:
        case Overlay(lowers, upper, work):
            sources = [part for lower in reversed(lowers) for part in ("--overlay-src", str(lower.absolute()))]
            return [*sources, "--overlay", upper.absolute(), work.absolute(), place]
        case ReadOnly(path):
            return ["--ro-bind", path.absolute(), place]
        case Writable(path):
            return ["--bind", path.absolute(), place]
        case Disposable(path):
            return ["--overlay-src", path.absolute(), "--tmp-overlay", place]
        case Link(target):
            return ["--symlink", target, place]
        case Empty():
            return ["--tmpfs", place]
