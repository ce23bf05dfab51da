"""What a vmlinux says about itself."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from kfc_schemas.errors import BadInput

BANNER = re.compile(rb"Linux version (\d[!-~]{0,64})[ -~]{0,500}")

_ELF = b"\x7fELF"
_ET_CORE = 4
_PACKERS = {b"\x1f\x8b": "gunzip", b"\xfd7zXZ\x00": "unxz", b"\x28\xb5\x2f\xfd": "unzstd"}


@dataclass(frozen=True)
class Vmlinux:
    path: Path
    release: str | None
    """None for a file that holds debug info alone."""
    build_id: str | None
    has_debug_info: bool
    banners: tuple[bytes, ...]
    """A kernel may also hold an unfinished one, from before its last link."""

    @classmethod
    def read(cls, path: Path) -> "Vmlinux":
        try:
            with path.open("rb") as file:
                _require_elf(path, file.read(0x210))
                return cls._of_elf(path, file)
        except OSError as error:
            raise BadInput(f"cannot read the vmlinux {path}: {error.strerror or error}") from None

    @classmethod
    def _of_elf(cls, path: Path, file: IO[bytes]) -> "Vmlinux":
        from elftools.elf.elffile import ELFFile
        from elftools.elf.sections import NoteSection

        try:
            elf = ELFFile(file)
            # In a file of debug info alone, the other sections are there but hold nothing.
            held = {each.name: each for each in elf.iter_sections() if each["sh_type"] != "SHT_NOBITS"}
            if any(each["sh_offset"] + each["sh_size"] > elf.stream_len for each in held.values()):
                raise EOFError("a section runs past its end")
            places = (held[name].data() for name in (".rodata", ".text", ".data") if name in held)
            found = next(filter(None, (list(BANNER.finditer(place)) for place in places)), [])
            notes = (note for each in held.values() if isinstance(each, NoteSection) for note in each.iter_notes())
            ids = (note["n_desc"] for note in notes if (note["n_name"], note["n_type"]) == ("GNU", "NT_GNU_BUILD_ID"))
            release = found[0][1].decode() if found else None
            has_debug_info = ".debug_info" in held or ".zdebug_info" in held
            return cls(path, release, next(ids, None), has_debug_info, tuple(each[0] for each in found))
        # pyelftools trusts the headers, and fails in many ways besides its own `ELFError`.
        except Exception as error:
            raise BadInput(f"the vmlinux {path} is truncated or damaged ({error})") from None

    def require_debug_info(self) -> None:
        if not self.has_debug_info:
            raise BadInput(
                f"the vmlinux {self.path} has no debug info; build it with CONFIG_DEBUG_INFO, "
                "or take it from your distribution's debug package"
            )

    def require_release(self, release: str | None) -> None:
        if release and self.release and release != self.release:
            raise BadInput(f"it comes from Linux {release}, but the vmlinux {self.path} is Linux {self.release}")


def is_elf_core(head: bytes) -> bool:
    """Asked of every log, so it does without pyelftools, which is slow to load."""
    return head.startswith(_ELF) and int.from_bytes(head[16:18], "big" if head[5:6] == b"\2" else "little") == _ET_CORE


def _require_elf(path: Path, head: bytes) -> None:
    if is_elf_core(head):
        raise BadInput(f"the vmlinux {path} is a memory dump, not a kernel")
    if head.startswith(_ELF):
        return
    hint = next((f"; unpack it with `{tool}`" for magic, tool in _PACKERS.items() if head.startswith(magic)), "")
    if head[0x202:0x206] == b"HdrS" or head.startswith(b"MZ"):
        hint = " but a boot image; the vmlinux is at the top of the build folder"
    raise BadInput(f"the vmlinux {path} is not an ELF file{hint}")
