"""Telling what kind of program a user has given. Pure."""

import io
import re
import shlex
from dataclasses import dataclass
from typing import Literal

from kfc_crash.decoding import decode
from kfc_schemas.errors import BadInput
from kfc_text.decoding import as_utf8
from kfc_validator.kernel.arches import X86_64
from kfc_validator.kernel.slim import names
from kfc_validator.kernel.slim.kconfig import Read

Kind = Literal["c", "binary", "script", "syz"]

# People put the command that builds a reproducer in a comment.
_COMMAND = re.compile(rb"^[ \t]*(?://|/?\*).*?\b(?:gcc|cc|clang)(?:-\d+)?[ \t]+(.*?)(?:\*/.*)?$", re.MULTILINE)
# Only flags that name no file. -O is left out, as the tracer needs a program's frames.
_FLAG = re.compile(r"-l\w[\w+.-]*|-m(?:32|sse|ssse|avx|asm=)[\w.]*|-std=\w+|-[DU]\w+(?:=.*)?")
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
        return Program(what, "binary", data, _bits_of_static_program(what, data) == 32)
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


def _bits_of_static_program(what: str, data: bytes) -> int:
    # Only now, since it is slow to import.
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        elf = ELFFile(io.BytesIO(data))
        if not (bits := X86_64.elf_machines.get(elf["e_machine"])):
            raise BadInput(f"the {what} is a program for another processor; KFC's guests are {X86_64.name}")
        is_static = elf["e_type"] in ("ET_EXEC", "ET_DYN") and not any(elf.iter_segments("PT_INTERP"))
    except (ELFError, OverflowError, ValueError):
        raise BadInput(f"the {what} is a damaged program; pass it again, or its C source") from None
    if not is_static:
        raise BadInput(f"the {what} is not a static program; link it with -static, or pass its C source")
    return bits
