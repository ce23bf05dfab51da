"""Compiling the static programs that run in the guest."""

import hashlib
import json
import re
from pathlib import Path

from kfc_runtime.process import Finished
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_validator.kernel.arches import X86_64, Arch
from kfc_validator.kernel.build.make import first_error, raise_machine_fault
from kfc_validator.kernel.build.needs import LIBC_32_BIT, REMEDY
from kfc_validator.kernel.build.reproducers import Program, examine
from kfc_validator.storage import Storage
from kfc_workspace.confine import Writable, run_confined

_GUEST_FILES = Path(__file__).parent.parent / "guest"

_PARTS = {"runner": ("runner.h", "leaks.c", "tracer.c")}

_STATIC = ("-static", "-s", "-w", "-o", "program")
# Unoptimised, as people build reproducers: an access that looks pointless is often the point.
_FOR_USERS = ("-O0", "-fpermissive", "-pthread", "kfc-start.c", "-Wl,--wrap=main")
_C_LIBRARY = ("-lm", "-lrt", "-lutil")
# Debian keeps the kernel's headers for both sizes there.
_FOR_32_BIT = ("-m32", "-idirafter", "/usr/include/x86_64-linux-gnu")
_MAX_LIBRARIES = 8
# Prints each static library that defines one of the symbols. The C library's own are linked anyway.
_FIND_LIBRARIES = """
folder=$(dirname "$($1 -print-file-name=libc.a)")
nm=$2
shift 2
for symbol; do
    for archive in $(grep -lsF -- "$symbol" /usr/local/lib/lib*.a "$folder"/lib*.a); do
        $nm -s "$archive" 2>/dev/null | grep -q "^$symbol in " && echo "${archive##*/}" && break
    done
done
"""


async def compile_ours(storage: Storage, name: str, arch: Arch = X86_64) -> bytes:
    flags = ("-O1", *(part for part in _PARTS.get(name, ()) if part.endswith(".c")))
    parts = {part: (_GUEST_FILES / part).read_bytes() for part in _PARTS.get(name, ())}
    program = await _compile(storage, arch, f"{name}.c", (_GUEST_FILES / f"{name}.c").read_bytes(), flags, parts)
    if isinstance(program, Finished):
        problem = first_error(program.text)
        raise InfrastructureError(f"{arch.prefix}gcc cannot build a static program: {problem}", retryable=False)
    return program


async def guest_files(storage: Storage, name: str, program: Program, arch: Arch = X86_64) -> dict[str, bytes]:
    """What the guest needs to run the program under this name."""
    program.require_fit_for(arch)
    if program.kind == "c":
        return {name: await _compile_users(storage, program, arch)}
    own = f"{name}.{program.kind}"
    launcher = f"#define PROGRAM {json.dumps(f'./{own}')}\n".encode() + (_GUEST_FILES / "launch.c").read_bytes()
    return {name: await compile_program(storage, program.what, launcher, arch), own: program.data}


async def compile_program(storage: Storage, what: str, source: bytes, arch: Arch = X86_64) -> bytes:
    """`what` names the program in errors."""
    return await _compile_users(storage, examine(what, source), arch)


async def _compile_users(storage: Storage, program: Program, arch: Arch) -> bytes:
    if program.is_32_bit and LIBC_32_BIT.problem():
        lack = f"the {program.what} is for 32-bit x86, and this machine lacks the {LIBC_32_BIT.name}"
        raise InfrastructureError(f"{lack}; {REMEDY} ({LIBC_32_BIT.package})", retryable=False)
    size = _FOR_32_BIT if program.is_32_bit else ()
    libraries: list[str] = []
    while True:
        flags = (*size, *_FOR_USERS, *program.flags, *libraries, *_C_LIBRARY)
        built = await _compile(storage, arch, f"{program.what.split()[0]}.c", program.data, flags)
        if not isinstance(built, Finished):
            return built
        more = [flag for flag in await _libraries_for(built.text, arch, size) if flag not in libraries]
        if not more or len(libraries) >= _MAX_LIBRARIES:
            raise BadInput(
                f"the {program.what} does not compile: {first_error(built.text)}{_hint(program, built.text)}"
            )
        libraries += more


async def _libraries_for(log: str, arch: Arch, size: tuple[str, ...]) -> list[str]:
    symbols = [name for name in dict.fromkeys(re.findall(r"undefined reference to `(\w+)'", log)) if name != "main"]
    if not symbols:
        return []
    compiler = " ".join([f"{arch.prefix}gcc", *size])
    argv = ["sh", "-c", _FIND_LIBRARIES, "sh", compiler, f"{arch.prefix}nm", *symbols[:_MAX_LIBRARIES]]
    found = await run_confined(argv, mounts={}, cwd="/", timeout=120)
    return [f"-l{name}" for name in dict.fromkeys(re.findall(r"^lib(\S+)\.a$", found.text, re.MULTILINE))]


def _hint(program: Program, log: str) -> str:
    if b"main" not in program.data:
        return " (it has no main function; a script must start with #!, and a syz program must be turned into C first)"
    if re.search(r"\.h: No such file|undefined reference|cannot find -l", log):
        return " (install the library's -dev package, or build the program with -static and pass that)"
    return ""


async def _compile(
    storage: Storage,
    arch: Arch,
    name: str,
    source: bytes,
    flags: tuple[str, ...],
    parts: dict[str, bytes] | None = None,
) -> bytes | Finished:
    beside = {"kfc-start.c": (_GUEST_FILES / "start.c").read_bytes(), **(parts or {})}
    command = (f"{arch.prefix}gcc", *_STATIC)
    cached = storage.root / "programs" / hashlib.sha256(repr((source, beside, command, flags)).encode()).hexdigest()
    if cached.is_file():
        return cached.read_bytes()
    async with storage.scratch() as folder:
        for file, text in {name: source, **beside}.items():
            (folder / file).write_bytes(text)
        finished = await run_confined(
            [*command, name, *flags], mounts={"/work": Writable(folder)}, cwd="/work", env={"LC_ALL": "C"}, timeout=600
        )
        raise_machine_fault(finished)
        if not finished.ok:
            return finished
        cached.parent.mkdir(exist_ok=True)
        return (folder / "program").replace(cached).read_bytes()
