"""One line of a stack trace, as each architecture and each symbolizer prints it."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from kfc_crash.functions import from_source
from kfc_crash.report import Frame

_ADDRESS = r"\[<(?:[0-9a-f]{8,16}| *inline *|\(_*ptrval_*\))>\]"
_RUST_NAME = r"(?:<[^+]{1,500}>|\w+)::(?:[\w:{}#]|<[^+]{1,500}>)++"
_NAME = rf"(?P<name>{_RUST_NAME}|[A-Za-z_][\w.$]*)"
_OFFSET = r"\+0x(?P<offset>[0-9a-f]{1,8})/0x(?P<size>[0-9a-f]{1,8})"
_MODULE = r"(?: \[(?!inline\])(?P<module>[\w-]+)(?: [0-9a-f]+)?\])?"
_FILE = r"[\w./+-]+\.(?:[chS]|rs)"
_DISCRIMINATOR = r"(?: \(discriminator \d+\))?"
# decode_stacktrace.sh lists the places of what was inlined before that of the function itself.
_SOURCE = (
    rf"(?: (?:\((?:{_FILE}:[\d?]+{_DISCRIMINATOR} )*)?(?P<file>{_FILE}):(?:(?P<line>\d{{1,8}})|\?)(?::\d+)?"
    rf"{_DISCRIMINATOR}\)?| (?P<nowhere>\(\?\?:[?0]\)))?"
)
_SYMBOL = re.compile(rf"{_NAME}(?:{_OFFSET})?{_MODULE}\)?{_SOURCE}(?P<inline> \[inline\])?")
_PROGRAM_COUNTER = re.compile(
    r"\s*(?:[RE]?IP: (?:[0-9a-f]{4}:)?|RIP |EIP is at |pc ?: |PC is at |(?:epc|ERA) *: (?:[0-9a-f]{8,16} )?"
    r"|NIP:? \[[0-9a-f]+\] \.?|Krnl PSW ?: [0-9a-f ]+\(|T?PC: <|IAOQ\[0\]: )"
    rf"(?: *{_ADDRESS})* *"
)
# arm32 prints `[<a>] (callee) from [<b>] (caller+0x4/0x8)`, and newer kernels the same without the addresses.
_ARM_CALLER = re.compile(rf" from (?:{_ADDRESS} \()?")
_LEAD = re.compile(
    r"\s*(?:<<?/?(?:IRQ|EO[IE]|NMI|TASK|#DF)>>?\s*)?(?:#\d+:? +)?"
    rf"(?:(?:\(|Caller)?(?:{_ADDRESS}|\[<?[0-9a-f]{{1,16}}>?\]):? +)*(?P<doubt>\? +)?\(?\.?"
)
_SHORTENED = re.compile(
    r"\s*(?P<doubt>\? )?(?P<name>[A-Za-z_]\w*)(?P<suffix>\.[\w.]+)?(?:\(\)|\+\w+(?:/\w+)?)?(?: \[(?P<module>\w+)\])?$"
)
_CRASH_UTILITY = re.compile(
    r"\s*(?:#\d+ \[[0-9a-f]+\] (?P<name>[\w.]+) at [0-9a-f]+|\[exception RIP: (?P<pc>[\w.]+)\+\d+\])"
    r"(?: \[(?P<module>\w+)\])?"
)
_GDB = re.compile(rf"\s*#\d+ +(?:0x[0-9a-f]+ in )?(?P<name>\w+) \(.*\) at (?P<file>{_FILE}):(?P<line>\d{{1,8}})$")
_PLACE = re.compile(r"\.(?:[chS]|rs):[\d?]|\?\?:|\[inline\]")
_BPF_TAG = re.compile(r"^bpf_prog_[0-9a-f]{16}")
_TRAILING_MODULE = re.compile(r" \[?([\w-]+)\]?$")
_MODULE_BUILD = re.compile(r"/(?:dkms|akmods\w*)[/.]")
_A_TREE = re.compile(r"(?i:linux|kernel)|(?:^|/)(?:src|source|build|common)$")
_NEVER_ADDED_TO = ("arch", "kernel", "lib")
TOP_FOLDERS = frozenset(
    ("arch", "block", "certs", "crypto", "drivers", "fs", "include", "init", "io_uring", "ipc", "kernel", "lib", "mm",
     "net", "rust", "samples", "security", "sound", "virt")
)  # fmt: skip


class Printed(NamedTuple):
    frame: Frame
    is_pc: bool
    """It comes from a register dump, so it is where the CPU was and not a return address."""


@lru_cache(maxsize=1 << 12)
def parse_frame(text: str) -> Printed | None:
    if "+0x" not in text and not _PLACE.search(text):
        return _from_crash_utility(text)
    if counter := _PROGRAM_COUNTER.match(text):
        frame = symbol_at(text, counter.end())
        return Printed(frame, True) if frame else None
    if shown := _GDB.match(text):
        return Printed(Frame(shown["name"], source_path(shown["file"]), int(shown["line"])), False)
    lead = _LEAD.match(text)
    assert lead, "every part of the pattern is optional"
    start = lead.end()
    if (caller := _ARM_CALLER.search(text, start)) and " " not in text[start : caller.start()].partition(" [")[0]:
        start = caller.end()
    frame = symbol_at(text, start, reliable=not lead["doubt"] and not text.endswith("(unreliable)"))
    return Printed(frame, False) if frame else _from_crash_utility(text)


def parse_shortened_frame(text: str) -> Printed | None:
    """A name that somebody has cut the offset from. Only a line's place under a stack's heading says that it is one."""
    if not (found := _SHORTENED.match(text)):
        return None
    frame = Frame(found["name"], suffix=found["suffix"] or "", module=found["module"], reliable=not found["doubt"])
    return Printed(frame, False)


def symbol_at(text: str, start: int, *, reliable: bool = True) -> Frame | None:
    """Read `name+0x1/0x2 [module] file.c:3`. A bare word is not a frame."""
    found = _SYMBOL.match(text, start)
    if not found or not (found["offset"] or found["file"] or found["inline"] or found["nowhere"]):
        return None
    name, dot, suffix = found["name"].partition(".")
    function = _readable(name)
    module = found["module"]
    if not module and found["file"] and (trailing := _TRAILING_MODULE.match(text, found.end())):
        module = trailing[1]
    return Frame(
        function,
        file=found["file"] and source_path(found["file"]),
        line=int(found["line"]) if found["line"] else None,
        offset=int(found["offset"], 16) if found["offset"] else None,
        size=int(found["size"], 16) if found["size"] else None,
        suffix=dot + suffix,
        module=module,
        inline=bool(found["inline"]),
        reliable=reliable,
        mangled=name if function != name else "",
    )


def _readable(name: str) -> str:
    """A BPF program's name and a Rust function's hold a hash, which differs from build to build."""
    if name.startswith("_R"):
        import pycxxfilt

        with suppress(ValueError):
            return pycxxfilt.demangle(name) or name
    return _BPF_TAG.sub("bpf_prog_ADDR", name) if name.startswith("bpf_prog_") else name


def source_path(path: str) -> str:
    """Make a path relative to the top of the kernel tree."""
    parts: list[str] = []
    for part in path.split("/"):
        if part == ".." and parts:
            parts.pop()
        elif part not in ("", ".", ".."):
            parts.append(part)
    tidy = "/".join(parts)
    if not path.startswith(("/", "../../")):
        return tidy
    if _MODULE_BUILD.search(path):
        return "/" + tidy
    # A build folder may itself be called `kernel` or `lib`. A vendor's tree may have folders that mainline lacks.
    tops = [index for index, part in enumerate(parts[:-1]) if part in TOP_FOLDERS]
    known = (top for top in tops if top == len(parts) - 2 or "/".join(parts[top : top + 2]) in from_source()["folders"])
    added = (top for top in tops if parts[top] not in _NEVER_ADDED_TO and _A_TREE.search("/".join(parts[:top])))
    start = next(known, next(added, None))
    return "/".join(parts[start:]) if start is not None or not path.startswith("/") else path


def _from_crash_utility(text: str) -> Printed | None:
    if found := _CRASH_UTILITY.match(text):
        function, dot, suffix = (found["name"] or found["pc"]).partition(".")
        return Printed(Frame(function, suffix=dot + suffix, module=found["module"]), bool(found["pc"]))
    return None
