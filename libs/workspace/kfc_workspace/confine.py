"""Running untrusted commands under bubblewrap: no network, no home folder, no keys, none of our environment."""

import contextlib
import os
import re
import selectors
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from kfc_runtime.process import Argv, Finished, run
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.text import one_line
from kfc_workspace.threads import in_thread


@dataclass(frozen=True)
class Overlay:
    """Changes go to `upper`. One overlay must not be mounted twice at once."""

    lowers: tuple[Path, ...]
    """Topmost first, as overlayfs lists them: a file in an earlier folder hides one in a later."""
    upper: Path
    work: Path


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
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
_ETC = ("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "passwd", "group", "os-release")

# Whatever comes before this mark is bubblewrap's own. The shell stays as process 1: when that ends, the kernel
# kills all that the command left running, before we go on to read the files. If we were killed while the sandbox was
# being made, the mark cannot be written and the command never starts.
_STARTED = b"\x02kfc\x03"
_LAUNCHER = ("/bin/sh", "-c", r'printf "\002kfc\003" && "$@"; exit $?', "sh")


async def run_confined(
    argv: Argv,
    *,
    mounts: Mapping[str, Mount],
    cwd: str,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    on_output: Callable[[bytes], None] | None = None,
    pass_fds: Sequence[int] = (),
    nesting: bool = False,
    as_root: bool = False,
    root: Path = Path("/"),
) -> Finished:
    """`mounts` maps paths in the sandbox to what appears there; `env` adds to `ENVIRONMENT`. /tmp starts empty.

    With `nesting` the command can start a sandbox of its own, which root cannot once it has no capabilities.
    With `as_root` our files look like root's, though the command has no more rights.
    The system's programs and libraries are those under `root`.
    """
    command: list[str | Path] = ["bwrap", *_ISOLATION, "--as-pid-1", *_host_options(root)]
    if nesting and os.geteuid() == 0:
        command += ["--uid", _NOBODY, "--gid", _NOBODY]
    elif as_root:
        command += ["--uid", "0", "--gid", "0"]
    for place in sorted(mounts):
        command += _mount_options(place, mounts[place])
    for name, value in (ENVIRONMENT | dict(env or {})).items():
        command += ["--setenv", name, value]
    with open(os.memfd_create("info"), "rb", 0) as info:
        command += ["--info-fd", str(info.fileno()), "--remount-ro", "/", "--chdir", cwd, "--", *_LAUNCHER, *argv]
        forward = on_output and _unmarked(on_output)
        try:
            finished = await run(
                command, env={}, cwd=Path("/"), timeout=timeout, on_output=forward, pass_fds=[info.fileno(), *pass_fds]
            )
        finally:
            await _first_process_gone(os.pread(info.fileno(), 4096, 0))
    _, started, output = finished.output.partition(_STARTED)
    if not started and not finished.timed_out:
        cause = one_line(finished.text) or f"exit status {finished.status}"
        raise InfrastructureError(f"the sandbox did not start: {cause}")
    return replace(finished, output=output)


def system_paths() -> list[Path]:
    """All that a command sees of this machine, read-only. Some may not exist."""
    return [*map(Path, _SYSTEM), *(Path("/etc", name) for name in _ETC)]


def hidden_paths() -> list[str]:
    """Folders among those that appear empty. People keep repositories there, with their keys and later commits."""
    return [place for place in ("/usr/src", "/usr/local/src") if os.path.isdir(place) and not os.path.islink(place)]


async def _first_process_gone(info: bytes) -> None:
    """Killing bubblewrap only starts the sandbox's end. Its process 1 is the last to go."""
    if found := re.search(rb'"child-pid": (\d+)', info):
        with contextlib.suppress(OSError), open(os.pidfd_open(int(found[1])), "rb", 0) as process:
            await in_thread(partial(_wait_readable, process.fileno()))


def _wait_readable(handle: int) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(handle, selectors.EVENT_READ)
        selector.select(_EXIT_SECONDS)


@cache
def _host_options(root: Path) -> tuple[str, ...]:
    options = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"]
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
            sources: list[str | Path] = []
            for lower in reversed(lowers):
                sources += ["--overlay-src", lower.absolute()]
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


def _unmarked(on_output: Callable[[bytes], None]) -> Callable[[bytes], None]:
    before = bytearray()
    started = False

    def forward(chunk: bytes) -> None:
        nonlocal started
        if not started:
            before.extend(chunk)
            started = _STARTED in before
            chunk = bytes(before).partition(_STARTED)[2]
        if chunk:
            on_output(chunk)

    return forward
