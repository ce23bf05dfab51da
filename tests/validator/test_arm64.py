"""What an arm64 job needs short of a kernel. `make bench ONLY=arm64` builds and runs one."""

import gzip
import random
import subprocess
from dataclasses import replace
from pathlib import Path

import drgn
import pytest

from kfc_crash.parser import parse
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_validator.kernel import fitness, machine_code
from kfc_validator.kernel.arches import ARCHES, X86_64, arch_of
from kfc_validator.kernel.build import needs, options
from kfc_validator.kernel.build.compilers import tools_for
from kfc_validator.kernel.build.configure import toolchain
from kfc_validator.kernel.build.programs import compile_ours, guest_files
from kfc_validator.kernel.build.reproducers import examine
from kfc_validator.kernel.checks import calls
from kfc_validator.kernel.debugger import guest_dumps
from kfc_validator.kernel.vm import arguments, recording
from kfc_validator.kernel.vm.qemu import Machine
from kfc_validator.kernel.vm.userland import Unpacked, userland_for
from kfc_validator.storage import Storage
from tests.support.memory import MemoryBlobs
from tests.support.trees import write_tree

ARM64 = ARCHES["arm64"]
CONFIG = b"CONFIG_ARM64=y\n"
RESOLVER = b'#include <arpa/inet.h>\nint main(void) { char b[4]; return inet_net_pton(AF_INET, "10/7", b, 4); }\n'
CODE = """\
int sink;
__attribute__((noinline)) int early(int x) { return sink += x; }
int late(int x);
int middle(int x)
{
	if (x & 4)
		return early(x) + 1;
	return late(x);
}
__attribute__((noinline)) int late(int x) { return sink *= x; }
"""


def tool(name, *argv, cwd):
    return subprocess.run([ARM64.prefix + name, *argv], cwd=cwd, check=True, capture_output=True, text=True).stdout


def test_the_config_chooses_the_architecture_and_what_its_guest_needs():
    assert arch_of(options.read(gzip.compress(b"\xef\xbb\xbfCONFIG_ARM64=y\r\n"))) is ARM64
    assert arch_of(options.read(b"# CONFIG_ARM64 is not set\n")) is X86_64
    asked = options.request_for(CONFIG + b"CONFIG_CMDLINE_FORCE=y", disk_image=False, has_pahole=True, for_32_bit=True)
    assert {"SERIAL_AMBA_PL011_CONSOLE", "PCI_HOST_GENERIC", "COMPAT"} <= asked.needed.keys()
    assert not {"SERIAL_8250", "IA32_EMULATION"} & asked.needed.keys()
    assert asked.wanted["CMDLINE_FORCE"] == "n"


@pytest.mark.parametrize(
    ("wanted", "program"), [(None, "aarch64-linux-gnu-gcc"), ("gcc-9", "aarch64"), ("clang", "clang")]
)
async def test_a_compiler_for_arm64_is_found_and_gives_a_base_of_its_own(tmp_path, wanted, program):
    foreign, own = [await tools_for(Storage(tmp_path), wanted, None, arch) for arch in (ARM64, X86_64)]
    assert foreign.program.startswith(program)
    assert "CROSS_COMPILE=aarch64-linux-gnu-" in foreign.make_variables
    assert await toolchain(foreign) != await toolchain(own)


def test_missing_tools_are_named_to_an_arm64_job_alone(monkeypatch, tmp_path):
    monkeypatch.setattr(needs, "_MULTILIB", tmp_path / "gcc-multilib")
    monkeypatch.setattr(needs, "find_program", lambda name: None)
    assert fitness.obstacle(config=b"CONFIG_X86=y\n") is None
    assert "lacks arm64 gcc; `kfcctl doctor --install`" in fitness.obstacle(config=CONFIG)
    (tmp_path / "gcc-multilib").mkdir()
    compiler = needs.ARCH_NEEDS[ARM64][0]
    assert "removes gcc-multilib" in compiler.problem()
    assert not compiler.package_helps()


async def test_programs_are_cross_compiled_and_kept_from_the_wrong_guest(tmp_path):
    storage = Storage(tmp_path)
    program = (await guest_files(storage, "it", examine("reproducer", RESOLVER), ARM64))["it"]
    runner = await compile_ours(storage, "runner", ARM64)
    assert {examine("reproducer", each).processor for each in (program, runner)} == {"EM_AARCH64"}
    with pytest.raises(BadInput, match="another processor; the config is for x86-64"):
        await guest_files(storage, "it", examine("reproducer", program), X86_64)
    with pytest.raises(BadInput, match="32-bit C"):
        await guest_files(storage, "it", examine("reproducer", b"// gcc -m32\n" + RESOLVER), ARM64)


async def test_a_guests_libraries_are_found_without_running_its_programs(tmp_path):
    write_tree(tmp_path, {"main.c": "int main(void) { return 0; }", "usr/bin/script": "#!/bin/sh\n"})
    tool("gcc", "main.c", "-o", "usr/bin/tool", "-Wl,--no-as-needed", "-lm", cwd=tmp_path)
    userland = Unpacked(tmp_path, ARM64.triplet)
    assert [userland.find(name) for name in ("tool", "script", "ls")] == [tmp_path / "usr/bin/tool", None, None]
    with pytest.raises(InfrastructureError, match=r"has no /lib/ld-linux-aarch64\.so\.1"):
        await userland.libraries([userland.require("tool")])
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / ARM64.triplet).symlink_to(Path("/usr", ARM64.triplet, "lib"))
    (tmp_path / "lib/ld-linux-aarch64.so.1").symlink_to(f"{ARM64.triplet}/ld-linux-aarch64.so.1")
    found = await userland.libraries([userland.require("tool")])
    assert {"lib/ld-linux-aarch64.so.1", f"lib/{ARM64.triplet}/libm.so.6"} <= found.keys()


async def test_packages_that_cannot_be_fetched_leave_nothing_behind(tmp_path, monkeypatch):
    write_tree(tmp_path, {"apt-get": "#!/bin/sh\necho E: no lists >&2; exit 100\n"}).joinpath("apt-get").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InfrastructureError, match=r"E: no lists.*--image"):
        await userland_for(Storage(tmp_path / "cache"), ARM64, print)
    assert not list(tmp_path.glob("cache/userlands/*"))


def test_the_configs_own_command_line_counts_and_ours_overrides_it():
    config = options.parse('CONFIG_ARM64=y\nCONFIG_CMDLINE="panic_on_warn=1 root=/dev/sda x=\\"a b\\""')
    machine = Machine("tcg", 512, 2, root_device="/dev/vda", arch=ARM64)
    argv = replace(machine, first_args=arguments.ignored_built_in(config)).arguments(restore=False)
    line = argv[argv.index("-append") + 1]
    assert line.startswith('panic_on_warn=1 root=/dev/sda x="a b" console=ttyAMA0')
    assert "root=/dev/vda" in line
    assert arguments.ignored_built_in(config | {"ARM64": "n"}) == ""


def test_branches_and_calls_are_read_from_real_code(tmp_path):
    write_tree(tmp_path, {"code.c": CODE})
    tool("gcc", "-O2", "-g", "-fno-toplevel-reorder", "-c", "code.c", cwd=tmp_path)
    tool("ld", "-e", "middle", "-Ttext=0x10000", "code.o", "-o", "linked", cwd=tmp_path)
    tool("objcopy", "-O", "binary", "-j", ".text", "linked", "text", cwd=tmp_path)
    symbols = machine_code.symbols_in(tool("nm", "linked", cwd=tmp_path))
    code = machine_code.instructions(tool("objdump", *machine_code.LISTING, "code.o", cwd=tmp_path), symbols)
    lines = {each.address: each.places[0].line for each in code}
    entries = {symbols[name][0]: name for name in ("early", "late")}
    found = machine_code.calls_to((tmp_path / "text").read_bytes(), 0x10000, entries, ARM64)
    assert {(lines[at], entries[target]) for at, target in found} == {(7, "early"), (8, "late")}
    jumped_to = [each.address for each in code if each.symbol == "middle" and each.is_jumped_to]
    assert symbols["middle"][0] == jumped_to[0] < jumped_to[1]


def test_calls_have_arm64s_numbers():
    trace = b"kfc: call 0000000a 19 in\nkfc: call 0000000a 19 ok\nkfc: call 0000000b 57 in\n"
    (crash,) = parse("BUG: KASAN: use-after-free in f+0x4/0x8\nCall trace:\n f+0x4/0x8\n __arm64_sys_close+0x4/0x8\n")
    after = b"kfc: call 0000000a 19 in\nkfc: call 0000000a 19 22\n"
    failing, unreached = calls.flags(calls.expectation([trace], crash, ARM64), [after], ARM64)
    assert "eventfd2() succeeded" in failing
    assert "the close() that crashed" in unreached


def test_a_crash_on_the_way_out_of_a_call_is_laid_to_the_unfinished_one():
    trace = "kfc: call 0000000a 19 in\nkfc: call 0000000a 19 ok\nkfc: call 0000000b 57 in\n"
    crash = "BUG: KASAN: use-after-free in f+0x4/0x8\nCall trace:\n f+0x4/0x8\n {}+0x4/0x8\n"
    in_call, in_worker = ((trace + crash.format(name)).encode() for name in ("el0_svc", "worker_thread"))
    assert [site.number for site in calls.expectation([in_call], None, ARM64).crashing] == [57]
    assert not calls.expectation([in_worker], None, ARM64).crashing


async def test_qemus_dump_becomes_a_core_with_the_same_memory(tmp_path):
    """The guest never starts, so it needs no kernel."""
    data = random.Random(1).randbytes(100_000) + b"compressible" * 20_000
    write_tree(tmp_path, {"data": data})
    orders = "dump-guest-memory -z flattened\nquit\n"
    machine = ["-M", "virt", "-cpu", "max", "-accel", "tcg", "-m", "16", "-S", "-nodefaults", "-display", "none"]
    loader = ["-device", "loader,file=data,addr=0x40301000,force-raw=on"]
    subprocess.run(
        [ARM64.qemu, *machine, *loader, "-monitor", "stdio"], input=orders.encode(), cwd=tmp_path, check=True
    )
    blobs = MemoryBlobs()
    (fetched := tmp_path / "fetched").mkdir()
    core = await guest_dumps.fetch(await guest_dumps.store(tmp_path / "flattened", blobs), blobs, fetched)
    program = drgn.Program()
    program.set_core_dump(core)
    assert program.platform.arch == drgn.Architecture.AARCH64
    assert program.read(0x40300000, 0x100000, physical=True) == (bytes(0x1000) + data).ljust(0x100000, b"\0")


def test_what_ran_ends_where_the_console_begins_a_report():
    said = "".join(f"pl011_write addr 0x00000000 value 0x{byte:08x}\n" for byte in b"BUG: KASAN: double-free in f\n")
    block, control = (
        "translate_block tb:0x1, pc:0xffff80000801{}, tb_code:0x2\n",
        "pl011_write addr 0x00000030 value 0x0000000a\n",
    )
    log = block.format("0000") + control + said + block.format("0004")
    assert recording.blocks_in(log.encode()) == (0xFFFF800008010000,)
