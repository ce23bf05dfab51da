"""The benchmark on other kernels: its bugs are read as data, and its code is run as a program."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kfc_bench.planted import edits
from kfc_crash.report import Frame, Report, Stack
from kfc_validator.kernel.flags.review import Review, review
from kfc_validator.kernel.flags.source import ChangedFile
from tests.support import lab

# The first test may have to unpack Linux.
pytestmark = pytest.mark.timeout(lab.KERNEL_TIMEOUT)

ROOT = Path(__file__).parents[2]
TITLES = {
    "use-after-free": "KASAN: use-after-free Read in pn_sendmsg",
    "uninit-value": "KMSAN: uninit-value in pn_socket_bind",
    "null-deref": "BUG: unable to handle kernel NULL pointer dereference in pn_socket_ioctl",
}
BUGS = sorted((ROOT / "benchmarks/kernels/bugs").iterdir())
each_bug = pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)


def python(*arguments):
    argv = [sys.executable, *arguments]
    return subprocess.run(argv, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture
def planted(tmp_path):
    shutil.copytree(lab.lab().tree / "net/phonet", tmp_path / "net/phonet")
    for path, text in edits.edited(
        tmp_path, (edit for bug in BUGS for edit in edits.load(bug / "plant.hunks"))
    ).items():
        (tmp_path / path).write_text(text)
    return tmp_path


@each_bug
def test_the_fix_applies_and_is_not_flagged(bug, planted):
    mended = edits.edited(planted, edits.load(bug / "fix.hunks"))
    (path,) = mended
    before = (planted / path).read_text()
    subprocess.run(["patch", "-p1", "--fuzz=0"], input=edits.diff(planted, mended), cwd=planted, check=True)
    changed = ChangedFile(path, before, (planted / path).read_text())

    title = TITLES[bug.name]
    function = title.rpartition(" ")[2]
    assert list(changed.changed_functions) == [function]
    report = Report(title=title, kind="test", text=title, stacks=(Stack("access", (Frame(function),)),))
    assert review([changed], [title], report, (bug / "repro.c").read_text()) == Review()


@each_bug
def test_the_reproducer_compiles(bug, tmp_path):
    subprocess.run(
        ["gcc", "-static", "-O0", "-pthread", "-Wall", "-Werror", bug / "repro.c", "-o", tmp_path / "a"], check=True
    )


MISSES = {
    "under a quarter": ("6.1", "fix", "fixed", 99, []),
    "a quarter": ("6.1", "fix", "fixed", 100, ["files compiled"]),
    "only fix must be small": ("5.10", "validate", "fixed", 400, []),
    "another verdict": ("5.10", "validate", "inconclusive", 99, ["the verdict"]),
    "another compiler": ("6.12-clang", "validate", "fixed", 99, ["the compiler"]),
}


PRINT_MISSES = """
import json, sys
from benchmarks.kernels import cases, jobs, results

for name, command, verdict, files, _ in json.loads(sys.argv[1]):
    (case,) = (case for case in cases.CASES if case.name == name)
    build = {"compiler": "gcc", "scope": "cut", "build_cached": False, "build_seconds": 1}
    result = {"verdict": verdict, "title": "a crash", "baseline": {"files": files, "whole_files": 400, **build}}
    rows = results.of(case, jobs.Outcome(command, result, 1, b"report", None))
    print(json.dumps([row.name for row in rows if not isinstance(row, str) and not row.meets_target]))
"""


def test_what_counts_as_a_miss():
    printed = python("-c", PRINT_MISSES, json.dumps(list(MISSES.values()))).splitlines()
    missed = [[" ".join(name.replace(",", "").split()[:2]) for name in json.loads(line)] for line in printed]
    assert dict(zip(MISSES, missed, strict=True)) == {title: row[-1] for title, row in MISSES.items()}


def test_without_configs_it_says_why_it_is_skipped(tmp_path):
    assert "CONFIGS=DIR" in python("-m", "benchmarks", "kernels")
    said = python("-m", "benchmarks", "kernels", "--configs", tmp_path, "--cases", "5.10")
    assert "neither stable-5.15-kasan.config.gz" in said
