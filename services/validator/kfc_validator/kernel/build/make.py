"""Running kbuild. Source and output always appear at the same paths, so that objects stay valid between builds."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from kfc_runtime.capacity import capacity
from kfc_runtime.disk import require_room
from kfc_runtime.process import Finished
from kfc_schemas.errors import InfrastructureError
from kfc_text.showing import clip, one_line
from kfc_validator.admission import COMPILER_MIB
from kfc_validator.kernel.build.compilers import OWN_GCC, Tools
from kfc_validator.kernel.build.mendings import HOST_FLAGS, MENDINGS, Mending, mended
from kfc_workspace.confine import Mount, Overlay, ReadOnly, Writable, run_confined

SOURCE = "/src"
OUTPUT = "/build"
SHORTCUTS = "/shortcuts"

PLAIN_PATH = re.compile(r"\w[\w./+,-]*", re.ASCII)
"""A target with any other character would mean something to make or to a shell."""

Progress = Callable[[str], None]

_SHORTCUTS = Path(__file__).with_name("shortcuts")
_QUICKER = ("ld", "ld.lld", "lz4")
_MAX_SECONDS = 12 * 3600
_PINNED = {
    "KBUILD_BUILD_TIMESTAMP": "Sat Jan  1 00:00:00 UTC 2000",
    "KBUILD_BUILD_USER": "kfc",
    "KBUILD_BUILD_HOST": "kfc",
    "KBUILD_BUILD_VERSION": "1",
    "LANG": "C",
}
_STEP = re.compile(rb"^  (CC|AS|LD) +(\S+)$", re.MULTILINE)
_CHATTER = re.compile(r"  [A-Z][A-Z0-9_]+ +\S+$|make(\[\d+\])?: (Entering|Leaving|Nothing|'.*' is up to date)")
_ERROR = re.compile(r"\berror\b:|undefined reference|multiple definition|not found|No such file|\*\*\* [^\[]", re.I)
# Anchored, because the compiler also quotes source lines, which may hold the same words.
_MACHINE_FAULT = re.compile(
    r"^(?! *\d* \|).*(No space left on device|Disk quota exceeded|Cannot allocate memory|memory exhausted"
    r"|out of memory allocating|Killed signal terminated|terminated with signal 9|Resource temporarily unavailable"
    r"|Input/output error|\] (Killed|Terminated|Error 137)).*",
    re.MULTILINE,
)


def cores() -> int:
    """How many compilers to run at once."""
    return capacity().fits(COMPILER_MIB)


async def make(
    targets: Sequence[str],
    source: Mount,
    output: Mount,
    progress: Progress | None = None,
    *,
    quick_link: bool = False,
    tools: Tools = OWN_GCC,
) -> Finished:
    """A failure that is returned lies with the source or the config. `quick_link` leaves DWARF out of vmlinux."""
    argv = make_command(targets, source, tools)
    return await confined(argv, source, output, progress, quick_link=quick_link, tools=tools)


def make_command(targets: Sequence[str], source: Mount, tools: Tools) -> list[str]:
    with mended(source) as files:
        host = [f"HOSTCC={tools.family if tools.has_suite else 'gcc'} {HOST_FLAGS}"] if files else []
    return ["make", f"O={OUTPUT}", f"-j{cores()}", *tools.make_variables, *host, *targets]


async def confined(
    argv: Sequence[str],
    source: Mount,
    output: Mount,
    progress: Progress | None = None,
    *,
    quick_link: bool = False,
    tools: Tools = OWN_GCC,
    mendings: Sequence[Mending] = MENDINGS,
) -> Finished:
    """Any command, in the place where make runs."""
    mounts = {SOURCE: source, OUTPUT: output, SHORTCUTS: ReadOnly(_SHORTCUTS), **tools.mounts}
    env = _PINNED | {"ARCH": tools.arch.kbuild, "PATH": tools.path}
    if quick_link:
        # By PATH, since kbuild would take a new LD= for a new toolchain.
        mounts |= {f"/quicker/{name}": ReadOnly(_SHORTCUTS / name.partition(".")[0]) for name in _QUICKER}
        mounts[f"/quicker/{tools.linker}"] = ReadOnly(_SHORTCUTS / "ld")
        env["PATH"] = f"/quicker:{tools.path}"
    with mended(source, mendings) as files:
        finished = await run_confined(
            argv,
            mounts=mounts | {f"{SOURCE}/{path}": file for path, file in files.items()},
            cwd=SOURCE,
            env=env,
            timeout=_MAX_SECONDS,
            on_output=_counter(progress) if progress else None,
            root=tools.root,
        )
    if not finished.ok and isinstance(output, Overlay | Writable):
        # Some of kbuild's tools report a failed write without its cause.
        require_room(output.upper if isinstance(output, Overlay) else output.path)
    raise_machine_fault(finished)
    return finished


def raise_machine_fault(finished: Finished) -> None:
    if finished.ok:
        return
    if finished.timed_out:
        raise InfrastructureError("the build did not end in time", retryable=False)
    if fault := _MACHINE_FAULT.search(finished.text):
        raise InfrastructureError(f"this machine could not finish the build: {one_line(fault[0])}")
    if finished.status < 0 or finished.status > 128:
        raise InfrastructureError(f"the build was killed (exit status {finished.status})")


def plain_log(log: str) -> str:
    """What the tools had to say, with paths relative to the tree."""
    said = "\n".join(line for line in log.splitlines() if line.strip() and not _CHATTER.match(line))
    return re.sub(rf"(?<![\w/.])(\.\.)?{SOURCE}/(\./)?", "", said)


def diagnostics(log: str) -> str:
    return clip(plain_log(log), 6000)


def first_error(log: str) -> str:
    lines = plain_log(log).splitlines() or ["no message"]
    return one_line(next((line for line in lines if _ERROR.search(line)), lines[-1]), 240)


def _counter(progress: Progress) -> Callable[[bytes], None]:
    compiled = 0

    def count(chunk: bytes) -> None:
        nonlocal compiled
        if steps := _STEP.findall(chunk):
            compiled += sum(tool != b"LD" for tool, _ in steps)
            progress(f"{compiled} compiled, at {steps[-1][1].decode(errors='replace')}")

    return count
