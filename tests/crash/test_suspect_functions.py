"""Functions off the stack, found by the source, its history and what ran."""

import os
import subprocess

import pytest

from kfc.triage import triage_log
from kfc_crash.causes import Causes
from kfc_crash.execution import Execution, Place
from kfc_crash.parser import parse
from kfc_text.c import functions_in
from tests.crash.logs import CPU
from tests.support.trees import commit, git, write_tree

IDENTITY = {f"GIT_{who}_{what}": "a@b" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
READ = """\
static int foo_read(struct foo *foo)
{
	struct ring *ring = foo_ring(foo);
	int unrelated = foo->flags;

	/* foo->spare is in a comment. */
	return ring->slots[foo->head] + foo_total;
}
"""
FUNCTIONS = {
    "foo_advance": "foo->head++;",
    "foo_shrink": "kfree(ring->slots);",
    "foo_leave": "ring_put(ring);",
    "foo_count": "foo_total += 2;",
    "foo_close": "foo_leave(foo, ring);",
    "foo_ring": "return 0;",
    "foo_peek": "return foo->head == 1 || wake_up(&foo->head);",
    "foo_local": "int foo_total = 0;",
}
OTHERS = "".join(
    f"int {name}(struct foo *foo, struct ring *ring)\n{{\n\t{body}\n}}\n\n" for name, body in FUNCTIONS.items()
)
FILES = {"drivers/foo/read.c": READ, "drivers/foo/other.c": OTHERS}
LOG = f"""\
BUG: KASAN: use-after-free in foo_read+0x4c/0x120 drivers/foo/read.c:7
{CPU}
Call Trace:
 foo_read+0x4c/0x120 drivers/foo/read.c:7
 vfs_read+0x1a0/0x6a0 fs/read_write.c:468
"""


def reasons(tree, log=LOG):
    (crash,) = triage_log(log.encode(), tree=tree).crashes
    return {each.function: each.reason for each in crash.report.suspect_functions}


def ran(*functions):
    return Execution(tuple((Place(name, "drivers/foo/other.c", 1),) for name in functions))


def test_whatever_handles_what_the_line_uses_is_listed(tmp_path):
    assert reasons(write_tree(tmp_path, FILES)) == {
        "foo_read": "first on the crashing stack",
        "vfs_read": "further down on the crashing stack",
        "foo_advance": "writes ->head (foo_read uses it for line 7)",
        "foo_shrink": "passes ->slots to kfree (foo_read uses it for line 7)",
        "foo_leave": "passes a struct ring to ring_put (foo_read uses one for line 7)",
        "foo_count": "writes foo_total (foo_read uses it for line 7)",
        "foo_close": "calls foo_leave, which passes a struct ring to ring_put (foo_read uses one for line 7)",
        "foo_ring": "foo_read calls it for line 7",
    }


def test_a_line_of_another_version_is_not_quoted(tmp_path):
    found = reasons(write_tree(tmp_path, FILES), LOG.replace("read.c:7", "read.c:700"))
    assert found["foo_advance"] == "writes ->head (foo_read uses it)"


def test_nothing_outside_the_tree_is_read(tmp_path):
    tree = write_tree(tmp_path / "tree", {"drivers/foo/read.c": READ})
    (tree / "drivers/foo/other.c").symlink_to(write_tree(tmp_path / "outside", FILES) / "drivers/foo/other.c")
    assert set(reasons(tree)) == {"foo_read", "vfs_read"}


@pytest.mark.parametrize("name", ["foo_advance", "foo_leave", "foo_peek"])
def test_what_ran_comes_before_what_did_not(tmp_path, name):
    ranked = Causes(write_tree(tmp_path, FILES)).of(parse(LOG)[0], ran(name))
    assert next(each.function for each in ranked if each.file.endswith("other.c")) == name


def test_what_ran_last_comes_first(tmp_path):
    ranked = Causes(tmp_path).of(parse(LOG)[0], ran("early", "kfree", "late"))
    assert [each.function for each in ranked if each.file.endswith("other.c")] == ["late", "early"]


def test_a_recent_commit_counts_against_the_function_that_it_changed(tmp_path):
    def changed(old, new, date):
        text = (tmp_path / "drivers/foo/other.c").read_text().replace(old, new)
        commit(tmp_path, {"drivers/foo/other.c": text})
        subprocess.run(
            ["git", "commit", "-q", "--amend", "--no-edit", f"--date={date}"],
            cwd=tmp_path,
            check=True,
            env=os.environ | IDENTITY | {"GIT_COMMITTER_DATE": date},
        )

    commit(tmp_path, FILES | {"drivers/foo/other.c": OTHERS.replace("ring_put(ring);", "lock();\n\tring_put(ring);")})
    before = reasons(tmp_path)
    assert not [reason for reason in before.values() if "commit" in reason]
    changed("+= 2", "+= 3", "2020-01-01T12:00:00Z")
    changed("\tlock();\n", "", "2021-01-01T12:00:00Z")
    head = git(tmp_path, "rev-parse", "HEAD")
    after = reasons(tmp_path)
    assert after == before | {"foo_leave": f"{before['foo_leave']}; changed by commit {head[:12]} of 2021-01-01"}
    assert list(after).index("foo_leave") < list(before).index("foo_leave")


def test_functions_keep_their_lines_and_a_system_call_its_symbol():
    source = "/* a\n * b */\nSYSCALL_DEFINE1(foo, int, x)\r\n{\r\n\treturn x;\r\n}\r\n"
    assert [(each.name, each.first, each.last) for each in functions_in(source)] == [("__do_sys_foo", 5, 6)]
