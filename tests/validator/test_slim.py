"""Cutting a config, on a small tree of our own."""

import pytest

from kfc_validator.kernel.build.reproducers import examine
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.kernel.slim import names, patches
from kfc_validator.kernel.slim.cut import Survey
from kfc_validator.kernel.slim.kbuild import read_build
from kfc_validator.kernel.slim.kconfig import condition, read_kconfig
from tests.support.trees import write_tree

TREE = {
    "Kconfig": 'source "net/Kconfig"\nsource "fs/Kconfig"\nsource "drivers/Kconfig"\nsource "lib/Kconfig.debug"\n',
    "lib/Kconfig.debug": 'config KASAN\n\tbool "k"\n',
    "lib/Makefile": "obj-$(CONFIG_KASAN) += kasan.o\nlib-y := sort.o \\\n\tstring.o\n",
    "net/Kconfig": """
menuconfig NET
	bool "n"
	help
		config NOT_AN_OPTION
		source "nowhere"
if NET
config RING
	tristate "r"
	depends on (BUS || !BUS) && HOOKS
config RING_STATS
	bool "s"
	depends on RING
config HOOKS
	bool
config FILTER
	bool "f"
	select HOOKS
config NET_DEBUG
	bool "d"
endif
""",
    "net/Makefile": """
obj-$(CONFIG_RING) += ring/
ifeq ($(CONFIG_FILTER),y)
obj-y += filter.o
else
obj-y += no_filter.o
endif
obj-$(CONFIG_NET_DEBUG) += checks.o
""",
    "net/ring/Makefile": "obj-$(CONFIG_RING) += ring.o\nx := af.o\nring-y := $(x)\nring-$(CONFIG_RING_STATS) += n.o\n",
    "net/ring/af.c": "#include <net/ring.h>\nstatic struct net_proto_family ops = {\n\t.family = PF_RING,\n};\n",
    "net/filter.c": "int a;\n#ifdef CONFIG_BUS\nint b;\n#endif\nint c;\n",
    "include/net/ring.h": "int ring_size;\n",
    "include/linux/socket.h": "#define AF_INET\t2\n#define AF_RING\t35\n",
    "fs/Kconfig": 'config BOXFS\n\ttristate "b"\n',
    "fs/Makefile": "obj-$(CONFIG_BOXFS) += box/\n",
    "fs/box/Makefile": "obj-y += super.o\n",
    "fs/box/super.c": '#define NAME "boxfs"\nstruct file_system_type box = {\n\t.name = NAME,\n};\n',
    "drivers/Kconfig": 'config BUS\n\tbool "b"\nconfig TAP\n\tbool "t"\n\tdepends on BUS && $(cc-option,-x(y))\n',
    "drivers/Makefile": "obj-$(CONFIG_BUS) += bus.o\nobj-$(CONFIG_TAP) += $(addprefix net/,t.o)\n",
    "drivers/net/t.c": 'MODULE_ALIAS("devname:net/tap");\n',
}
WHOLE = dict.fromkeys(
    ["KASAN", "NET", "RING", "RING_STATS", "HOOKS", "FILTER", "NET_DEBUG", "BOXFS", "BUS", "TAP"], "y"
)


@pytest.fixture
def sources(tmp_path):
    return Sources(write_tree(tmp_path / "tree", TREE))


@pytest.fixture
def survey(sources):
    return Survey(WHOLE, read_kconfig(sources.read), read_build(sources.read, WHOLE))


def switched_off(survey, wanted):
    return {name for name, value in survey.cut(wanted).items() if value == "n"}


def test_makefiles_give_each_file_its_options(sources):
    files = read_build(sources.read, WHOLE).files
    assert files["net/ring/n.c"] == {"RING", "RING_STATS"}
    assert (files["net/filter.c"], files["drivers/net/t.c"], files["lib/string.c"]) == ({"FILTER"}, {"TAP"}, set())
    assert "net/no_filter.c" not in files
    less = read_build(sources.read, {"RING": "y"}).files
    assert set(less) == {"lib/sort.c", "lib/string.c", "net/ring/af.c", "net/no_filter.c"}


@pytest.mark.parametrize(
    ("expression", "alternatives"),
    [
        ("A && (B || C)", ["AB", "AC"]),
        ("A || A=n", ["A", ""]),
        ("A=y || (A=m && B=m)", ["A"]),
        ("A=y && !B && C!=n", ["AC"]),
        ("$(as-instr,x(%rax)) && A && B >= 3", ["A"]),
    ],
)
def test_an_expression_says_what_must_be_on(expression, alternatives):
    assert condition(expression) == [frozenset(names) for names in alternatives]


def test_a_cut_keeps_debug_options_and_those_that_only_change_a_module(survey):
    assert switched_off(survey, []) == {"RING", "FILTER", "BOXFS", "BUS", "TAP"}
    assert "NOT_AN_OPTION" not in survey.kconfig.symbols


@pytest.mark.parametrize(
    ("path", "off"),
    [
        # HOOKS has no prompt, so what selects it stays. BUS is only one way to meet a dependency.
        ("net/ring/af.c", {"BOXFS", "BUS", "TAP"}),
        ("net/ring/moved/private.h", {"BOXFS", "BUS", "TAP"}),
        ("drivers/net/t.c", {"RING", "FILTER", "BOXFS"}),
    ],
)
def test_a_file_keeps_all_that_it_depends_on(survey, path, off):
    assert switched_off(survey, survey.guards([path])) == off


@pytest.mark.parametrize(
    ("program", "files"),
    [
        ("syscall(__NR_socket, /*domain=*/0x23ul, /*type=*/2ul, /*proto=*/0);", ["net/ring/af.c"]),
        ("socket(PF_RING, SOCK_DGRAM, 0);", ["net/ring/af.c"]),
        ("r0 = socket$ring(0x23, 0x2, 0x0)", ["net/ring/af.c"]),
        ('memcpy(p, "boxfs\\000", 6); open("/dev/net/tap", 2);', ["drivers/net/t.c", "fs/box/super.c"]),
        ('puts("cannot mount boxfs");', []),
        ("#!/bin/sh\n# no /dev/net/tap here\nmkfs.boxfs disk\n", ["fs/box/super.c"]),
    ],
)
def test_a_reproducer_names_the_code_that_it_needs(sources, survey, program, files):
    mentioned = examine("reproducer", program.encode()).names(sources.read)
    assert sorted(names.read_names(sources.read, survey.build).files_for(mentioned)) == files


def test_an_option_that_was_not_granted_gets_all_that_it_names(survey):
    assert survey.named_by(["RING", "UNKNOWN"]) == {"RING", "NET", "BUS", "HOOKS"}


def test_a_device_brings_the_driver_that_makes_it_up():
    assert "USB_DUMMY_HCD" in names.virtual_hardware(names.as_names(["/dev/raw-gadget"]))
    assert "VIDEO_VIVID" in names.virtual_hardware(names.as_names(["/dev/video#"]))


def edit(path, line, old):
    return f"--- a/{path}\n+++ b/{path}\n@@ -{line} +{line} @@\n-{old}\n+long x;\n".encode()


@pytest.mark.parametrize(
    ("diff", "options", "checked"),
    [
        (edit("net/filter.c", 5, "int c;"), {"FILTER"}, ["net/filter.c"]),
        (edit("net/filter.c", 3, "int b;"), {"FILTER", "BUS"}, ["net/filter.c"]),
        (edit("include/net/ring.h", 1, "int ring_size;"), {"RING"}, ["net/ring/af.c"]),
        (edit("Documentation/ring.rst", 1, "text"), set(), []),
    ],
)
def test_a_patch_needs_the_options_of_its_lines(sources, survey, diff, options, checked):
    assert patches.options_for(survey, sources.read, diff, ()) == options
    assert patches.files_to_check(survey.build.files, sources.read, diff) == checked


def test_no_path_or_link_reads_outside_the_tree(sources, tmp_path):
    (tmp_path / "secret").write_text("key")
    (sources.root / "link").symlink_to(tmp_path / "secret")
    assert [sources.read(path) for path in ("link", "../secret", str(tmp_path / "secret"))] == [""] * 3
