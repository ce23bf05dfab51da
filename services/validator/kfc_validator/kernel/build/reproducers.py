"""Telling what kind of program a user has given. Pure."""

import io
import re
import shlex
from dataclasses import dataclass
from typing import Literal

from kfc_crash.decoding import decode
from kfc_schemas.errors import BadInput
from kfc_text.decoding import as_utf8
from kfc_validator.kernel.arches import ARCHES, NAMES, Arch
from kfc_validator.kernel.slim import names
from kfc_validator.kernel.slim.kconfig import Read

Kind = Literal["c", "binary", "script", "syz"]

# People put the command that builds a reproducer in a comment.
_COMMAND = re.compile(rb"^[ \t]*(?://|/?\*).*?\b(?:gcc|cc|clang)(?:-\d+)?[ \t]+(.*?)(?:\*/.*)?$", re.MULTILINE)
# Only flags that name no file. -O is left out, as the tracer needs a program's frames.
_FLAG = re.compile(r"-l\w[\w+.-]*|-m(?:32|sse|ssse|avx|asm=)[\w.]*|-std=\w+|-[DU]\w+(?:=.*)?")
_BITS = {processor: bits for arch in ARCHES.values() for processor, bits in arch.elf_machines.items()}
_ONLY_32_BIT = re.compile(rb"\b(?:__NR|SYS)_(?:mmap2|socketcall|_llseek|fcntl64|ipc)\b")


@dataclass(frozen=True)
class Program:
    what: str
    """Its name in messages."""
    kind: Kind
    data: bytes
    is_32_bit: bool = False
    flags: tuple[str, ...] = ()
    """For the compiler."""
    processor: str | None = None
    """Of a binary, as ELF names it."""

    @property
    def text(self) -> str:
        """For whoever reads a program: of a binary, its strings."""
        if self.kind == "binary":
            return "\n".join(found.decode() for found in re.findall(rb"[ -~]{3,}(?=\0)", self.data))
        return self.data.decode(errors="replace")

    @property
    def can_be_traced(self) -> bool:
        """The tracer knows a call by its place in a program that we have compiled for 64 bits."""
        return self.kind == "c" and not self.is_32_bit

    def require_fit_for(self, arch: Arch) -> None:
        if self.processor and self.processor not in arch.elf_machines:
            raise BadInput(f"the {self.what} is a program for another processor; the config is for {arch.name}")
        if arch.is_foreign and self.kind == "c" and self.is_32_bit:
            raise BadInput(f"the {self.what} is 32-bit C, which KFC does not compile for {arch.name}; pass it built")

    def names(self, read: Read) -> set[str]:
        """Those that may stand for a part of the kernel."""
        if self.kind == "binary":
            return names.as_names(self.text.split("\n"))
        if self.kind == "script":
            return names.as_names(
                re.findall(r"(?<=mkfs\.)\w+|/dev/[\w/-]+|[\w-]+", re.sub(r"(?m)^\s*#.*", "", self.text))
            )
        return names.mentioned(self.text, read)


def examine(what: str, data: bytes, *, syz: bool = False) -> Program:
    if data.startswith(b"\x7fELF"):
        processor = _processor_of_static_program(what, data)
        return Program(what, "binary", data, _BITS[processor] == 32, processor=processor)
    try:
        # Where it is not packed or in a wide encoding, the bytes of its string literals stay what they were.
        data = decode(data).encode() if data.startswith(b"\x1f\x8b") or b"\0" in data[:4] else as_utf8(data)
    except (BadInput, UnicodeError) as error:
        raise BadInput(f"cannot read the {what}: {error}") from None
    if syz:
        return Program(what, "syz", data)
    if (script := data.lstrip()).startswith(b"#!"):
        return Program(what, "script", script.replace(b"\r\n", b"\n"))
    flags = tuple(dict.fromkeys(flag for line in _COMMAND.findall(data) for flag in _flags_in(line)))
    # A program that asks whether such a call exists is written for both sizes.
    plain = re.sub(rb"(?m)^\s*#\s*(?:ifdef|if\s+defined).*\n(?:.*\n)*?\s*#\s*e(?:lse|ndif)", b"", data)
    return Program(what, "c", data, "-m32" in flags or bool(_ONLY_32_BIT.search(plain)), flags)


def _flags_in(command: bytes) -> list[str]:
    try:
        return [word for word in shlex.split(command.decode(errors="replace")) if _FLAG.fullmatch(word)]
    except ValueError:
        return []


def _processor_of_static_program(what: str, data: bytes) -> str:
    # Only now, since it is slow to import.
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        elf = ELFFile(io.BytesIO(data))
        if (processor := str(elf["e_machine"])) not in _BITS:
            raise BadInput(f"the {what} is a program for another processor; KFC's guests are {NAMES}")
        is_static = elf["e_type"] in ("ET_EXEC", "ET_DYN") and not any(elf.iter_segments("PT_INTERP"))
    except (ELFError, OverflowError, ValueError):
        raise BadInput(f"the {what} is a damaged program; pass it again, or its C source") from None
    if not is_static:
        raise BadInput(f"the {what} is not a static program; link it with -static, or pass its C source")
    return processor
