"""The scan for leaks, on a small memory that is laid out like a kernel's."""

import struct
import subprocess

import pytest

from kfc_validator.kernel.debugger.marking import Unreadable, unreferenced

TYPES = """
struct kmemleak_object {
    void *object_list; unsigned long pointer, size, excess_ref; unsigned flags; int min_count;
    unsigned long trace_handle; void *area_list;
} object;
struct page { long words[1]; } page;
struct mem_section { long map; } section;
struct task_struct { void *tasks, *stack; } task;
"""
DIRECT, IMAGE = 0xFFFF888000000000, 0xFFFFFFFF80000000
BSS, RECORDS, HEAP, CPU_AREAS = IMAGE + 0x5000, DIRECT + 0x6000, DIRECT + 0x7000, (DIRECT + 0x8000, DIRECT + 0x9000)
ALLOCATED, PER_CPU = 1, 1 << 5
NAMES = ("object_list", "kmemleak_enabled", "nr_cpu_ids", "mem_section", "init_task", "__per_cpu_offset")
SYMBOLS = {name: IMAGE + 0x4000 + 64 * number for number, name in enumerate(NAMES)}


@pytest.fixture(params=[0, BSS - 0x100], ids=["per-CPU pointers from zero", "per-CPU pointers like the image's"])
def per_cpu_start(request):
    return request.param


@pytest.fixture
def scan(tmp_path, per_cpu_start):
    """There is an object on the heap, and a per-CPU one 0x100 into each CPU's area."""

    def scan(words, *, needed=1, describes=True):
        source = TYPES + ('const char *kind = " (percpu)";' if describes else "")
        subprocess.run(["gcc", "-g", "-c", "-xc", "-o", tmp_path / "types.o", "-"], input=source.encode(), check=True)
        ram = bytearray(0x10000)

        def put(address, form, *values):
            struct.pack_into(form, ram, address & 0xFFFF, *values)

        for base, table in ((DIRECT, 0x2000), (IMAGE, 0x3000)):
            put(0x1000 + 8 * (base >> 39 & 511), "<Q", table | 1)
            put(table + 8 * (base >> 30 & 511), "<Q", 0x81)
        put(SYMBOLS["kmemleak_enabled"], "<i", 1)
        put(SYMBOLS["nr_cpu_ids"], "<I", 2)
        put(SYMBOLS["mem_section"], "<2Q", SYMBOLS["mem_section"] + 8, SYMBOLS["mem_section"] + 16)
        put(SYMBOLS["__per_cpu_offset"], "<2Q", *((area - per_cpu_start) % (1 << 64) for area in CPU_AREAS))
        objects = [(BSS, 0, 0), (HEAP, 0, 1), (per_cpu_start + 0x100, PER_CPU, needed)]
        link = SYMBOLS["object_list"]
        for number, (start, flags, min_count) in enumerate(objects):
            put(link, "<Q", link := RECORDS + 64 * number)
            put(link, "<4QIiQ", 0, start, 64, 0, ALLOCATED | flags, min_count, number)
        for address, word in words.items():
            put(address, "<Q", word)
        symbols = SYMBOLS | {"init_top_pgt": IMAGE + 0x1000, "__bss_start": BSS, "init_stack": 1, "__end_init_stack": 1}
        symbols |= {"__per_cpu_start": per_cpu_start, "__per_cpu_end": per_cpu_start + 0x100}
        (tmp_path / "map").write_text("".join(f"{address:x} D {name}\n" for name, address in symbols.items()))
        (tmp_path / "ram").write_bytes(ram)
        groups = unreferenced(tmp_path / "ram", tmp_path / "map", tmp_path / "types.o")
        return {"heap" if start == HEAP else hex(start - per_cpu_start) for group in groups for start in group}

    return scan


def test_a_per_cpu_object_leaks_like_any_other(scan, per_cpu_start):
    held_by_second_cpu = {CPU_AREAS[1] + 0x108: HEAP}
    assert scan({BSS: HEAP}) == {"0x100"}
    assert scan({BSS: per_cpu_start + 0x103}) == {"heap"}
    assert scan(held_by_second_cpu) == {"0x100", "heap"}
    assert scan(held_by_second_cpu | {BSS: per_cpu_start + 0x100}) == set()
    assert scan(held_by_second_cpu, needed=0) == set()


def test_a_kernel_that_cannot_describe_a_per_cpu_leak_scans_by_itself(scan, per_cpu_start):
    assert scan({BSS: per_cpu_start + 0x100}, describes=False) == {"heap"}
    with pytest.raises(Unreadable, match="per-CPU"):
        scan({BSS: HEAP}, describes=False)
