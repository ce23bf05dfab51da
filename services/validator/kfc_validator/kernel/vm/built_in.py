"""The built-in guest's disk: an ext4 root with busybox and our programs."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from kfc_runtime.process import require_program, run
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_text.showing import one_line
from kfc_validator.kernel.build.needs import SELFTEST_TOOLS
from kfc_validator.kernel.build.reproducers import Program
from kfc_validator.kernel.vm.runner import FOLDER, Line
from kfc_validator.kernel.vm.userland import THIS_MACHINE, Userland
from kfc_workspace.confine import Writable, run_confined

READY = "kfc: ready"
NOT_READY = "kfc: cannot start"
ROOT_DEVICE = "/dev/vda"
TOOLS_FOLDER = "/opt/tools"
"""Holds what the kernel's selftests call. It is not on the PATH, so no reproducer meets it."""

_HEADER_BYTES = 320
_SIZE = "2G"
# Named, so that a newer mke2fs makes nothing that an old kernel cannot mount. Checksums would slow an emulated guest.
_FEATURES = "none,has_journal,ext_attr,dir_index,filetype,extent,flex_bg,sparse_super,large_file,huge_file,uninit_bg"
_EMPTY_FOLDERS = ("dev", "proc", "sys", "tmp", "mnt", "run", "bin", "usr/bin", "var/tmp")
_SHELL = re.compile(r"#!\s*(?:(/\S*/)env\s+)?(\S*\b(?:ba|da|a)?sh)\b")
# A script runs as root, and every module is built in.
_NEEDLESS = {"sudo": b'#!/bin/sh\nexec "$@"\n', "modprobe": b"#!/bin/sh\n"}


@dataclass(frozen=True)
class Door:
    """The way in that `guest/init.c` keeps. Its port is on loopback, where the machine's other users can reach it."""

    password: str = field(default_factory=lambda: secrets.token_hex(16))

    @asynccontextmanager
    async def line(self, port: int, files: Mapping[str, bytes]) -> AsyncIterator[Line]:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        try:
            for name, data in files.items():
                writer.write(f"{self.password} {len(data)} {name}".encode().ljust(_HEADER_BYTES) + data)
            writer.write(self.password.encode().ljust(_HEADER_BYTES))
            yield Line(reader.readline, writer.write)
        finally:
            writer.transport.abort()


@dataclass(frozen=True)
class BuiltIn:
    init: bytes
    """Process 1."""
    commands: Mapping[str, Path]
    """The programs that a script calls, by their paths in the guest."""
    userland: Userland = THIS_MACHINE

    async def build(self, folder: Path, ours: Mapping[str, bytes], door: Door) -> Path:
        root = folder / "root"
        for name in (*_EMPTY_FOLDERS, "etc"):
            _make_folder(root, name)
        (root / "tmp").chmod(0o1777)
        files = {
            "sbin/init": self.init,
            "etc/passwd": b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
            "etc/group": b"root:x:0:\nnogroup:x:65534:\n",
            "etc/password": door.password.encode(),
            **{f"usr/bin/{name}": script for name, script in _NEEDLESS.items()},
            **{f"root/{FOLDER}/{name}": data for name, data in ours.items()},
        }
        programs = {"bin/busybox": self.userland.require("busybox")}
        programs |= {**self.commands, **tools(self.userland)}
        programs |= await self.userland.libraries(programs.values())
        for name, data in (files | {name: path.read_bytes() for name, path in programs.items()}).items():
            _make_folder(root, str(Path(name).parent))
            (root / name).write_bytes(data)
            (root / name).chmod(0o755)
        # Debian gives busybox the same commands on every architecture.
        for applet in (await _checked("list busybox's commands", [require_program("busybox"), "--list"])).split():
            if not (root / "bin" / applet).exists():
                (root / "bin" / applet).symlink_to("busybox")
        (root / "etc/mtab").symlink_to("/proc/self/mounts")
        return await _format(folder)


def tools(userland: Userland = THIS_MACHINE) -> dict[str, Path]:
    """Those that it has, by their paths in the guest. busybox's `sh` would prefer its own commands."""
    found = {name: userland.find(name) for names in SELFTEST_TOOLS.values() for name in names}
    return {f"{TOOLS_FOLDER[1:]}/{name}": path for name, path in (found | {"sh": found["bash"]}).items() if path}


def commands_for(scripts: Iterable[Program], userland: Userland = THIS_MACHINE) -> dict[str, Path]:
    """A script's shell, and whatever program it names. They have options that busybox's lack."""
    commands = {}
    for script in scripts:
        if not (shell := _SHELL.match(script.text)):
            first = one_line(script.text.partition("\n")[0], 60)
            raise BadInput(
                f"the {script.what} is a script for {first}; the built-in guest has only shells (see --image)"
            )
        paths = re.findall(r"[\w./+-]+", re.sub(r"(?m)^\s*#(?!!).*", "", script.text))
        for path in paths:
            name = Path(path).name
            is_command = path == name or re.fullmatch(r"(/usr)?/s?bin/[^/]+", path)
            if is_command and name not in _NEEDLESS and (program := userland.find(name)):
                commands[f"usr/bin/{name}" if path == name else path[1:]] = program
        if "bash" in shell[2] and not userland.find("bash"):
            raise InfrastructureError(f"the {script.what} needs bash, which this machine lacks", retryable=False)
    return commands


def _make_folder(root: Path, name: str) -> None:
    """With a mode of its own, so that the guest does not depend on our umask."""
    for folder in (*reversed(Path(name).parents), Path(name)):
        if not (root / folder).is_dir():
            (root / folder).mkdir()
            (root / folder).chmod(0o755)


async def _format(folder: Path) -> Path:
    options = ["-q", "-b", "4096", "-I", "256", "-N", "65536", "-J", "size=16", "-O", _FEATURES]
    # A new sparse file is all zeros, so the guest has no tables to clear in the background.
    options += ["-E", "lazy_journal_init=1,root_owner=0:0"]
    argv = ["mke2fs", *options, "-d", "root", "root.ext4", _SIZE]
    made = await run_confined(argv, mounts={"/work": Writable(folder)}, cwd="/work", as_root=True)
    if not made.ok:
        raise InfrastructureError(f"cannot make the guest's disk: {one_line(made.text)}")
    return folder / "root.ext4"


async def _checked(purpose: str, argv: list[str | Path]) -> str:
    finished = await run(argv)
    if not finished.ok:
        raise InfrastructureError(f"cannot {purpose}: {one_line(finished.text)}")
    return finished.text
