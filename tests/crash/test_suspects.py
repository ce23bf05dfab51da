"""Who is listed, and that what is said of each is true."""

import re

import pytest

from benchmarks import suspect_atlas, suspect_model
from kfc_crash.parser import parse
from kfc_crash.suspects import rank
from tests.crash.logs import CPU, KASAN, SYMBOLIZED

ONE_FILE = f"""\
BUG: KASAN: use-after-free in foo_release+0x4c/0x120 fs/foo.c:88
{CPU}
Call Trace:
 foo_release+0x4c/0x120 fs/foo.c:88
 __fput+0x1a0/0x6a0 fs/file_table.c:320

Allocated by task 6:
 kasan_save_stack+0x1e/0x40 mm/kasan/common.c:45
 set_freepointer_twice+0x1/0x2 mm/slub.c:10
 kmalloc include/linux/slab.h:553 [inline]
 foo_create+0x30/0x90 fs/foo.c:20
 bar_open+0x30/0x90 fs/bar.c:20

Freed by task 6:
 __kmem_cache_free+0x1e/0x40 mm/slub.c:3000
 foo_free+0x30/0x90 fs/foo.c:40
 foo_release+0x30/0x120 fs/foo.c:85

page last allocated via order 0, migratetype Unmovable, gfp_mask 0x12cc0(GFP_KERNEL), pid 1, tgid 1 (init), ts 1
 get_page_from_freelist+0x1/0x2 mm/page_alloc.c:4000
 alloc_pages_mpol+0x1/0x2 mm/mempolicy.c:2200
 allocate_slab+0x1/0x2 mm/slub.c:1900
 baz_init+0x1/0x2 drivers/baz.c:7
"""
LEAK = """\
BUG: memory leak
unreferenced object 0xffff888004a1c008 (size 64):
  comm "a.out", pid 7, jiffies 4294892566 (age 8.1s)
  backtrace:
    [<00000000e1a1c008>] brand_new_hook+0x1/0x2
    [<00000000e1a1c008>] __kmem_cache_alloc_node+0x1/0x2
    [<00000000e1a1c008>] kmalloc_trace+0x1/0x2
    [<00000000e1a1c008>] foo_open+0x1/0x2
    [<00000000e1a1c008>] do_dentry_open+0x1/0x2
"""


def reasons(log):
    return {each.function: each.reason for each in parse(log)[0].suspects if each.function}


def test_a_reason_is_true_of_the_function_that_is_shown():
    assert reasons(ONE_FILE) == {
        "foo_release": "first on the crashing stack; further down on the stack that freed the object; "
        "in the same file, foo_create is first past the shared code on the stack that allocated the object",
        "__fput": "further down on the crashing stack",
        "bar_open": "further down on the stack that allocated the object",
        "baz_init": "first past the shared code on the stack that last allocated the page",
    }


def test_a_leak_has_no_crashing_stack():
    assert reasons(LEAK) == {
        "foo_open": "first past the shared code on the stack that allocated the leaked object",
        "do_dentry_open": "further down on the stack that allocated the leaked object",
    }


@pytest.mark.parametrize("log", [ONE_FILE, SYMBOLIZED, KASAN], ids=["one file", "symbolized", "raw"])
def test_allocators_and_detectors_are_no_suspects_whatever_the_weights(log):
    (report,) = parse(log)
    listed = rank(report, {"shared": 9, "unnamed": -9})
    assert listed and not [
        each for each in listed if re.search(r"mm/|slab|kasan|kfree", f"{each.file} {each.function}")
    ]


def test_large_files_beside_the_crash_are_suspects_though_unnamed():
    (report,) = parse(SYMBOLIZED.replace("drivers/foo/read.c", "fs/ext4/mmp.c"))
    unnamed = {each.file: each.reason for each in report.suspects if not each.function}
    assert unnamed["fs/ext4/super.c"] == "on no stack, but in the folder of fs/ext4/mmp.c"


def test_the_atlas_counts_the_other_folders_that_call_a_file():
    library = b"\nint foo_get(void)\n{\n}\nEXPORT_SYMBOL(foo_get);" + b"\n" * 200
    atlas = suspect_atlas.survey(
        {"a/foo.c": library, **dict.fromkeys(["a/x.c", "b/x.c", "b/y.c", "c/x.c"], b"foo_get();")}
    )
    assert atlas["a"] == (2, 2, {"foo.c": [2, 1, 2], "x.c": [0, 0, 0]})


@pytest.mark.parametrize("fixed", ["drivers/foo/read.c", "drivers/foo/open.c"])
def test_fitting_learns_where_fixes_land(fixed):
    (report,) = parse(SYMBOLIZED)
    weights = suspect_model.fit([suspect_model.Example(report, str(n), frozenset([fixed]), "") for n in range(20)])
    assert rank(report, weights)[0].file == fixed
