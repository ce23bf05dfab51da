"""What differs from one architecture to the next. The config chooses the row.

Besides its row, an architecture has lines of its own in `guest/start.c`, `guest/tracer.c` and `machine_code.py`.
What is for x86-64 alone is `guest/vary.c` with `neighbours/`, and the leak scan from outside in `debugger/marking.py`.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Arch:
    name: str
    mark: str
    """The option that names it in a config."""
    kbuild: str
    """For `ARCH=`."""
    triplet: str
    """The compiler's target."""
    debian: str
    source: str
    """Its folder in `arch/`."""
    image: str
    """What make is asked for, and leaves in that folder's `boot/`."""
    size_in_image: int
    """Where the image's header says, in 32 bits, how much memory the kernel takes."""
    top_folders: tuple[str, ...]
    """Within that folder, as are the next two: those that the top Makefile enters."""
    optional_folders: tuple[str, ...]
    folders_outside_vmlinux: tuple[str, ...]
    elf_machines: Mapping[str, int]
    """Of the programs that it runs, with their bits."""
    option_for_32_bit: str
    call_header: str
    saved_call: str | None
    """Finds in a report the number of the system call that was under way, in hex."""
    gdb_counter: slice
    """Where the program counter is among the registers that a gdb stub sends."""
    qemu: str
    qemu_package: str
    machine: str
    emulated_cpu: str
    console_args: str
    console_event: str
    """QEMU's trace event for a byte that goes to the console."""
    guest_options: str
    """What a kernel needs on that machine."""
    devices: tuple[str, ...] = ()
    is_foreign: bool = False
    """This machine cannot run its programs, so they are cross-compiled, and its guests are emulated."""
    obeys_built_in_args: bool = True
    """Whether CONFIG_CMDLINE still counts when QEMU gives a command line too."""
    boots_unpacked: bool = False
    """Whether `build/unpacked.py` can stand in for its packed image."""

    @property
    def image_path(self) -> str:
        return f"arch/{self.source}/boot/{self.image}"

    @property
    def prefix(self) -> str:
        """Of the names of gcc and the binary tools."""
        return f"{self.triplet}-" if self.is_foreign else ""


ARCHES = {
    "x86_64": Arch(
        name="x86-64",
        mark="X86",
        kbuild="x86_64",
        triplet="x86_64-linux-gnu",
        debian="amd64",
        source="x86",
        image="bzImage",
        size_in_image=0x260,
        top_folders=("lib", "pci", "power"),
        optional_folders=("kvm", "crypto", "xen", "events"),
        folders_outside_vmlinux=("boot", "entry/vdso", "purgatory", "realmode/rm", "tools"),
        elf_machines={"EM_386": 32, "EM_X86_64": 64},
        option_for_32_bit="IA32_EMULATION",
        call_header="asm/unistd_64.h",
        saved_call=r"ORIG_RAX: 0{13}([0-9a-f]{3})\b",
        gdb_counter=slice(128, 136),
        qemu="qemu-system-x86_64",
        qemu_package="qemu-system-x86",
        machine="pc",
        emulated_cpu="qemu64,+rdrand,+ssse3,+sse4.1,+sse4.2,+popcnt,+smep,+smap",
        console_args="console=ttyS0,115200 earlyprintk=serial,ttyS0,115200",
        console_event="serial_write",
        guest_options="SERIAL_8250 SERIAL_8250_CONSOLE",
        boots_unpacked=True,
    ),
    "arm64": Arch(
        name="arm64",
        mark="ARM64",
        kbuild="arm64",
        triplet="aarch64-linux-gnu",
        debian="arm64",
        source="arm64",
        image="Image",
        size_in_image=16,
        top_folders=("lib",),
        optional_folders=("kvm", "crypto", "xen"),
        folders_outside_vmlinux=("boot", "kernel/vdso", "kernel/vdso32", "kernel/pi", "kvm/hyp/nvhe", "tools"),
        elf_machines={"EM_ARM": 32, "EM_AARCH64": 64},
        option_for_32_bit="COMPAT",
        call_header="asm-generic/unistd.h",
        saved_call=None,
        gdb_counter=slice(256, 264),
        qemu="qemu-system-aarch64",
        qemu_package="qemu-system-arm",
        machine="virt,gic-version=3",
        # Signed pointers and long vectors are slow to emulate, and a kernel before 5.12 does not boot with LPA2.
        emulated_cpu="max,pauth=off,sve128=on,lpa2=off",
        console_args="console=ttyAMA0 earlycon random.trust_bootloader=on",
        console_event="pl011_write",
        # With the last two, the kernel tells the device where its VMCOREINFO note is, without which no dump is read.
        guest_options="SERIAL_AMBA_PL011 SERIAL_AMBA_PL011_CONSOLE PCI_HOST_GENERIC FW_CFG_SYSFS PROC_KCORE",
        devices=("vmcoreinfo",),
        is_foreign=True,
        obeys_built_in_args=False,
    ),
}
X86_64 = ARCHES["x86_64"]
NAMES = " and ".join(arch.name for arch in ARCHES.values())


def arch_of(options: Mapping[str, str]) -> Arch:
    """A config that names none is for x86-64."""
    return next((arch for arch in ARCHES.values() if options.get(arch.mark) == "y"), X86_64)
