"""An x86 boot image that is not compressed, so the build need not pack it, nor an emulated guest unpack it.

QEMU would boot the ELF file itself through PVH, but the way in there crashes under KASAN in Linux 6.1.
"""

import struct
from pathlib import Path

_SECTOR = 512
_SETUP_SECTORS = 0x1F1
"""Where the boot header says how many follow the first."""
_LOADED_AT = 1 << 20
_MAPPED = 1 << 30
_MARK = b"kfc: unpacked"


def is_unpacked(image: Path) -> bool:
    with image.open("rb") as file:
        return _MARK in file.read(_LOADED_AT)


def write(image: Path, packed: Path, entrance: bytes, vmlinux: Path) -> bool:
    """The setup code of the bzImage `packed`, `shortcuts/enter.S`, and each of the kernel's parts at its address.

    False for a kernel that lies outside what the entrance maps.
    """
    # Only now, since it is slow to import.
    from elftools.elf.elffile import ELFFile

    with packed.open("rb") as file:
        setup = file.read(_SECTOR)
        setup += file.read(setup[_SETUP_SECTORS] * _SECTOR)
    with vmlinux.open("rb") as file:
        elf = ELFFile(file)
        head = setup + entrance + struct.pack("<Q", elf["e_entry"]) + _MARK
        parts = list(elf.iter_segments("PT_LOAD"))
        start, end = min(each["p_paddr"] for each in parts), max(each["p_paddr"] + each["p_memsz"] for each in parts)
        if not _LOADED_AT + len(head) <= start <= elf["e_entry"] < end <= _MAPPED:
            return False
        image.parent.mkdir(parents=True, exist_ok=True)
        with image.open("xb") as out:
            out.write(head)
            for part in parts:
                out.seek(len(setup) + part["p_paddr"] - _LOADED_AT)
                out.write(part.data())
            # QEMU may put data of its own behind the image, which must not be where the kernel's variables are.
            out.truncate(len(setup) + end - _LOADED_AT)
    return True
