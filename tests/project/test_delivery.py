"""What becomes of a finished patch, and `check`."""

import asyncio
import os
import shutil
import subprocess

import pytest

from kfc import starting
from kfc_runtime.home import Home
from tests.project.jobs import diff_of
from tests.project.samples import SHELL, SHELL_FIX
from tests.support.kfcctl import PROGRAM, Kfcctl
from tests.support.trees import commit, git, read_tree, write_tree

pytestmark = pytest.mark.timeout(600)

FIXED = SHELL["calc.sh"].replace(*SHELL_FIX["calc.sh"])


def test_a_flagged_patch_is_held_back_until_it_is_asked_for(tmp_path):
    tree, kfcctl = write_tree(tmp_path / "project", SHELL), Kfcctl(tmp_path / "home")
    before, patch = read_tree(tree), diff_of(tree, SHELL_FIX | {"CMakeLists.txt": "add_compile_options(-O1)\n"})
    held = kfcctl("validate", tree, "-", "--apply", "--json", stdin=patch)
    assert (held.status, held.json["verdict"], read_tree(tree)) == (4, "plausible", before)
    assert held.json["flags"] and "--flagged" in held.err
    assert kfcctl("resume", "last", "--apply-flagged").status == 4
    assert (tree / "calc.sh").read_text() == FIXED
    shutil.rmtree(tree)
    gone = kfcctl("resume", "last", "--apply-flagged")
    assert gone.status == 2 and f"kfcctl show {held.json['job']} --patch" in gone.err


def test_a_patch_is_delivered_though_nobody_reads_the_output(tmp_path):
    tree = write_tree(tmp_path / "project", SHELL)
    reader, writer = os.pipe()
    os.close(reader)
    argv = [PROGRAM, "validate", tree, "-", "--apply", "--results-dir", tmp_path / "results"]
    env = os.environ | {"KFC_HOME": str(tmp_path / "home")}
    with os.fdopen(writer, "wb") as closed:
        done = subprocess.run(argv, env=env, input=diff_of(tree, SHELL_FIX), stdout=closed, stderr=closed, check=False)
    assert (done.returncode, (tree / "calc.sh").read_text()) == (0, FIXED)
    assert any((tmp_path / "results").iterdir())


def test_check_judges_the_uncommitted_change(tmp_path, monkeypatch):
    commit(tree := tmp_path / "project", SHELL)
    write_tree(tree, {"calc.sh": FIXED})
    monkeypatch.chdir(tree)
    result = Kfcctl(tmp_path / "home").ok("check", "--json", "--quick").json
    assert "as --quick leaves out" in result["evidence"]["claims"][0]["text"]
    assert (result["verdict"], result["evidence"]["targets"]) == ("plausible", {"add": "passed"})
    assert git(tree, "status", "--short") == "M calc.sh"


def test_check_judges_a_branch_since_it_forked(tmp_path, monkeypatch):
    tests = SHELL["tests/run.sh"].replace("exit", "case_of old 1 2\nexit")
    before = tests.replace('case_of add "$(add 1 2)" 3\n', "")
    commit(tree := tmp_path / "project", SHELL | {"tests/run.sh": before})
    fork = git(tree, "rev-parse", "HEAD")
    commit(tree, {"later": "The base has moved on.\n"})
    git(tree, "branch", "trunk")
    git(tree, "checkout", "-qb", "topic", fork)
    monkeypatch.chdir(tree)
    kfcctl = Kfcctl(tmp_path / "home")
    for base, cause in (("trunk", "no change since trunk"), ("--all", "is no commit")):
        refused = kfcctl("check", f"--base={base}")
        assert (refused.status, cause in refused.err) == (2, True), refused.err
    commit(tree, {"tests/run.sh": tests})
    assert kfcctl("check", "--base", "trunk").status == 1
    write_tree(tree, {"calc.sh": FIXED})
    result = kfcctl.ok("check", "--base", "trunk", "--json").json
    assert result["evidence"]["new_tests"] == [{"name": "add", "before": "failed", "after": "passed"}]
    assert (result["source"]["commit"], "later" in result["patch"]) == (fork, False)
    kfcctl.ok("export", "last", "--format", "mail", "--output", tmp_path / "fix.eml")
    mail = (tmp_path / "fix.eml").read_text()
    assert f"base-commit: {fork}" in mail
    assert "These tests fail without the change:\n\n  add\n" in mail
    assert "- Still failing: old\n" in mail


async def test_the_seat_waits_for_a_job_that_is_being_started(tmp_path, monkeypatch):
    monkeypatch.setenv("KFC_HOME", str(tmp_path))
    starting.begin()
    waiting = asyncio.ensure_future(starting.others_submitted(Home.from_settings()))
    await asyncio.sleep(0)
    had_to_wait = not waiting.done()
    starting.end()
    await waiting
    assert had_to_wait
