"""What differs from one architecture to the next.

A second row needs more than its values: `guest/tracer.c` reads x86's registers, `debugger/marking.py` walks its page
tables, `machine_code.py` reads its instructions, the size of a guest's memory comes from its boot header, and the
built-in guest has this machine's busybox.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Arch:
    name: str
    mark: str
    """The option that names it in a config."""
    kbuild: str
    """For `ARCH=`. A compiler's target starts with it too."""
    source: str
    """Its folder in `arch/`."""
    image: str
    """What make is asked for, and leaves in that folder's `boot/`."""
    top_folders: tuple[str, ...]
    """Within that folder, as are the next two: those that the top Makefile enters."""
    optional_folders: tuple[str, ...]
    folders_outside_vmlinux: tuple[str, ...]
    elf_machines: Mapping[str, int]
    """Of the programs that it runs, with their bits."""
    call_header: str
    saved_call: str
    """Finds in a report the number of the system call that was under way, in hex."""
    gdb_counter: slice
    """Where the program counter is among the registers that a gdb stub sends."""
    qemu: str
    qemu_package: str
    machine: str
    emulated_cpu: str
    console_args: str
    console_options: str

    @property
    def image_path(self) -> str:
        return f"arch/{self.source}/boot/{self.image}"


ARCHES = {
    "x86_64": Arch(
        name="x86-64",
        mark="X86",
        kbuild="x86_64",
        source="x86",
        image="bzImage",
        top_folders=("lib", "pci", "power"),
        optional_folders=("kvm", "crypto", "xen", "events"),
        folders_outside_vmlinux=("boot", "entry/vdso", "purgatory", "realmode/rm", "tools"),
        elf_machines={"EM_386": 32, "EM_X86_64": 64},
        call_header="asm/unistd_64.h",
        saved_call=r"ORIG_RAX: 0{13}([0-9a-f]{3})\b",
        gdb_counter=slice(128, 136),
        qemu="qemu-system-x86_64",
        qemu_package="qemu-system-x86",
        machine="pc",
        emulated_cpu="qemu64,+rdrand,+ssse3,+sse4.1,+sse4.2,+popcnt,+smep,+smap",
        console_args="console=ttyS0,115200 earlyprintk=serial,ttyS0,115200",
        console_options="SERIAL_8250 SERIAL_8250_CONSOLE",
    ),
}
X86_64 = ARCHES["x86_64"]


def arch_of(options: Mapping[str, str]) -> Arch:
    """A config that names none is for x86-64."""
    return next((arch for arch in ARCHES.values() if options.get(arch.mark) == "y"), X86_64)
