"""`apply`: one job, judged once, and many states of its repository."""

import asyncio
import shutil

import pytest

from kfc import BadInput, Client
from tests.project.jobs import diff_of
from tests.project.samples import SHELL, SHELL_FIX
from tests.support.kfcctl import Kfcctl
from tests.support.trees import commit, git, read_tree, write_tree

pytestmark = pytest.mark.timeout(600)

PADDING = "".join(f"# {number}\n" for number in range(9))
FILES = SHELL | {"calc.sh": SHELL["calc.sh"] + PADDING, "notes": "a\n", "old.txt": "gone\n"}
FIXED = FILES["calc.sh"].replace(*SHELL_FIX["calc.sh"])
MAIL = b"From: Zoe <zoe@example.org>\nSubject: [PATCH] calc: add\n\nIt subtracted.\n---\n"


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("applying")
    commit(tree := folder / "project", FILES)
    git(tree, "config", "user.name", "Me")
    git(tree, "config", "user.email", "me@example.org")
    shutil.copytree(tree, folder / "pristine")

    async def judge():
        async with Client(home=folder / "home") as client:
            good = await client.validate(tree, MAIL + diff_of(tree, SHELL_FIX | {"n*.txt": "new\n", "old.txt": None}))
            bad = await client.validate(tree, diff_of(tree, {"notes": "b\n"}))
            return good.job, bad.job

    return folder, *asyncio.run(judge())


@pytest.fixture
def tree(judged):
    shutil.rmtree(judged[0] / "project")
    return shutil.copytree(judged[0] / "pristine", judged[0] / "project")


@pytest.fixture
async def result(judged):
    async with Client(home=judged[0] / "home") as client:
        yield await (await client.job(judged[1])).result()


def state_of(tree):
    files = {name: data for name, data in read_tree(tree).items() if not name.startswith(".git/")}
    return files, git(tree, "ls-files", "--stage"), git(tree, "rev-parse", "HEAD")


def test_a_commit_holds_the_patch_and_leaves_other_work_as_it_was(judged, tree):
    kfcctl = Kfcctl(judged[0] / "home")
    git(write_tree(tree, {"notes": "staged\n"}), "add", "notes")
    write_tree(tree, {"notes": "unstaged\n", "nothing.txt": "untracked\n"})
    refused = kfcctl("apply", judged[2], "--json")
    assert (refused.status, "ended as nonefix" in refused.json["error"]) == (2, True)

    made = kfcctl.ok("apply", judged[1], "--commit", "--json").json
    assert (made["changed"], made["commit"]) == (True, git(tree, "rev-parse", "HEAD"))
    shown = git(tree, "show", "--name-status", "--format=%an, %cn: %B")
    assert shown == "Zoe, Me: calc: add\n\nIt subtracted.\n\n\nM\tcalc.sh\nA\tn*.txt\nD\told.txt"
    assert (git(tree, "status", "--short"), git(tree, "show", ":notes")) == ("MM notes\n?? nothing.txt", "staged")
    assert "already has the patch" in kfcctl.ok("apply", judged[1], "--commit").out


async def test_a_patch_that_was_applied_can_be_committed_later(result, tree):
    assert await result.apply(merge=False)
    assert await result.commit() == git(tree, "rev-parse", "HEAD")
    assert (git(tree, "status", "--short"), (tree / "calc.sh").read_text()) == ("", FIXED)


def editing(tree):
    write_tree(tree, {"calc.sh": FILES["calc.sh"] + "# mine\n"})


def staging(tree):
    editing(tree)
    git(tree, "add", "calc.sh")
    write_tree(tree, {"calc.sh": FILES["calc.sh"]})


def hooking(tree):
    write_tree(tree, {".git/hooks/pre-commit": "#!/bin/sh\necho '# formatted' >>calc.sh; echo not tidy; exit 1\n"})
    (tree / ".git/hooks/pre-commit").chmod(0o755)


REFUSALS = {
    "a later commit": (lambda tree: commit(tree, {"notes": "b\n"}), False, "moved on.*HEAD is no longer"),
    "an edit": (editing, False, "moved on.*you have changed calc.sh"),
    "a conflict": (lambda tree: commit(tree, {"calc.sh": "other\n"}), True, "no longer applies"),
    "a file in the way": (lambda tree: write_tree(tree, {"n*.txt": "mine\n"}), True, "no longer applies"),
    "an edit that the commit would take": (editing, True, "uncommitted work in calc.sh"),
    "an edit that only the index has": (staging, True, "uncommitted work in calc.sh"),
    "a hook that edits and refuses": (hooking, False, "not tidy"),
    "a merge": (lambda tree: shutil.copy(tree / ".git/refs/heads/main", tree / ".git/MERGE_HEAD"), False, "a merge"),
    "a busy index": (lambda tree: (tree / ".git/index.lock").touch(), False, "index.lock"),
    "a file that git overlooks": (
        lambda t: git(t, "update-index", "--assume-unchanged", "calc.sh"),
        False,
        "no change",
    ),
}


@pytest.mark.parametrize(("prepare", "merge", "cause"), REFUSALS.values(), ids=list(REFUSALS))
async def test_a_refusal_changes_nothing(result, tree, prepare, merge, cause):
    prepare(tree)
    before = state_of(tree)
    with pytest.raises(BadInput, match=cause):
        await result.commit(merge=merge)
    assert state_of(tree) == before


async def test_merging_keeps_what_was_done_since(result, tree):
    editing(tree)
    commit(tree, {})
    assert await result.commit(merge=True)
    assert (git(tree, "status", "--short"), (tree / "calc.sh").read_text()) == ("", FIXED + "# mine\n")
