"""Compilers, detectors, old trees and watchdogs. No kernel is built."""

import shutil
from dataclasses import replace

import pytest

from kfc_bus.progress import Notice
from kfc_crash.report import Frame, Report, Stack
from kfc_runtime.home import Home
from kfc_schemas.errors import BadInput
from kfc_validator.kernel import fitness, statistics, verdict
from kfc_validator.kernel.build import compilers, needs, options
from kfc_validator.kernel.build.make import make
from kfc_validator.kernel.build.mendings import mended
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.vm import accelerator, arguments
from kfc_validator.storage import Storage
from kfc_workspace.confine import ReadOnly, Writable
from kfc_workspace.trees import TreeStore
from tests.support.trees import write_tree
from tests.validator.jobs import Job

CLANG = {"CC_IS_CLANG": "y", "CLANG_VERSION": "220108"}
FULL = "CONFIG_X86=y\nCONFIG_HAVE_PCI=y\nCONFIG_CC_IS_CLANG=y\n"
# As Kconfig does, it drops KMSAN unless the compiler is clang.
MAKEFILE = """\
VERSION = 6
PATCHLEVEL = 1
olddefconfig: ; @[ "$(CC)" = clang ] || sed -i /KMSAN/d $(O)/.config
bzImage: ; @echo "error: reached with $(CC) $(LLVM)"; false
"""
KMSAN_REPORT = b"BUG: KMSAN: uninit-value in box_read+0x1d/0x90\n box_read+0x1d/0x90\n vfs_read+0x10/0x20\n"


@pytest.mark.parametrize(
    ("given", "kernel", "asked", "chosen"),
    [
        (CLANG, (6, 1), None, "clang-22"),
        ({"CC_IS_GCC": "y", "GCC_VERSION": "90400"}, (5, 4), None, "gcc-9"),
        ({"KASAN": "y"}, (6, 1), None, None),
        ({"KMSAN": "y"}, (6, 1), None, "clang"),
        (CLANG, (6, 1), "gcc-11", "gcc-11"),
        (CLANG, (4, 19), "clang-10", None),
        (CLANG | {"KMSAN": "y"}, (5, 4), None, "clang-22"),
    ],
)
def test_the_compiler_follows_the_config(given, kernel, asked, chosen):
    assert compilers.preferred(given, kernel, asked) == chosen


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """Shared, so that the guest's own programs are compiled once."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def attempt(tmp_path, cache):
    async def attempt(config, **target):
        tree = write_tree(tmp_path / "tree", {"Makefile": MAKEFILE, "Kconfig": "\n", "arch/x86/Kconfig": "\n"})
        home = Home(tmp_path / "state", cache)
        job = Job(home, await TreeStore(home.cache).snapshot(str(tree)), config=config.encode(), **target)
        with pytest.raises(BadInput) as ended:
            await job.baseline()
        return str(ended.value), [line for line in job.progress if isinstance(line, Notice)]

    return attempt


@pytest.fixture
def no_clang(monkeypatch):
    monkeypatch.setattr(compilers, "_LIST_COMPILERS", '[ "$1" = gcc ] && echo gcc 12')
    lacking = replace(needs.COMPILER_NEEDS["clang"], problem=lambda: "not installed")
    monkeypatch.setitem(needs.COMPILER_NEEDS, "clang", lacking)


async def test_kmsan_is_built_by_clang_with_its_own_tools(attempt):
    ending, _ = await attempt(FULL + "CONFIG_KMSAN=y\n")
    assert "reached with clang 1" in ending


async def test_gcc_is_tried_when_clang_cannot_build_the_tree(attempt):
    ending, notices = await attempt(FULL + "CONFIG_KASAN=y\n")
    assert ("reached with cc" in ending, "reached with clang 1" in notices[0]) == (True, True)


@pytest.mark.usefixtures("no_clang")
@pytest.mark.parametrize("report", [None, KMSAN_REPORT])
async def test_kmsan_without_clang_is_refused_before_the_build(attempt, report):
    ending, _ = await attempt(FULL + "CONFIG_KMSAN=y\n", report=report)
    assert ending.startswith("CONFIG_KMSAN needs clang, and the compiler at hand is gcc; `kfcctl doctor --install`")
    assert "KMSAN needs clang" in fitness.obstacle(title="KMSAN: uninit-value in box_read")


@pytest.mark.usefixtures("no_clang")
async def test_kasan_without_clang_is_built_by_gcc_with_a_notice(attempt):
    ending, notices = await attempt(FULL + "CONFIG_KASAN=y\nCONFIG_A=m\nCONFIG_B=m\n", compiler="clang-22")
    assert "reached with cc" in ending
    assert notices[0].startswith("building with gcc, as there is no clang")
    assert notices[1] == "the config's modules are built in: 2 of them"
    assert fitness.obstacle(title="KASAN: use-after-free Read in f", compiler="clang-22", version=(4, 19)) is None


async def test_a_report_whose_detector_the_config_lacks_is_refused(attempt):
    ending, _ = await attempt(FULL, report=KMSAN_REPORT)
    assert "the config lacks CONFIG_KMSAN=y" in ending


async def test_clangs_suite_is_on_the_builds_path(tmp_path):
    tools = await compilers.tools_for(Storage(tmp_path), "clang", None)
    assert tools.make_variables == ["LLVM=1", "CC=clang"]
    assert (await tools.shell("clang --version && ld.lld --version && llvm-nm --version")).ok


def test_a_tree_that_has_renamed_proc_sysctl_is_accepted():
    asked = options.request_for(FULL.encode(), disk_image=False, has_pahole=True)
    assert asked.wanted["PROC_SYSCTL"] == "y"
    assert asked.unmet({name: value for name, value in asked.wanted.items() if name != "PROC_SYSCTL"}) == ()


def test_a_file_that_the_config_names_stays_only_if_the_tree_has_it():
    config = FULL + 'CONFIG_EFI_SBAT_FILE="kernel.sbat"\nCONFIG_ACPI_CUSTOM_DSDT_FILE="dsdt.hex"\nCONFIG_MEM_FILE=y\n'
    wanted = options.request_for(config.encode(), disk_image=False, has_pahole=True, in_tree="dsdt.hex".__eq__).wanted
    assert [wanted[name] for name in ("EFI_SBAT_FILE", "ACPI_CUSTOM_DSDT_FILE", "MEM_FILE")] == [
        '""',
        '"dsdt.hex"',
        "y",
    ]


RETRYING_REALLOC = """\
static inline void *xrealloc(void *ptr, size_t size)
{
	void *again = realloc(ptr, size);
	if (again == NULL)
		again = realloc(ptr, 1);
	if (again == NULL) {
		free(ptr);
		die("no room");
	}
	return again;
}
"""


async def test_an_old_tree_is_mended_for_make_alone(tmp_path):
    header = "tools/lib/subcmd/subcmd-util.h"
    files = {
        header: "#include <stdlib.h>\n#define die(why) abort()\n" + RETRYING_REALLOC,
        "help.c": f'#include "{header}"\nvoid *grow(void *p, size_t n) {{ return xrealloc(p, n); }}\nint common;\n',
        "main.c": "int common;\nint main(void) { int unused; return common; }\n",
        "Makefile": f"all: ; grep -c realloc {header}; $(HOSTCC) -O3 -Wall -Werror -o $(O)/tool main.c help.c\n",
    }
    tree, output = write_tree(tmp_path / "tree", files), tmp_path / "output"
    output.mkdir()
    finished = await make(["-s"], ReadOnly(tree), Writable(output))
    assert (finished.ok, finished.text) == (True, "2\n")
    assert RETRYING_REALLOC in (tree / header).read_text()
    with mended(ReadOnly(tree)) as mounts:
        assert mounts[header].path.stat().st_mtime == (tree / header).stat().st_mtime
    shutil.rmtree(tree / "tools")
    with mended(ReadOnly(tree)) as mounts:
        assert not mounts


@pytest.mark.parametrize(
    ("first", "emulated", "is_reported", "has_ended", "longer"),
    [
        (30, False, True, True, [100, 360]),
        (30, True, True, True, [300, 1080]),
        (120, False, True, False, [360]),
        (30, True, False, False, [300]),
        (30, True, False, True, []),
    ],
)
def test_the_watch_grows(first, emulated, is_reported, has_ended, longer):
    assert statistics.longer_watches(first, emulated=emulated, is_reported=is_reported, has_ended=has_ended) == longer


def test_slow_watchdogs_are_waited_for_and_hurried_only_to_look_for_a_stall():
    slow = {"RCU_CPU_STALL_TIMEOUT": "100", "CMDLINE": '"root=/dev/sda watchdog_thresh=55"', "LEGACY_PTYS": "y"}
    stall = Report(title="INFO: rcu detected stall in f", kind="rcu-stall", text="")
    usual, hurried = (arguments.kernel_arguments(slow, report, users_disk=False) for report in (None, stall))
    assert [arguments.watchdog_delay(slow, line) for line in (usual, hurried)] == [89, 3]
    assert arguments.watchdog_delay({"RCU_CPU_STALL_TIMEOUT": "21"}, "") == 0
    assert "pty.legacy_count" not in usual


def report(path, kind="KASAN", **others):
    """The first name of `path` that is in no brackets gives the title; those in brackets are inlined."""
    stacks = tuple(
        Stack(role, tuple(Frame(name.strip("()"), inline="(" in name) for name in names.split()))
        for role, names in {"access": path, **others}.items()
    )
    function = next(name for name in path.split() if "(" not in name)
    return Report(title=f"{kind} in {function}", kind=kind, text="", function=function, stacks=stacks)


LIFE = {"alloc": "kmalloc box_new sys_box", "free": "kfree box_drop box_close"}


@pytest.mark.parametrize(
    ("seen", "same"),
    [
        (report("box_put sys_close"), True),
        (report("peek box_put box_close"), True),
        (report("(peek) (box_put) box_close"), True),
        (report("box_close vfs_close"), False),
        (report("peek box_put", kind="WARNING"), False),
        (report("box_poll", **LIFE), True),
        (report("box_poll", **LIFE | {"free": "kfree box_expire run_timer"}), False),
        (None, False),
    ],
)
def test_only_the_reported_bug_counts_under_whatever_title(seen, same):
    runs = [Observation("clean"), Observation("crash" if seen else "hang", report=seen)]
    assert verdict.shows(runs, report("(peek) box_put box_close vfs_close", **LIFE)) == same
    assert (verdict.shows(runs, None), verdict.shows(runs[:1], None)) == (True, False)


def test_a_silent_guest_passes_for_a_reported_stall():
    assert verdict.shows([Observation("hang")], report("box_spin", kind="rcu-stall"))


async def test_a_kernel_that_starts_nowhere_does_not_condemn_kvm(tmp_path):
    answers = [None, True]

    async def probe():
        return answers.pop(0)

    (tmp_path / "device").touch()
    assert [await accelerator.choose("auto", tmp_path, probe, tmp_path / "device") for _ in range(2)] == ["tcg", "kvm"]
