"""The built-in guest's disk: an ext4 root with this machine's busybox and dropbear, and our programs."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from kfc_runtime.process import require_program, run
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_text.showing import one_line
from kfc_validator.kernel.build.needs import SELFTEST_TOOLS
from kfc_validator.kernel.build.reproducers import Program
from kfc_validator.kernel.vm.ssh import FOLDER
from kfc_workspace.confine import ENVIRONMENT, Writable, run_confined, system_paths

READY = "kfc: ready"
NOT_READY = "kfc: cannot start"
ROOT_DEVICE = "/dev/vda"
TOOLS_FOLDER = "/opt/tools"
"""Holds what the kernel's selftests call. It is not on the PATH, so no reproducer meets it."""

_SIZE = "2G"
# Named, so that a newer mke2fs makes nothing that an old kernel cannot mount. Checksums would slow an emulated guest.
_FEATURES = "none,has_journal,ext_attr,dir_index,filetype,extent,flex_bg,sparse_super,large_file,huge_file,uninit_bg"
_EMPTY_FOLDERS = ("dev", "proc", "sys", "tmp", "mnt", "run", "bin", "usr/bin", "var/tmp")
_LIBRARY = re.compile(r"(/\S+) \(0x")
_SHELL = re.compile(r"#!\s*(?:(/\S*/)env\s+)?(\S*\b(?:ba|da|a)?sh)\b")
# A script runs as root, and every module is built in.
_NEEDLESS = {"sudo": b'#!/bin/sh\nexec "$@"\n', "modprobe": b"#!/bin/sh\n"}


@dataclass(frozen=True)
class BuiltIn:
    init: bytes
    """Process 1."""
    commands: Mapping[str, Path]
    """This machine's programs that a script calls, by their paths in the guest."""

    async def build(self, folder: Path, ours: Mapping[str, bytes], public_key: bytes) -> Path:
        root = folder / "root"
        for name in (*_EMPTY_FOLDERS, "etc"):
            _make_folder(root, name)
        (root / "tmp").chmod(0o1777)
        await _checked("make the guest's host key", ["dropbearkey", "-t", "ed25519", "-f", root / "etc/host_key"])
        files = {
            "sbin/init": self.init,
            "etc/passwd": b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
            "etc/group": b"root:x:0:\nnogroup:x:65534:\n",
            "root/.ssh/authorized_keys": public_key,
            **{f"usr/bin/{name}": script for name, script in _NEEDLESS.items()},
            **{f"root/{FOLDER}/{name}": data for name, data in ours.items()},
        }
        programs = {f"bin/{name}": Path(require_program(name)) for name in ("busybox", "dropbear")}
        programs |= {**self.commands, **tools()}
        libraries = _LIBRARY.findall((await run(["ldd", *programs.values()], env={})).text)
        programs |= {library.lstrip("/"): Path(library) for library in libraries}
        for name, data in (files | {name: path.read_bytes() for name, path in programs.items()}).items():
            _make_folder(root, str(Path(name).parent))
            (root / name).write_bytes(data)
            (root / name).chmod(0o755)
        for applet in (await _checked("list busybox's commands", [programs["bin/busybox"], "--list"])).split():
            if not (root / "bin" / applet).exists():
                (root / "bin" / applet).symlink_to("busybox")
        (root / "etc/mtab").symlink_to("/proc/self/mounts")
        return await _format(folder)


def tools() -> dict[str, Path]:
    """Those that this machine has, by their paths in the guest. busybox's `sh` would prefer its own commands."""
    found = {name: _system_program(name) for names in SELFTEST_TOOLS.values() for name in names}
    return {f"{TOOLS_FOLDER[1:]}/{name}": path for name, path in (found | {"sh": found["bash"]}).items() if path}


def commands_for(scripts: Iterable[Program]) -> dict[str, Path]:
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
            if is_command and name not in _NEEDLESS and (program := _system_program(name)):
                commands[f"usr/bin/{name}" if path == name else path[1:]] = program
        if "bash" in shell[2] and not _system_program("bash"):
            raise InfrastructureError(f"the {script.what} needs bash, which this machine lacks", retryable=False)
    return commands


def _system_program(name: str) -> Path | None:
    """Only what a sandbox could read too."""
    found = shutil.which(name, os.R_OK | os.X_OK, ENVIRONMENT["PATH"])
    if found is None or not any(map((path := Path(found).resolve()).is_relative_to, system_paths())):
        return None
    with path.open("rb") as file:
        return path if file.read(4) == b"\x7fELF" else None


def _make_folder(root: Path, name: str) -> None:
    """With a mode of its own, since dropbear refuses keys in a folder that a lax umask has left open."""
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
