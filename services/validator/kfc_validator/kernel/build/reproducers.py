"""Telling what kind of program a user has given. Pure."""

import codecs
import re
import shlex
import struct
from dataclasses import dataclass
from typing import Literal

from kfc_crash.decoding import decode
from kfc_schemas.errors import BadInput
from kfc_validator.kernel.slim import names
from kfc_validator.kernel.slim.kconfig import Read

Kind = Literal["c", "binary", "script", "syz"]

_NEEDS_DECODING = (b"\x1f\x8b", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_MACHINES = {3: 32, 62: 64}
_PT_INTERP = 3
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
        """The tracer knows a call by its place in a program that we have compiled for x86-64."""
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
    # Any other file is used as it is, so that the bytes of its string literals stay what they were.
    if data.startswith(_NEEDS_DECODING) or b"\0" in data[:4]:
        try:
            data = decode(data).encode()
        except BadInput as error:
            raise BadInput(f"cannot read the {what}: {error}") from None
    if syz:
        return Program(what, "syz", data)
    if (script := data.removeprefix(codecs.BOM_UTF8).lstrip()).startswith(b"#!"):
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


def _bits_of_static_program(what: str, elf: bytes) -> int:
    try:
        kind, machine = struct.unpack_from("<HH", elf, 16)
        if not (bits := _MACHINES.get(machine)):
            raise BadInput(f"the {what} is a program for another processor; KFC's guests are x86-64")
        table, size, count = struct.unpack_from(*(("<I10xHH", elf, 28) if elf[4] == 1 else ("<Q14xHH", elf, 32)))
        segments = [struct.unpack_from("<I", elf, table + number * size)[0] for number in range(count)]
    except (struct.error, OverflowError):
        raise BadInput(f"the {what} is a damaged program; pass it again, or its C source") from None
    if _PT_INTERP in segments or kind not in (2, 3):
        raise BadInput(f"the {what} is not a static program; link it with -static, or pass its C source")
    return bits
