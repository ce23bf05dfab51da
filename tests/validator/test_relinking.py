"""The short way to a patched kernel gives what `make` gives, or leaves the job to it."""

import filecmp

import pytest

from kfc_validator.kernel.build.patched import patched
from kfc_validator.kernel.build.recipes import goals_in
from kfc_validator.kernel.build.unpacked import is_unpacked
from kfc_validator.kernel.debugger.watching import guests_of
from tests.support import lab
from tests.support.trees import write_tree

_IDA = "static DEFINE_IDA(eventfd_ida);\n"
_IDR = "EXPORT_SYMBOL_GPL(idr_find);\n"


def on_kernel(test):
    return pytest.mark.kernel(pytest.mark.timeout(lab.KERNEL_TIMEOUT)(test))


def record(made, source, *included):
    folder, _, name = made.rpartition("/")
    deps = "".join(f"  {path} \\\n" for path in included)
    text = f"cmd_{made} := gcc -c -o {made} {source}\n\nsource_{made} := {source}\n\ndeps_{made} := \\\n{deps}"
    return {f"{folder}/.{name}.cmd": text}


def test_only_a_file_that_is_linked_in_and_has_no_other_use_is_a_goal(tmp_path):
    linked = ("plain", "included", "copied", "generated", "assembled", "link", "linked-to")
    files = {
        "vmlinux.a": "!<thin>\n" + "".join(f"fs/{name}.o/\n" for name in linked),
        "lib/lib.a": "!<thin>\nidr.o/\n",
        "fs/.built-in.a.cmd": "cmd_fs/built-in.a := ar fs/plain.o\n",
        "fs/.other.o.cmd": "cmd_fs/other.o := objcopy fs/copied.o fs/other.o\n",
        **record("lib/idr.o", "/src/lib/idr.c"),
        **record("boot/misc.o", "/src/boot/misc.c", "/src/boot/../fs/included.c"),
    }
    for name in linked:
        files |= record(f"fs/{name}.o", f"/src/fs/{name}.c")
    files |= record("fs/generated.o", "fs/generated.c") | record("fs/assembled.o", "/src/fs/assembled.S")
    tree = write_tree(tmp_path / "tree", {"fs/linked-to.c": ""})
    (tree / "fs/link.c").symlink_to("linked-to.c")
    assert goals_in(write_tree(tmp_path / "output", files), tree) == {
        "fs/plain.c": ["fs/plain.o"],
        "fs/link.c": ["fs/link.o"],
        "lib/idr.c": ["lib/idr.o", "lib/lib.a"],
    }


@on_kernel
async def test_new_symbols_give_the_kernel_that_make_gives_which_also_boots_if_the_unpacked_one_does_not(kernel):
    bench, base, setup = kernel
    caller = "int in_a_library(void);\nint calls_it(void)\n{\n\treturn in_a_library();\n}\n"
    diff = lab.diff_of(lab.BUGGY_FILE, [(_IDA, _IDA + caller)])
    diff += lab.diff_of("lib/idr.c", [(_IDR, _IDR + "int in_a_library(void)\n{\n\treturn 7;\n}\n")])
    async with patched(bench.storage, base, diff) as short, patched(bench.storage, base, diff) as plain:
        assert (await short.make_image()).ok
        assert (await plain.make([base.config.arch.image])).ok
        assert (is_unpacked(short.image), is_unpacked(plain.image)) == (True, False)
        assert " T in_a_library\n" in short.built("System.map").read_text()
        assert filecmp.cmp(short.built("vmlinux"), plain.built("vmlinux"), shallow=False)

        # An undefined instruction in the place of the kernel's first.
        image = short.image.read_bytes()
        start = (image[0x1F1] + 1) * 512 + (15 << 20)
        short.image.write_bytes(image[:start] + b"\x0f\x0b" + image[start + 2 :])
        assert (await guests_of(bench.storage, short, setup).boot(short.image, 600)).failure is None
        assert filecmp.cmp(short.image, plain.image, shallow=False)


@on_kernel
async def test_what_only_modpost_refuses_still_fails_the_build_and_no_warning_is_lost(kernel):
    bench, base, _ = kernel
    mismatch = "static noinline int __init early(void)\n{\n\treturn jiffies;\n}\n"
    mismatch += "int late(void)\n{\n\tint spare;\n\n\treturn early() + 1;\n}\n"
    async with patched(bench.storage, base, lab.diff_of(lab.BUGGY_FILE, [(_IDA, _IDA + mismatch)])) as build:
        built = await build.make_image()
    assert not built.ok
    assert "section mismatch" in built.text
    assert "unused variable 'spare'" in built.text
