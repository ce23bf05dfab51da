"""From a function and an offset to source lines, in a vmlinux or in one of its object files."""

import logging
import posixpath
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import drgn
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from kfc_crash.execution import Execution, Place
from kfc_crash.frames import source_path

_START = 1 << 20
_MAX_PADDING = 128


def offline_program(platform: drgn.Platform | None = None, vmcoreinfo: bytes | None = None) -> drgn.Program:
    """It uses only the files that it is given, and so never asks a debuginfod server.

    Without a platform, it takes that of its first file.
    """
    logging.getLogger("drgn").setLevel(logging.ERROR)
    program = drgn.Program(platform, vmcoreinfo=vmcoreinfo)
    program.set_enabled_debug_info_finders([])
    return program


def tree_root(program: drgn.Program) -> str:
    """Where the source was when the kernel was built, going by a function whose file is known."""
    with suppress(Exception):
        file: str = posixpath.normpath(program.source_location("start_kernel")[-1].filename)
        if file.endswith("init/main.c"):
            return file.removesuffix("init/main.c")
    return ""


def in_tree(file: str, root: str) -> str:
    return source_path(posixpath.normpath(file).removeprefix(root))


class Binary:
    def __init__(self, path: Path, root: str | None = None) -> None:
        """An object file cannot tell where its tree was, so it is given the `root` of its vmlinux."""
        with path.open("rb") as file:
            elf = ELFFile(file)
            code = [section for section in elf.iter_sections() if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR]
        self._program = offline_program()
        module: drgn.Module
        if root is None:
            module = self._program.extra_module("vmlinux", create=True)
        else:
            module = placed = self._program.relocatable_module("object", _START, create=True)
            address = _START
            for section in code:
                placed.section_addresses[section.name] = address
                address += section["sh_size"] + _MAX_PADDING
        module.address_range = (_START, (1 << elf.elfclass) - 1)
        module.try_file(path, force=True)
        self._bias = module.loaded_file_bias or 0
        self._by_name: dict[str, list[drgn.Symbol]] = defaultdict(list)
        starts = set()
        for symbol in self._program.symbols():
            # kallsyms leaves out local labels and the mapping symbols of arm and riscv.
            if (name := symbol.name) and not name.startswith(("$", ".L")):
                self._by_name[name].append(symbol)
                starts.add(symbol.address)
        self._starts = sorted(starts)
        self.root = tree_root(self._program) if root is None else root

    def defines_any(self, names: Iterable[str]) -> bool:
        return any(name in self._by_name for name in names)

    def addresses(self, name: str, size: int, *, relinked: bool) -> list[int]:
        """The size that a kernel prints reaches to the next symbol, so it includes padding that a new link changes."""
        slack = _MAX_PADDING if relinked else 0
        symbols = self._by_name.get(name, ())
        exact = [each.address for each in symbols if size in (each.size, self._room(each.address))]
        return exact or [each.address for each in symbols if each.size <= size <= each.size + slack]

    def places(self, address: int) -> tuple[Place, ...]:
        """Innermost first. Empty for code without debug info."""
        found: list[Place] = []
        # drgn reports damaged DWARF as a plain Exception.
        with suppress(Exception):
            for each in self._program.source_location(address):
                place = Place(each.name() or "", in_tree(each.filename, self.root), each.line)
                # The compiler splits a function, and calls one part inlined into the other.
                if place.file and place.line and not (found and found[-1].function == place.function):
                    found.append(place)
        return tuple(found)

    def execution(self, blocks: Sequence[int], usual: Sequence[int]) -> Execution:
        """`usual` are an idle guest's. Code that has no symbol, such as a BPF program's, is left out."""
        blocks, usual = ([(at + self._bias) % (1 << 64) for at in each] for each in (blocks, usual))
        symbols = {each.address: each for named in self._by_name.values() for each in named if each.size}
        starts = sorted(symbols)
        names = {}
        for address in (*blocks, *usual):
            symbol = symbols[starts[bisect_right(starts, address) - 1]]
            if 0 <= address - symbol.address < symbol.size:
                names[address] = symbol.name.partition(".")[0]

        def located(addresses: Iterable[int]) -> tuple[tuple[Place, ...], ...]:
            return tuple(self.places(at) or (Place(names[at], "", 0),) for at in addresses)

        new, old = ([at for at in each if at in names] for each in (blocks, usual))
        touched = {names[at] for at in new}
        near = (at for at in old if names[at] in touched)
        return Execution(located(new), located(near), tuple(sorted({names[at] for at in old})))

    def _room(self, address: int) -> int | None:
        following = bisect_right(self._starts, address)
        return self._starts[following] - address if following < len(self._starts) else None
