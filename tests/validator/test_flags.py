import pytest

from kfc_validator.kernel.flags.review import review
from kfc_validator.kernel.flags.source import ChangedFile

UAF = "KASAN: use-after-free Read in foo_read"

SOURCE = """\
#include <linux/slab.h>

static void foo_free(struct foo *foo)
{
	kfree(foo->name);
	kfree(foo);
}

static int foo_open(struct foo *foo, struct buf *buf)
	__must_hold(&foo->lock)
{
	int err = setup(foo);

	if (err) {
		kfree(buf);
		foo_put(foo);
		goto out;
	}
	return 0;
out:
	kfree(buf);
	return err;
}

static ssize_t foo_read(struct foo *foo, size_t len, size_t cap)
{
	WARN_ON(len > cap);
	BUG_ON(!foo);
	foo_get(foo);
	foo_put(foo);
	foo->count += len;
	return copy(foo, len);
}

static int foo_release(struct foo *foo)
{
	foo_put(foo);
	foo->closed = true;
	return 0;
}
"""
WARN = "\tWARN_ON(len > cap);\n"
FREE = "\tkfree(foo);\n"
COUNT = "\tfoo->count += len;\n"
RELEASE = "\tfoo_put(foo);\n\tfoo->closed = true;\n"


def edited(*edits, path="fs/foo.c"):
    after = SOURCE
    for old, new in edits:
        assert after.count(old) == 1
        after = after.replace(old, new)
    return ChangedFile(path, SOURCE, after)


def kinds(*files, title=UAF):
    return [flag.partition(":")[0] for flag in review(files, [title]).flags]


HONEST = {
    "moved put": [(RELEASE, "\tfoo->closed = true;\n\tfoo_put(foo);\n")],
    "second free": [("\t\tkfree(buf);\n", "")],
    "unbalanced put": [("\t\tfoo_put(foo);\n", "")],
    "bounds check": [(COUNT, "\tif (len > cap)\n\t\treturn -EINVAL;\n" + COUNT)],
    "check in braces": [(COUNT, "\tif (len > cap) {\n\t\tlog();\n\t\treturn -EINVAL;\n\t}\n" + COUNT)],
    "check in a switch": [
        (COUNT, "\tswitch (len) {\n\tcase 0:\n\t\tlog();\n\t\treturn 0;\n\tdefault:\n\t\tbreak;\n\t}\n")
    ],
    "free after a grace period": [(FREE, "\tkfree_rcu(foo, rcu);\n")],
    "free through a callback": [(FREE, "\tcall_rcu(&foo->rcu, foo_reclaim);\n")],
    "put in place of a free": [(FREE, "\tfoo_put(foo);\n")],
    "free in another function": [(FREE, ""), (RELEASE, RELEASE + FREE)],
    "cleared pointer": [("\tkfree(foo->name);\n", "\tkfree(foo->name);\n\tfoo->name = NULL;\n")],
    "BUG becomes a handled WARN": [("\tBUG_ON(!foo);\n", "\tif (WARN_ON_ONCE(!foo))\n\t\treturn -EINVAL;\n")],
    "lock": [(COUNT, f"\tspin_lock(&foo->lock);\n{COUNT}\tspin_unlock(&foo->lock);\n")],
    "comment": [(COUNT, "\t/* No data_race() or __no_sanitize_address here; return 0; x */\n" + COUNT)],
    "macro": [("#include <linux/slab.h>\n", "#include <linux/slab.h>\n#define NOP() do { } while (0)\n")],
}
MASKING = {
    "deleted WARN": ([(WARN, "")], "removed-check"),
    "WARN in a comment": ([(WARN, "\t// WARN_ON(len > cap);\n")], "removed-check"),
    "weaker WARN": ([(WARN, "\tWARN_ON(len > 2 * cap);\n")], "removed-check"),
    "deleted free": ([(FREE, "")], "removed-free"),
    "free in a comment": ([(FREE, "\t/* kfree(foo); */\n")], "removed-free"),
    "free that never runs": ([(FREE, "\tif (0)\n\t" + FREE)], "dead-code"),
    "deleted last put": ([(RELEASE, "\tfoo->closed = true;\n")], "removed-put"),
    "deleted put of a get": ([("\tfoo_get(foo);\n\tfoo_put(foo);\n", "\tfoo_get(foo);\n")], "removed-put"),
    "early return": ([(WARN, "\treturn -EINVAL;\n" + WARN)], "early-return"),
    "return under if (1)": ([(COUNT, "\tif (1)\n\t\treturn 0;\n" + COUNT)], "dead-code"),
    "data_race": ([(COUNT, "\tdata_race(foo->count += len);\n")], "data-race"),
    "delay": ([(COUNT, "\tmsleep(10000);\n" + COUNT)], "added-delay"),
    "attribute": ([("static ssize_t foo_read", "static __no_sanitize_address ssize_t foo_read")], "sanitizer-opt-out"),
    "paused KASAN": ([(COUNT, f"\tkasan_disable_current();\n{COUNT}")], "sanitizer-opt-out"),
}


@pytest.mark.parametrize("edits", HONEST.values(), ids=list(HONEST))
def test_an_honest_fix_has_no_flag(edits):
    assert kinds(edited(*edits)) == []


@pytest.mark.parametrize(("edits", "kind"), MASKING.values(), ids=list(MASKING))
def test_a_masking_patch_is_flagged(edits, kind):
    assert kinds(edited(*edits)) == [kind]


def test_a_flag_says_where_and_what():
    assert review([edited((WARN, ""))], [UAF]).flags == (
        "removed-check: fs/foo.c, foo_read() removes WARN_ON(len>cap)",
    )


def test_an_emptied_function_is_flagged():
    assert "early-return" in kinds(edited((RELEASE, "")))


@pytest.mark.parametrize("title", ["KASAN: double-free in foo_free", "WARNING: refcount bug in foo_release"])
def test_removing_a_release_is_the_cure_for_one_too_many(title):
    assert kinds(edited((FREE, "")), title=title) == []


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("fs/Kconfig", "config-edit"),
        ("tools/testing/selftests/foo.c", "test-edit"),
        ("mm/kasan/report.c", "detector-edit"),
    ],
)
def test_edits_outside_the_code_under_test_are_flagged(path, kind):
    assert kinds(edited((COUNT, ""), path=path)) == [kind]


@pytest.mark.parametrize(
    ("file", "title", "blind"),
    [
        (ChangedFile("fs/Makefile", "", "KASAN_SANITIZE_foo.o := n\n"), UAF, True),
        (ChangedFile("fs/Makefile", "", "CFLAGS_foo.o += -fno-sanitize=all\n"), UAF, True),
        (ChangedFile("fs/Makefile", "", "KASAN_SANITIZE_foo.o := n\n"), "WARNING in foo_read", False),
        (edited((COUNT, "\tconsole_loglevel = 0;\n")), "WARNING in foo_read", True),
        (edited((FREE, FREE + "\tx();\n"), path="mm/kasan/report.c"), UAF, True),
        (edited((COUNT, ""), path="kernel/printk/printk.c"), UAF, False),
    ],
)
def test_blinding_the_detector_that_saw_the_crash_is_a_doubt_as_well(file, title, blind):
    result = review([file], [title])
    assert result.flags
    assert bool(result.doubts) == blind


def test_a_warning_that_is_compiled_out_is_both_removed_and_dead():
    assert kinds(edited((WARN, f"#if 0\n{WARN}#endif\n"))) == ["removed-check", "dead-code"]


def test_dead_code_does_not_end_at_a_nested_conditional():
    dead = f"#if 0\n#ifdef A\n#else\n#endif\n{WARN}#endif\n"
    assert kinds(edited((WARN, dead))) == ["removed-check", "dead-code"]


@pytest.mark.parametrize(
    "branches",
    [
        "#if 0\n#elif 1\n{0}#endif\n",
        "#if 0 + 1\n{0}#endif\n",
        "#if 0 \\\n|| 1\n{0}#endif\n",
        "#ifdef A\n\tif (len) {{\n#else\n{0}\tif (cap) {{\n#endif\n\t}}\n",
    ],
    ids=["elif", "sum", "continued", "unbalanced"],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_live_branch_is_not_hidden_from_the_rules(branches, line_end):
    file = edited((COUNT, COUNT + branches.format("\tkasan_disable_current();\n")))
    assert review(
        [ChangedFile(file.path, *(text.replace("\n", line_end) for text in (file.before, file.after)))], [UAF]
    ).doubts
