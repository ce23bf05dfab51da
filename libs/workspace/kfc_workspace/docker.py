"""A container for each command, on this machine's Docker engine."""

import asyncio
import contextlib
import io
import json
import os
import signal
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiodocker
import aiohttp
from aiodocker.containers import DockerContainer
from aiodocker.stream import Stream
from aiodocker.utils import mktar_from_dockerfile

from kfc_runtime.limits import DiskGuard, Limits, watched
from kfc_runtime.process import Capture, Finished, Listener
from kfc_runtime.waking import waking_timeout
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_text.showing import one_line
from kfc_workspace.confine import ENVIRONMENT, Overlay, ReadOnly, Writable, hidden_paths, system_paths
from kfc_workspace.layers import MOUNT_POINT
from kfc_workspace.threads import to_the_end

_EMPTY_IMAGE = "kfc-empty:1"
_MAX_PROCESSES = 4096
_STANDARD_OUTPUT = 1
_IDLE_SECONDS = 10
_LABEL = "kfc.command"
_START_SECONDS = 300

# Standard input closes when our connection does, so the container ends even if we are killed. The engine then removes
# it at once, and its exit status with it; that is why the status comes to us on standard error.
_LAUNCHER = """
[ -e "./$2" ] || [ -L "./$2" ] || { echo unmounted >&2; exit; }
exec 3<&0
(read -r _ <&3; kill -9 -1) &
shell=$(command -v bash || echo sh)
(exec "$shell" -c -- "$1" </dev/null 2>&1 3<&-)
echo "$?" >&2
"""


class Docker:
    def __init__(
        self,
        image: str | None,
        env: Mapping[str, str] | None = None,
        binds: Mapping[str, ReadOnly | Writable] | None = None,
        *,
        limits: Limits | None = None,
    ) -> None:
        self._image = image
        self._limits = limits or Limits.for_validation()
        inherited = {name: value for name, value in ENVIRONMENT.items() if name != "PATH" or not image}
        self._env = {**inherited, **(env or {})}
        self._binds = binds or {}
        self._client: aiodocker.Docker | None = None
        self._checked = False

    async def run(self, command: str, source: Overlay, timeout: float, on_output: Listener | None = None) -> Finished:
        await self.check()
        await self._remove_stillborn()
        try:
            return await watched(
                self._run(command, source, timeout, on_output), DiskGuard(source.upper, self._limits).check
            )
        finally:
            await to_the_end(self._clear_work_folder(source))

    async def _remove_stillborn(self) -> None:
        """The engine removes only what has run, and a killed process may have made a container but not started it."""
        wanted = json.dumps({"label": [_LABEL], "status": ["created"]})
        with engine_errors():
            for container in await self._engine.containers.list(all=True, filters=wanted):
                if time.time() - container["Created"] > _START_SECONDS:
                    with contextlib.suppress(aiodocker.DockerError):
                        await container.delete(v=True)

    async def _clear_work_folder(self, source: Overlay) -> None:
        """After a deletion, overlayfs leaves a file there that only root can remove. A new mount removes it."""
        leftover = source.work / "work"
        if os.geteuid() and leftover.exists():
            try:
                leftover.rmdir()
            except OSError:
                await self._run("", source, _IDLE_SECONDS)

    async def _run(self, command: str, source: Overlay, timeout: float, on_output: Listener | None = None) -> Finished:
        # Named beforehand, so that it can be removed whenever we are cancelled.
        name = f"kfc-{uuid.uuid4().hex}"
        with engine_errors():
            creation = asyncio.ensure_future(self._engine.containers.create(self._config(command, source), name=name))
            try:
                container = await asyncio.shield(creation)
                async with container.attach(stdin=True, stdout=True, stderr=True) as stream:
                    await container.start()
                    return await read_to_end(stream, timeout, on_output=on_output)
            finally:
                await to_the_end(self._remove(name, creation))

    async def check(self) -> None:
        if self._checked:
            return
        with engine_errors():
            _refuse_podman(await self._engine.version())
            if await _unless_missing(self._engine.images.inspect(self._image or _EMPTY_IMAGE)) is None:
                if self._image:
                    raise BadInput(f"Docker has no image {self._image} (KFC_SANDBOX_IMAGE); pull or build it")
                with mktar_from_dockerfile(io.BytesIO(b"FROM scratch\nCOPY Dockerfile /.kfc\n")) as context:
                    await self._engine.images.build(fileobj=context, encoding="gzip", tag=_EMPTY_IMAGE)
        self._checked = True

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    @property
    def _engine(self) -> aiodocker.Docker:
        self._client = self._client or connect()
        return self._client

    def _config(self, command: str, source: Overlay) -> dict[str, Any]:
        programs = [] if self._image else [place for place in system_paths() if place.exists()]
        binds = {**{str(place): ReadOnly(place) for place in programs}, **self._binds}
        empty = ["/tmp", "/var/tmp", *([] if self._image else hidden_paths())]
        largest = DiskGuard(source.upper, self._limits).largest_file
        return {
            "Image": self._image or _EMPTY_IMAGE,
            "Entrypoint": ["/bin/sh", "-c", _LAUNCHER, "sh"],
            "Cmd": [command, _landmark(source)],
            "Env": [f"{name}={value}" for name, value in self._env.items()],
            "WorkingDir": MOUNT_POINT,
            "User": f"{os.getuid()}:{os.getgid()}",
            "Hostname": "kfc",
            "Labels": {_LABEL: ""},
            "OpenStdin": True,
            "StdinOnce": True,
            "NetworkDisabled": True,
            "HostConfig": {
                "AutoRemove": True,
                "NetworkMode": "none",
                "CapDrop": ["ALL"],
                "SecurityOpt": ["no-new-privileges"],
                "ReadonlyRootfs": True,
                "PidsLimit": _MAX_PROCESSES,
                "Memory": self._limits.memory,
                "MemorySwap": self._limits.memory,
                "Ulimits": [{"Name": "fsize", "Soft": largest, "Hard": largest}] if largest else [],
                "LogConfig": {"Type": "none"},
                "Tmpfs": dict.fromkeys(empty, "exec,mode=1777"),
                "Mounts": [_volume(source), *(_bind(place, mount) for place, mount in binds.items())],
            },
        }

    async def _remove(self, name: str, creation: asyncio.Future[DockerContainer]) -> None:
        await asyncio.wait([creation])
        container = self._engine.containers.container(name)
        try:
            await container.delete(force=True, v=True)
        except aiodocker.DockerError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise
            # The engine is removing it by itself, or has.
            with contextlib.suppress(aiodocker.DockerError):
                await container.wait(condition="removed")


def connect() -> aiodocker.Docker:
    try:
        return aiodocker.Docker(os.environ.get("DOCKER_HOST") or None)
    except (ValueError, AssertionError):
        raise InfrastructureError("found no Docker engine; start one, or check DOCKER_HOST") from None


async def inspect(kind: str, name: str) -> Mapping[str, Any] | None:
    """What the engine knows of an image, or of a container that is running."""
    with engine_errors():
        async with connect() as engine:
            if kind == "image":
                return await _unless_missing(engine.images.inspect(name))
            found = await _unless_missing(engine.containers.container(name).show())
    return found if found and found["State"]["Running"] else None


async def _unless_missing(lookup: Awaitable[Mapping[str, Any]]) -> Mapping[str, Any] | None:
    try:
        return await lookup
    except aiodocker.DockerError as error:
        if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.BAD_REQUEST):
            raise
        return None


async def read_to_end(
    stream: Stream, timeout: float, sink: Callable[[bytes], object] | None = None, on_output: Listener | None = None
) -> Finished:
    """For a launcher that prints the exit status on standard error. A `sink` takes the output instead."""
    output, report = Capture(), Capture(1000)
    try:
        async with waking_timeout(timeout):
            while message := await stream.read_out():
                ((sink or output.add) if message.stream == _STANDARD_OUTPUT else report.add)(message.data)
                if on_output and message.stream == _STANDARD_OUTPUT:
                    on_output(message.data)
    except TimeoutError:
        return Finished(-signal.SIGKILL, output.value(), timed_out=True)
    status = report.value().strip().rpartition(b"\n")[2]
    if status == b"unmounted":
        cause = "the container engine did not mount the tree; KFC needs Docker's own, on this machine (DOCKER_HOST)"
        raise InfrastructureError(cause, retryable=False)
    if not status.isdigit():
        raise InfrastructureError(f"the container ended before its command did: {one_line(status.decode('latin-1'))}")
    return Finished(int(status), output.value())


def _refuse_podman(version: Mapping[str, Any]) -> None:
    """It ignores a volume's `DriverConfig`, so commands would find /src empty."""
    if any("podman" in str(part.get("Name")).lower() for part in version.get("Components") or ()):
        raise BadInput(
            "the container engine is Podman, which cannot mount the tree as KFC needs; point DOCKER_HOST at Docker, "
            "or use bubblewrap (--environment-backend local, KFC_SANDBOX=bubblewrap)"
        )


def _landmark(source: Overlay) -> str:
    """A name that /src must hold, by which a command sees that the engine has mounted it."""
    untouched = set(os.listdir(source.lowers[-1])) - set(os.listdir(source.upper))
    return min((name for name in untouched if name.isascii()), default=".")


def _volume(overlay: Overlay) -> dict[str, Any]:
    """`userxattr` makes the engine's overlay write the same upper layer as bubblewrap's."""
    lowers = ":".join(map(_escaped, overlay.lowers))
    options = f"lowerdir={lowers},upperdir={_escaped(overlay.upper)},workdir={_escaped(overlay.work)},userxattr"
    driver = {"Name": "local", "Options": {"type": "overlay", "device": "overlay", "o": f"{options},index=off"}}
    return {"Type": "volume", "Target": MOUNT_POINT, "VolumeOptions": {"NoCopy": True, "DriverConfig": driver}}


def _escaped(folder: Path) -> str:
    return "".join(f"\\{character}" if character in "\\,:" else character for character in str(folder))


def _bind(place: str, mount: ReadOnly | Writable) -> dict[str, Any]:
    source = str(mount.path.resolve())
    return {"Type": "bind", "Source": source, "Target": place, "ReadOnly": isinstance(mount, ReadOnly)}


@contextlib.contextmanager
def engine_errors() -> Iterator[None]:
    try:
        yield
    except (aiodocker.DockerError, aiohttp.ClientError) as error:
        raise InfrastructureError(f"Docker failed: {one_line(str(error))}") from None
