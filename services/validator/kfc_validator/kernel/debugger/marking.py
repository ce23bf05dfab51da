"""kmemleak's scan, made on a copy of a guest's memory. An emulated guest needs about a minute for each of its own.

It reads kmemleak's own records and follows its rules: what the roots do not lead to, directly or not, has leaked.
"""

import bisect
import mmap
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import drgn

from kfc_crash.dwarf import offline_program

_PAGE = 4096
_IMAGE_START = 0xFFFFFFFF80000000
_KERNEL_START = 0xFFFF800000000000
_ADDRESS_MASK = (1 << 64) - 1
_FRAME_MASK = 0x000FFFFFFFFFF000
_PRESENT, _HUGE = 1, 1 << 7
_SECTION_PAGES = 1 << 15
_SECTION_FLAGS = 0x3F
_ALLOCATED, _NO_SCAN, _FULL_SCAN, _PHYSICAL, _PER_CPU = 1, 1 << 2, 1 << 3, 1 << 4, 1 << 5
_FIELDS = {"pointer": "Q", "size": "Q", "flags": "I", "min_count": "i", "excess_ref": "Q"}
_MAX_LIST = 2_000_000
_MAX_ORIGINS = 64
_MAX_PER_ORIGIN = 4
_PER_CPU_LABEL = b" (percpu)\0"
"""In kmemleak.o if `dump=` looks among the per-CPU objects. Linux 6.12 finds their leaks, but does not."""


class Unreadable(Exception):
    """The kernel is not laid out as we expect, so it must scan by itself."""


@dataclass(slots=True)
class _Object:
    record: int
    start: int
    size: int
    flags: int
    needed: int
    """How many pointers to it must be found. 0 makes it a root, and -1 leaves it out."""
    heir: int
    """The address of the object that gets its surplus pointers, as a vm_struct's memory does."""
    found: int = 0


class _Space:
    """Objects by address. Per-CPU pointers are offsets, which may equal other addresses, so they have their own."""

    def __init__(self, objects: Iterable[_Object]) -> None:
        self._objects = sorted(objects, key=lambda each: each.start)
        self.starts = [each.start for each in self._objects]

    def at(self, address: int) -> _Object | None:
        after = bisect.bisect_right(self.starts, address)
        each = self._objects[after - 1] if after else None
        return each if each and address < each.start + each.size else None

    def pages(self) -> set[int]:
        spans = (range(each.start // _PAGE, (each.start + each.size) // _PAGE + 1) for each in self._objects)
        return {page for span in spans for page in span}


def unreferenced(memory: Path, system_map: Path, types: Path) -> list[list[int]]:
    """Addresses of leaked objects: a few for each stack that allocated some. `types` is kmemleak.o."""
    with memory.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as ram:
        try:
            scan = _Scan(_Kernel(ram, _symbols(system_map), _types(types)))
            return scan.leaks(can_describe_per_cpu=_PER_CPU_LABEL in types.read_bytes())
        except (LookupError, struct.error) as error:
            raise Unreadable(f"it lacks {error}") from None


def _symbols(system_map: Path) -> dict[str, int]:
    rows = (line.split() for line in system_map.read_text(errors="replace").splitlines())
    return {row[2]: int(row[0], 16) for row in rows if len(row) == 3}


def _types(path: Path) -> drgn.Program:
    program = offline_program(drgn.Platform(drgn.Architecture.X86_64))
    program.extra_module(path.name, create=True).try_file(path, force=True)
    return program


class _Kernel:
    def __init__(self, ram: mmap.mmap, symbols: Mapping[str, int], types: drgn.Program) -> None:
        self.ram = ram
        self.symbols = symbols
        self.types = types
        self._top_table = symbols["init_top_pgt"] - _IMAGE_START
        self._frames: dict[int, int | None] = {}

    def offset(self, structure: str, member: str) -> int:
        return int(drgn.offsetof(self.types.type(f"struct {structure}"), member))

    def size(self, structure: str) -> int:
        return int(drgn.sizeof(self.types.type(f"struct {structure}")))

    def pieces(self, address: int, size: int) -> Iterator[bytes]:
        """Page by page, without those that are not mapped."""
        end = address + size
        while address < end:
            page, within = divmod(address, _PAGE)
            length = min(_PAGE - within, end - address)
            if page not in self._frames:
                self._frames[page] = self._frame_of(page * _PAGE)
            if (frame := self._frames[page]) is not None:
                yield self.ram[frame + within : frame + within + length]
            address += length

    def read(self, address: int, size: int) -> bytes:
        return b"".join(self.pieces(address, size))

    def number(self, address: int, form: str = "<Q") -> int:
        return int(struct.unpack(form, self.read(address, struct.calcsize(form)))[0])

    def linked(self, head: int) -> Iterator[int]:
        """The nodes of a list or an hlist."""
        node = head
        for _ in range(_MAX_LIST):
            if (node := self.number(node)) in (0, head):
                return
            yield node
        raise Unreadable("one of its lists has no end")

    def _frame_of(self, address: int) -> int | None:
        table = self._top_table
        for shift in (39, 30, 21, 12):
            entry: int = struct.unpack_from("<Q", self.ram, table + 8 * (address >> shift & 511))[0]
            if not entry & _PRESENT:
                return None
            table = entry & _FRAME_MASK
            if shift in (30, 21) and entry & _HUGE:
                return table >> shift << shift | address & (1 << shift) - 1
        return table


class _Scan:
    def __init__(self, kernel: _Kernel) -> None:
        self._kernel = kernel
        members = kernel.types.type("struct kmemleak_object").members
        self._at = {member.name: member.offset for member in members}
        origin = next(member for member in members if member.name in ("trace_handle", "trace"))
        self._origin = origin.offset, drgn.sizeof(origin.type)
        self._objects = list(self._records())
        self._virtual = _Space(each for each in self._objects if not each.flags & (_PHYSICAL | _PER_CPU))
        self._per_cpu = _Space(each for each in self._objects if each.flags & _PER_CPU)
        # Any word may be a per-CPU pointer, and a search for each would be slow.
        self._per_cpu_pages = self._per_cpu.pages()
        self._to_scan = [each for each in self._objects if each.needed == 0]
        per_cpu = range(kernel.number(kernel.symbols["nr_cpu_ids"], "<I")) if "nr_cpu_ids" in kernel.symbols else ()
        self._cpu_offsets = [kernel.number(kernel.symbols["__per_cpu_offset"] + 8 * cpu) for cpu in per_cpu]

    def leaks(self, *, can_describe_per_cpu: bool) -> list[list[int]]:
        kernel = self._kernel
        if not kernel.number(kernel.symbols["kmemleak_enabled"], "<i"):
            raise Unreadable("kmemleak is switched off")
        if kernel.symbols["__bss_start"] not in self._virtual.starts:
            raise Unreadable("kmemleak has no record of the kernel's own data")
        for start, size in self._roots():
            self._follow(kernel.pieces(start, size), None)
        while self._to_scan:
            each = self._to_scan.pop()
            self._follow(self._contents(each), each)
        by_origin: dict[bytes, list[int]] = {}
        for each in reversed(self._objects):
            if each.found < each.needed and not each.flags & _PHYSICAL:
                if each.flags & _PER_CPU and not can_describe_per_cpu:
                    raise Unreadable("only its own scan says where a leaked per-CPU object was allocated")
                origin = kernel.read(each.record + self._origin[0], self._origin[1])
                by_origin.setdefault(origin, []).append(each.start)
        # Of each origin the oldest, as they are the ones that a later look finds again.
        return [starts[-_MAX_PER_ORIGIN:] for starts in by_origin.values()][:_MAX_ORIGINS]

    def _records(self) -> Iterator[_Object]:
        kernel, at = self._kernel, self._at
        length = kernel.size("kmemleak_object")
        fields = [(at[name], form) for name, form in _FIELDS.items()]
        for node in kernel.linked(kernel.symbols["object_list"]):
            record = node - at["object_list"]
            data = kernel.read(record, length)
            found = _Object(record, *(struct.unpack_from(form, data, offset)[0] for offset, form in fields))
            if found.flags & _ALLOCATED:
                yield found

    def _roots(self) -> Iterator[tuple[int, int]]:
        """Besides the objects that are roots: per-CPU data, the page structures and the stacks."""
        kernel, symbols = self._kernel, self._kernel.symbols
        for offset in self._cpu_offsets:
            start = symbols["__per_cpu_start"]
            yield start + offset & _ADDRESS_MASK, symbols["__per_cpu_end"] - start
        sections, page = kernel.number(kernel.number(symbols["mem_section"])), kernel.size("page")
        for number, first in enumerate(range(0, len(kernel.ram) // _PAGE, _SECTION_PAGES)):
            if pages := kernel.number(sections + number * kernel.size("mem_section")) & ~_SECTION_FLAGS:
                yield pages + first * page & _ADDRESS_MASK, _SECTION_PAGES * page
        stack_size = (symbols.get("__end_init_task") or symbols["__end_init_stack"]) - symbols["init_stack"]
        link, stack = kernel.offset("task_struct", "tasks"), kernel.offset("task_struct", "stack")
        for node in kernel.linked(symbols["init_task"] + link):
            yield kernel.number(node - link + stack), stack_size

    def _contents(self, each: _Object) -> Iterator[bytes]:
        kernel = self._kernel
        if each.flags & _NO_SCAN:
            return
        if each.flags & _PHYSICAL:
            yield kernel.ram[each.start : each.start + each.size]
            return
        areas = [(each.start, each.size)]
        if each.flags & _PER_CPU:
            areas = [(each.start + offset & _ADDRESS_MASK, each.size) for offset in self._cpu_offsets or [0]]
        elif not each.flags & _FULL_SCAN and (nodes := list(kernel.linked(each.record + self._at["area_list"]))):
            start, size = (kernel.offset("kmemleak_scan_area", member) for member in ("start", "size"))
            areas = [(kernel.number(node + start), kernel.number(node + size)) for node in nodes]
        for address, length in areas:
            skipped = -address % 8
            yield from kernel.pieces(address + skipped, length - skipped)

    def _follow(self, pieces: Iterator[bytes], holder: _Object | None) -> None:
        for piece in pieces:
            # Most pages are empty, or are KASAN's shadow, and hold one byte all over.
            if piece[1:] == piece[:-1]:
                continue
            for word in set(memoryview(piece)[: len(piece) & ~7].cast("Q")):
                if word >= _KERNEL_START and (target := self._virtual.at(word)) and target is not holder:
                    self._count(target)
                if word // _PAGE in self._per_cpu_pages and (target := self._per_cpu.at(word)) and target is not holder:
                    self._count(target)

    def _count(self, target: _Object) -> None:
        if target.found >= target.needed:
            heir = self._virtual.at(target.heir) if target.heir else None
            if heir is None or heir.found >= heir.needed:
                return
            target = heir
        target.found += 1
        if target.found == target.needed:
            self._to_scan.append(target)
