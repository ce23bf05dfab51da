"""A syz program as a reproducer: the user's binaries, and a C program that starts them."""

import json
import re
from pathlib import Path

from kfc_bus.service import Blobs
from kfc_crash.decoding import decode
from kfc_schemas.spec import SyzPrograms
from kfc_validator.kernel.arches import X86_64, Arch
from kfc_validator.kernel.build.programs import compile_program
from kfc_validator.storage import Storage

_STARTER = Path(__file__).parent.parent / "guest/syz.c"
_OPTIONS_LINE = re.compile(r"^# ?(\{.*\})\s*$", re.M)
# JSON, or in old reproducers a Go struct such as {Threaded:true FaultCall:-1}.
_OPTION = re.compile(r'(\w+)"?:(?: ?"| (?=\d|true|false))?([\w-]*)', re.ASCII)


async def guest_files(
    storage: Storage, blobs: Blobs, program: bytes, syz: SyzPrograms, arch: Arch = X86_64
) -> dict[str, bytes]:
    text = decode(program)
    source = f"#define ARGUMENTS {', '.join(map(json.dumps, arguments(text)))}\n".encode() + _STARTER.read_bytes()
    return {
        "reproducer": await compile_program(storage, "reproducer", source, arch),
        "syz-program": text.replace("\r\n", "\n").encode(errors="replace"),
        "syz-execprog": await blobs.get(syz.execprog),
        "syz-executor": await blobs.get(syz.executor),
    }


def arguments(program: str) -> list[str]:
    """A flag that some versions lack is given only if the program's options name it."""
    line = _OPTIONS_LINE.search(program)
    options = {name.replace("_", "").lower(): value for name, value in _OPTION.findall(line[1] if line else "")}
    flags = {
        "executor": "./syz-executor",
        "repeat": "0",
        "cover": "0",
        "procs": options.get("procs") or "1",
        "sandbox": options.get("sandbox") or "none",
        # JSON leaves out what is false.
        "threaded": options.get("threaded", "false" if line else "true"),
    }
    if "collide" in options:
        flags["collide"] = options["collide"]
    if options.get("fault") == "true":
        flags |= {"fault_call": options.get("faultcall", "0"), "fault_nth": options.get("faultnth", "0")}
    return [*(f"-{name}={value}" for name, value in flags.items()), "syz-program"]
