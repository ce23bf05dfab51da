"""The `image` and `container` backends."""

import io
import os
import shlex
import shutil
import tarfile
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from kfc_runtime.process import Finished, Listener
from kfc_schemas.errors import InfrastructureError
from kfc_text.showing import one_line
from kfc_workspace.confine import ReadOnly, Writable
from kfc_workspace.docker import Docker, connect, engine_errors, read_to_end
from kfc_workspace.files import remove_tree
from kfc_workspace.rooms.copies import flatten, write_back
from kfc_workspace.rooms.room import REPORT_SUFFIXES, Room
from kfc_workspace.threads import in_thread, to_the_end

_COPY_SECONDS = 1800
_CHUNK_BYTES = 1 << 20
_NAMES = " -o ".join(f"-name '*{suffix}'" for suffix in REPORT_SUFFIXES)
_REPORTS = rf"find src -name node_modules -prune -o -type f \( {_NAMES} \)"
_OLD_REPORT = "200001030000"

# The engine cannot end what it has started in a container, but gives it a process group, and closes its input when
# our connection ends.
_LAUNCHER = """
exec 3<&0
(read -r _ <&3; kill -9 -$$) >/dev/null 2>&1 &
("$@" </dev/null 2>&1 3<&-)
echo "$?" >&2
kill -9 -$$ 2>/dev/null
"""


class ImageRoom(Room):
    """A new container for each command, with no network."""

    async def _run(
        self, argv: Sequence[str], env: Mapping[str, str], timeout: float, on_output: Listener | None
    ) -> Finished:
        packages = {f"{self.root}/{name}": ReadOnly(place) for name, place in self.dependencies()}
        docker = Docker(
            self.environment.image, env, {**packages, self.aside: Writable(self.exchange)}, limits=self.limits
        )
        try:
            return await docker.run(shlex.join(argv), self.source, timeout, on_output)
        finally:
            await to_the_end(docker.close())


class ContainerRoom(Room):
    """A folder of our own in the user's running container, which needs `sh`, `tar`, `head` and `find`."""

    async def enter(self) -> None:
        self._home = f"/tmp/kfc-{uuid.uuid4().hex}"
        self.root, self.aside = f"{self._home}/src", f"{self._home}/exchange"
        self._written = self.scratch / "src"
        self._archive = self.scratch / "tree.tar"
        self._engine = connect()
        await in_thread(self._pack)
        unpack = 'mkdir -p "$1" && head -c "$2" | tar -x -o -f - -C "$1" 2>&1; echo "$?" >&2'
        size = str(self._archive.stat().st_size)
        _require(await self._execute([unpack, "sh", self._home, size], upload=self._archive), "copy the project in")

    async def leave(self) -> None:
        try:
            await self._execute(['chmod -R u+rwx "$1" 2>&1; rm -rf "$1" 2>&1; echo 0 >&2', "sh", self._home])
        finally:
            await self._engine.close()

    async def keep_changes(self) -> None:
        await self._fetch("tar -c -f - src")
        await in_thread(write_back, self._written, self.source, self.environment.dependencies)

    async def forget_reports(self) -> None:
        """Some `find` and `tar` count in whole seconds, so what is there now is dated back, to tell it from the new."""
        await self._shell(f"{_REPORTS} -exec touch -t {_OLD_REPORT} {{}} +; rm -rf exchange/reports/*")

    async def new_reports(self) -> dict[str, bytes]:
        # BusyBox's tar cannot read the names from a file.
        fresh = f"touch -t {_OLD_REPORT} old; {_REPORTS} -newer old -print"
        await self._fetch(f'IFS="\n"; set -f; tar -c -f - exchange/reports $({fresh})')
        return await super().new_reports()

    async def _run(
        self, argv: Sequence[str], env: Mapping[str, str], timeout: float, on_output: Listener | None
    ) -> Finished:
        return await self._execute([_LAUNCHER, "sh", *argv], env=env, timeout=timeout, on_output=on_output)

    def _pack(self) -> None:
        flatten(self.source, self._written)
        with tarfile.open(self._archive, "w") as archive:
            archive.add(self._written, "src")
            archive.add(self.exchange, "exchange")
            for name, place in self.dependencies():
                archive.add(place.resolve(), f"src/{name}")

    async def _fetch(self, command: str) -> None:
        with self._archive.open("wb") as file:
            await self._shell(command, file.write)
        await in_thread(self._unpack)

    async def _shell(self, command: str, sink: Callable[[bytes], object] | None = None) -> None:
        script = [f'cd "$1" && {{ {command}; }} 2>/dev/null; echo "$?" >&2', "sh", self._home]
        _require(await self._execute(script, sink=sink), "copy the results out")

    def _unpack(self) -> None:
        for folder in (self._written, self.exchange / "reports"):
            remove_tree(folder)
            folder.mkdir()
        with tarfile.open(self._archive) as archive:
            # Links come last, so that nothing is written through one.
            for member in sorted(archive, key=tarfile.TarInfo.issym):
                place = self.scratch / member.name
                inside = any(place.is_relative_to(folder) for folder in (self._written, self.exchange))
                if inside and place.parent.resolve() == place.parent and ".." not in place.parts:
                    _extract(archive, member, place)

    async def _execute(
        self,
        script: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        timeout: float = _COPY_SECONDS,
        upload: Path | None = None,
        sink: Callable[[bytes], object] | None = None,
        on_output: Listener | None = None,
    ) -> Finished:
        with engine_errors():
            container = self._engine.containers.container(self.environment.container or "")
            command = await container.exec(["/bin/sh", "-c", *script], stdin=True, environment=dict(env or {}))
            async with command.start() as stream:
                with upload.open("rb") if upload else io.BytesIO() as file:
                    while chunk := file.read(_CHUNK_BYTES):
                        await stream.write_in(chunk)
                return await read_to_end(stream, timeout, sink, on_output)


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    if member.isdir():
        place.mkdir(exist_ok=True)
    elif member.issym():
        place.symlink_to(member.linkname)
    elif (member.isfile() or member.islnk()) and (content := archive.extractfile(member)):
        with place.open("wb") as file:
            shutil.copyfileobj(content, file)
        place.chmod(0o755 if member.mode & 0o100 else 0o644)
        os.utime(place, (member.mtime, member.mtime))


def _require(finished: Finished, doing: str) -> None:
    if not finished.ok:
        cause = one_line(finished.text) or f"exit status {finished.status}"
        raise InfrastructureError(f"could not {doing}; the container needs sh, tar, head and find: {cause}")
