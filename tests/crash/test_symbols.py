import gzip
import subprocess
import sys

import pytest

from kfc.triage import triage_log
from kfc_crash.excerpt import excerpt
from kfc_crash.parser import parse
from kfc_crash.symbols import Symbolizer
from kfc_crash.vmlinux import Vmlinux
from kfc_schemas.errors import BadInput
from tests.crash.binaries import SOURCES, build, elf_core, flattened, return_address, warning
from tests.support.kfcctl import Kfcctl


@pytest.fixture(scope="module")
def vmlinux(tmp_path_factory):
    """Built below folders that a kernel tree also has."""
    return build(tmp_path_factory.mktemp("build") / "lib" / "my linux")


@pytest.fixture
def triage(tmp_path):
    def run(content, *options):
        (tmp_path / "input").write_bytes(content.encode() if isinstance(content, str) else content)
        return Kfcctl(tmp_path / "home")("triage", tmp_path / "input", *options)

    return run


def after_call(vmlinux, unit, function, call=0):
    return return_address(vmlinux.parent / f"{unit}.o", function, call)


def symbolized(vmlinux, log):
    return Symbolizer(Vmlinux.read(vmlinux)).symbolize(parse(log)[0])


def places(report):
    return [(frame.function, frame.file, frame.line, frame.inline) for frame in report.stacks[0].frames]


def test_a_return_address_gets_the_line_of_its_call_and_its_inlined_callees(vmlinux):
    log = warning(
        after_call(vmlinux, "net/two", "release", call=2),
        after_call(vmlinux, "fs/one", "release"),
        after_call(vmlinux, "fs/one", "one_close"),
    )
    report, strangers = symbolized(vmlinux, log)
    assert places(report) == [
        ("release", "net/two.c", 2, False),
        ("poke", "include/linux/poke.h", 4, True),
        ("release", "fs/one.c", 4, False),
        ("one_close", "fs/one.c", 10, False),
    ]
    assert (strangers, report.title, report.guilty_file) == ((), parse(log)[0].title, "net/two.c")
    (again,) = parse(report.text)
    assert (again.title, again.stacks) == (report.title, report.stacks)
    assert symbolized(vmlinux, report.text).report.text == report.text


def test_a_program_counter_is_taken_as_it_is(vmlinux):
    log = warning(after_call(vmlinux, "fs/one", "one_close"), after_call(vmlinux, "net/two", "two_close"))
    assert places(symbolized(vmlinux, log).report)[0] == ("one_close", "fs/one.c", 11, False)


@pytest.mark.parametrize(("callers", "file"), [(["one"], "fs/one.c"), (["two"], "net/two.c"), (["one", "two"], None)])
def test_static_functions_of_one_size_follow_their_company_or_stay_raw(vmlinux, callers, file):
    units = {"one": "fs/one", "two": "net/two"}
    frames = [after_call(vmlinux, units[name], f"{name}_close") for name in callers]
    report, _ = symbolized(vmlinux, warning(after_call(vmlinux, "fs/one", "twin"), *frames))
    assert report.stacks[0].frames[0].file == file


def test_a_patched_kernel_takes_its_lines_from_the_objects_that_were_compiled_again(vmlinux):
    tree = vmlinux.parent
    patched = tree / "patched.o"
    source = "\n\n\n" + SOURCES["fs/one.c"].replace("../include", "include")
    command = ["gcc", "-g", "-c", "-xc", "-", "-o", patched]
    subprocess.run(command, input=f'#line 1 "fs/one.c"\n{source}', text=True, cwd=tree, check=True)
    log = warning(after_call(vmlinux, "net/two", "two_close"), return_address(patched, "one_close"))
    report = Symbolizer(Vmlinux.read(vmlinux)).symbolize_rebuilt(parse(log)[0], [patched])
    assert places(report) == [("two_close", "net/two.c", 4, False), ("one_close", "fs/one.c", 13, False)]


def test_a_few_unknown_functions_stay_raw_and_are_named(vmlinux, triage):
    known = [("fs/one", "one_close"), ("net/two", "two_close"), ("net/two", "release")]
    log = warning(*(after_call(vmlinux, *each) for each in known), "sink+0x1/0x999", "zfs_read+0x1/0x9 [zfs]")
    result = triage(log, "--vmlinux", vmlinux, "--json")
    files = [frame["file"] for frame in result.json["reports"][0]["stacks"][0]["frames"]]
    assert (result.status, files) == (0, ["fs/one.c", "net/two.c", "net/two.c", None, None])
    assert result.err.endswith("leaves raw: sink\n")


@pytest.mark.parametrize(("release", "cause"), [("6.1.1", "Linux 6.1.1, but"), ("6.1.2", "another build")])
def test_a_log_of_another_kernel_is_an_error_and_stays_raw(vmlinux, triage, release, cause):
    log = warning("one_close+0x4/0x777", "two_close+0x9/0x888", release=release)
    result = triage(log, "--vmlinux", vmlinux, "--json")
    assert (result.status, cause in result.json["error"], cause in result.err) == (2, True, True)
    assert [frame["file"] for frame in result.json["reports"][0]["stacks"][0]["frames"]] == [None, None]


def stripped(vmlinux):
    subprocess.run(["objcopy", "--strip-debug", vmlinux, vmlinux.with_suffix(".bare")], check=True)
    return vmlinux.with_suffix(".bare").read_bytes()


def far_away(elf, at):
    """With the largest value for the offset that is kept at `at`."""
    return elf[:at] + b"\xff" * 8 + elf[at + 8 :]


BAD_KERNELS = {
    "has no debug info": stripped,
    "is not an ELF file": lambda vmlinux: b"text\n",
    "gunzip": lambda vmlinux: gzip.compress(vmlinux.read_bytes()),
    "a boot image": lambda vmlinux: bytes(0x202) + b"HdrS",
    "is truncated": lambda vmlinux: vmlinux.read_bytes()[:5000],
    "or damaged": lambda vmlinux: far_away(vmlinux.read_bytes(), 40),
    "is a memory dump": lambda vmlinux: elf_core("OSRELEASE=6.1.2\n"),
}


@pytest.fixture
def refusal(tmp_path):
    def read(content, vmlinux):
        (tmp_path / "input").write_bytes(content)
        with pytest.raises(BadInput) as refused:
            triage_log(tmp_path / "input", vmlinux=vmlinux)
        (line,) = str(refused.value).replace(str(tmp_path), "").splitlines()
        return line

    return read


@pytest.mark.parametrize("cause", BAD_KERNELS)
def test_a_bad_vmlinux_is_refused(vmlinux, refusal, tmp_path, cause):
    (tmp_path / "bad").write_bytes(BAD_KERNELS[cause](vmlinux))
    assert cause in refusal(warning("a+0x1/0x2", "b+0x1/0x2").encode(), tmp_path / "bad")


BAD_DUMPS = {
    "flattened, and cut": (flattened(elf_core("OSRELEASE=6.1.2\n"))[:-20], ["truncated"]),
    "flattened, of another release": (flattened(elf_core("OSRELEASE=6.1.1\n")), ["Linux 6.1.1", "Linux 6.1.2"]),
    "flattened when it was already cut": (flattened(elf_core("OSRELEASE=6.1.2\n", promised=4096)), ["truncated"]),
    "another release": (elf_core("OSRELEASE=6.1.1\n"), ["Linux 6.1.1", "Linux 6.1.2"]),
    "another build": (elf_core(f"OSRELEASE=6.1.2\nBUILD-ID={'ab' * 20}\n"), ["ab" * 20, "6.1.2 with build id"]),
    "cut in its memory": (elf_core("OSRELEASE=6.1.2\n", promised=4096), ["truncated"]),
    "cut in its headers": (elf_core("OSRELEASE=6.1.2\n")[:100], ["truncated"]),
    "headers far past its end": (far_away(elf_core("OSRELEASE=6.1.2\n"), 32), ["truncated"]),
    "cut kdump": (b"KDUMP   \6\0\0\0", ["truncated"]),
    "no kernel in it": (elf_core(""), ["no VMCOREINFO"]),
}


@pytest.mark.parametrize(("content", "causes"), BAD_DUMPS.values(), ids=list(BAD_DUMPS))
def test_a_bad_dump_is_refused(vmlinux, refusal, content, causes):
    line = refusal(content, vmlinux)
    assert all(cause in line for cause in causes), line


@pytest.mark.parametrize(
    ("options", "causes"), [((), ["--vmlinux", "Linux 6.1.1"]), (("--vmlinux", "gone"), ["cannot read the vmlinux"])]
)
def test_the_command_refuses_a_dump_without_its_vmlinux_in_one_line(triage, options, causes):
    result = triage(elf_core("OSRELEASE=6.1.1\n"), *options)
    assert (result.status, result.out, len(result.err.splitlines())) == (2, "", 1), result.err
    assert all(cause in result.err for cause in causes), result.err


def test_drgn_is_loaded_only_when_it_is_used():
    check = "import sys, kfcctl.render.triage, kfc.inputs, kfc_validator.service; sys.exit('drgn' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_an_excerpt_keeps_the_crash_and_drops_the_noise():
    kept = warning("foo_put+0x1/0x9", "foo_close+0x2/0x9", "__fput+0x3/0x9")
    registers = "RAX: 0000000000000000 RBX: ffff888003a1c000\n"
    kept = kept.replace("Call Trace:\n", f"{registers}Call Trace:\n")
    noisy = kept.replace("Call Trace:\n", "Code: 0f 0b\nCall Trace:\n <TASK>\n ? stale+0x1/0x9\n")
    (report,) = parse(f"{noisy}RIP: 0033:0x430880\nRSP: 002b:00007ffc889ffdc8\n{registers} </TASK>\n")
    assert excerpt(report) == kept.strip()


def test_an_excerpt_keeps_doubted_frames_when_they_are_all_there_is():
    (report,) = parse(warning("foo_put+0x1/0x9", "? foo_close+0x2/0x9", "? __fput+0x3/0x9"))
    assert excerpt(report) == report.text
