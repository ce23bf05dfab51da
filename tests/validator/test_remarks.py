from kfc_validator.kernel.checks.checkpatch import checkpatch
from kfc_validator.kernel.checks.new_warnings import new_warnings
from kfc_validator.storage import Storage

UNUSED = "/src/fs/a.c:{}:6: warning: unused variable '{}' [-Wunused-variable]\n   12 |  int x;\n"
IN_HEADER = "In file included from /src/fs/{}.c:3:\n/src/fs/a.h:7:1: warning: no return statement\n"


def test_a_warning_that_has_only_moved_is_not_new():
    before = UNUSED.format(10, "old")
    after = "  CC      fs/a.o\n" + UNUSED.format(12, "old") + UNUSED.format(20, "new")
    assert new_warnings(before, after) == ["fs/a.c:20:6: warning: unused variable 'new' [-Wunused-variable]"]


def test_a_warning_in_a_header_counts_once():
    assert new_warnings(IN_HEADER.format("a"), IN_HEADER.format("a") + IN_HEADER.format("b")) == []


async def test_a_tree_without_a_working_checker_gets_no_remark(tmp_path):
    storage, tree = Storage(tmp_path / "storage"), tmp_path / "tree"
    (tree / "scripts").mkdir(parents=True)
    assert await checkpatch(storage, tree, b"") == []
    (tree / "scripts/checkpatch.pl").write_text('open(my $f, ">", "written") or die "read-only";')
    assert await checkpatch(storage, tree, b"") == []
    assert not (tree / "written").exists()
