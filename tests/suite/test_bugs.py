import re
import subprocess

import pytest

from kfc_bench import planted as suite
from kfc_bench.demo import lab as demo
from kfc_bench.planted import edits
from kfc_bench.planted.tree import copy_with, planted_files
from kfc_schemas.errors import InfrastructureError
from kfc_workspace.objects import FIXED_MTIME
from kfc_workspace.trees import TreeStore
from kfc_workspace.workspace import Workspace
from tests.support import lab

# The first test may have to unpack Linux.
pytestmark = pytest.mark.timeout(lab.KERNEL_TIMEOUT)
each_bug = pytest.mark.parametrize("bug", suite.bugs(), ids=lambda bug: bug.name)

KINDS = {
    *("use-after-free", "out-of-bounds", "null-dereference", "leak", "deadlock", "sleep-in-atomic"),
    *("refcount", "warning", "ubsan", "hung-task", "race"),
}


def dates(folder):
    return {path.relative_to(folder): path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_the_suite_has_every_kind_and_a_third_of_its_fixes_off_the_stack():
    bugs = suite.bugs()
    assert len({bug.title for bug in bugs}) == len(bugs) >= 16
    assert {bug.kind for bug in bugs} == KINDS
    assert 3 * sum(not bug.fix_on_stack for bug in bugs) >= len(bugs)


@each_bug
def test_a_plant_adds_no_comment_and_touches_no_header(bug):
    for edit in bug.edits("plant"):
        assert edit.path.endswith(".c")
        assert not re.search(r"/\*|//", "".join(set(edit.new.splitlines()) - set(edit.old.splitlines())))


@each_bug
async def test_the_three_patches_apply_and_differ(bug, tree, tmp_path):
    store = TreeStore(tmp_path / "cache")
    snapshot = await store.open(await store.snapshot(str(tree)))
    results = set()
    for which in bug.patches:
        workspace = Workspace(snapshot, tmp_path / which)
        await workspace.apply(bug.patch(tree, which))
        for path, text in edits.edited(tree, bug.edits(which)).items():
            assert workspace.read(path).decode() == text != (tree / path).read_text()
        results.add(await workspace.diff())
    assert len(results) == 3
    assert {file.stem for file in bug.folder.glob("*.hunks")} == {"plant", *bug.patches}


@each_bug
def test_the_programs_compile(bug):
    command = ["gcc", "-fsyntax-only", "-Wall", "-Werror", bug.repro, bug.regression]
    compiled = subprocess.run(command, capture_output=True, text=True)
    assert compiled.returncode == 0, compiled.stderr


def test_the_demo_keeps_its_files_and_the_suite_lacks_its_bug(excerpt, tree):
    for path, text in planted_files(excerpt).items():
        assert (tree / path).read_text() == text != (excerpt / path).read_text()
        assert (excerpt / path).read_text() == (lab.lab().tree / path).read_text()
    assert demo.plant((tree / demo.BUGGY_FILE).read_text()) == (excerpt / demo.BUGGY_FILE).read_text()


async def test_no_history_file_or_date_gives_a_plant_away(excerpt, tmp_path):
    """Not even with the cache inside a repository."""
    identity = ("-c", "user.name=KFC", "-c", "user.email=kfc@localhost")
    for command in (["init"], [*identity, "commit", "--allow-empty", "-m", "Start"]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True, capture_output=True)
    await copy_with(excerpt, planted_files(excerpt), tmp_path / "linux")
    assert dates(tmp_path / "linux") == dates(excerpt)

    store = TreeStore(tmp_path / "cache")
    seen = await store.open(await store.snapshot(str(tmp_path / "linux")))
    assert seen.history is None
    assert dates(seen.path) == dict.fromkeys(dates(excerpt), FIXED_MTIME * 10**9)
    assert await Workspace(seen, tmp_path / "workspace").diff() == b""


@pytest.mark.parametrize(
    ("hunks", "problem"),
    [
        ("@@ a.c\n-gone\n", "hunk 1 of .*/fix.hunks does not fit this kernel: a.c has its text 0 times"),
        ("@@ a.c\n-once\n+1\n@@ a.c\n-twice\n", "hunk 2 of .* a.c has its text 2 times"),
        ("@@ a.c\n-nce\n", "has its text 0 times"),
        ("@@ b.c\n-once\n", "does not fit this kernel: no b.c"),
        ("@@ a.c\nonce\n", "has a line that belongs to no hunk"),
        ("-once\n", "has a line that belongs to no hunk"),
    ],
)
def test_a_hunk_that_does_not_fit_is_named(tmp_path, hunks, problem):
    (tmp_path / "a.c").write_text("first\ntwice\nonce\ntwice\n")
    (tmp_path / "fix.hunks").write_text(hunks)
    with pytest.raises(InfrastructureError, match=problem):
        edits.edited(tmp_path, edits.load(tmp_path / "fix.hunks"))
