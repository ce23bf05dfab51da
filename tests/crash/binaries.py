"""A tiny vmlinux, compiled here, and the headers of dumps."""

import re
import struct
import subprocess

SOURCES = {
    "init/main.c": 'const char linux_banner[] = "Linux version 6.1.2 (a@b)";\nvoid start_kernel(void) {}\n',
    "include/linux/poke.h": """\
void sink(void);
static inline __attribute__((always_inline)) void poke(void)
{
	sink();
}
""",
    "lib/sink.c": "void sink(void) {}\n",
    "fs/one.c": """\
#include "../include/linux/poke.h"
static void release(void)
{
	poke();
	sink();
}
static void twin(void) { sink(); }
void one_close(void)
{
	release();
	twin();
}
""",
    "net/two.c": """\
void sink(void);
static void release(void) { sink(); sink(); sink(); sink(); }
static void twin(void) { sink(); }
void two_close(void) { release(); twin(); }
""",
}


def build(tree, sources=SOURCES):
    for name, text in sources.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    units = [tree / name for name in sources if name.endswith(".c")]
    for unit in units:
        subprocess.run(["gcc", "-g", "-c", unit, "-o", unit.with_suffix(".o")], check=True)
    objects = [unit.with_suffix(".o") for unit in units]
    subprocess.run(["ld", "--build-id", "-e", "start_kernel", "-o", tree / "vmlinux", *objects], check=True)
    return tree / "vmlinux"


def return_address(unit, function, call=0):
    """As a kernel prints it, going by objdump."""
    listing = subprocess.check_output(["objdump", f"--disassemble={function}", "--no-show-raw-insn", unit], text=True)
    code = [(int(address, 16), name) for address, name in re.findall(r"^ +(\w+):\t(\w+)", listing, re.MULTILINE)]
    after = [code[index + 1][0] for index, (_, name) in enumerate(code) if name.startswith("call")]
    start, end = code[0][0], code[-1][0] + 1
    return f"{function}+{after[call] - start:#x}/{end - start:#x}"


def warning(counter, *callers, release="6.1.2"):
    head = f"WARNING: CPU: 0 PID: 1 at fs/one.c:4 {counter}\nCPU: 0 PID: 1 Comm: sh Not tainted {release} #1\n"
    return f"{head}RIP: 0010:{counter}\nCall Trace:\n" + "".join(f" {each}\n" for each in callers)


def elf_core(info, promised=0):
    """`promised` bytes of memory are announced and missing."""
    body = info.encode()
    note = struct.pack("<III", 11, len(body), 0) + b"VMCOREINFO\0\0" + body + bytes(-len(body) % 4)
    header = b"\x7fELF\2\1\1" + bytes(9) + struct.pack("<HHIQQQIHHHHHH", 4, 62, 1, 0, 64, 0, 0, 64, 56, 2, 0, 0, 0)
    segments = [(4, 0, 176, 0, 0, len(note), len(note), 0), (1, 0, 176 + len(note), 0, 0, promised, promised, 0)]
    return header + b"".join(struct.pack("<IIQQQQQQ", *each) for each in segments) + note


def flattened(dump):
    """In writes of a few bytes each, the last first."""
    pieces = [(at, dump[at : at + 7]) for at in range(0, len(dump), 7)]
    writes = b"".join(struct.pack(">qq", at, len(data)) + data for at, data in reversed(pieces))
    return b"makedumpfile".ljust(4096, b"\0") + writes + struct.pack(">qq", -1, -1)
