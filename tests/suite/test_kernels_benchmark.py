import shutil
import subprocess

import pytest

from benchmarks.__main__ import main
from benchmarks.figures import Figure
from benchmarks.kernels import results
from benchmarks.kernels.cases import CASES, NULL_DEREF, UNINIT_VALUE, USE_AFTER_FREE
from benchmarks.kernels.jobs import Outcome
from kfc_bench.planted import edits
from kfc_crash.report import Frame, Report, Stack
from kfc_validator.kernel.flags.review import Review, review
from kfc_validator.kernel.flags.source import ChangedFile
from tests.support import lab

# The first test may have to unpack Linux.
pytestmark = pytest.mark.timeout(lab.KERNEL_TIMEOUT)

TITLES = {
    USE_AFTER_FREE: "KASAN: use-after-free Read in pn_sendmsg",
    UNINIT_VALUE: "KMSAN: uninit-value in pn_socket_bind",
    NULL_DEREF: "BUG: unable to handle kernel NULL pointer dereference in pn_socket_ioctl",
}
BUGS = list(dict.fromkeys(case.bug for case in CASES))
each_bug = pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)


@pytest.fixture
def planted(tmp_path):
    shutil.copytree(lab.lab().tree / "net/phonet", tmp_path / "net/phonet")
    for path, text in edits.edited(tmp_path, (edit for bug in BUGS for edit in bug.plant)).items():
        (tmp_path / path).write_text(text)
    return tmp_path


@each_bug
def test_the_fix_applies_and_is_not_flagged(bug, planted):
    (path,) = {edit.path for edit in bug.mend}
    before = (planted / path).read_text()
    subprocess.run(["patch", "-p1", "--fuzz=0"], input=bug.fix(planted), cwd=planted, check=True)
    changed = ChangedFile(path, before, (planted / path).read_text())

    title = TITLES[bug]
    function = title.rpartition(" ")[2]
    assert list(changed.changed_functions) == [function]
    report = Report(title=title, kind="test", text=title, stacks=(Stack("access", (Frame(function),)),))
    assert review([changed], [title], report, bug.repro.read_text()) == Review()


@each_bug
def test_the_reproducer_compiles(bug, tmp_path):
    subprocess.run(
        ["gcc", "-static", "-O0", "-pthread", "-Wall", "-Werror", bug.repro, "-o", tmp_path / "a"], check=True
    )


MISSES = {
    "under a quarter": ("6.1", "fix", "fixed", 99, []),
    "a quarter": ("6.1", "fix", "fixed", 100, ["files compiled"]),
    "only fix must be small": ("5.10", "validate", "fixed", 400, []),
    "another verdict": ("5.10", "validate", "inconclusive", 99, ["the verdict"]),
    "another compiler": ("6.12-clang", "validate", "fixed", 99, ["the compiler"]),
}


@pytest.mark.parametrize(("name", "command", "verdict", "files", "expected"), MISSES.values(), ids=list(MISSES))
def test_what_counts_as_a_miss(name, command, verdict, files, expected):
    (case,) = (case for case in CASES if case.name == name)
    build = {"compiler": "gcc", "scope": "cut", "build_cached": False, "build_seconds": 1}
    result = {"verdict": verdict, "title": "a crash", "baseline": {"files": files, "whole_files": 400, **build}}
    rows = results.of(case, Outcome(command, result, 1, b"report", None))
    missed = [row.name for row in rows if isinstance(row, Figure) and not row.meets_target]
    assert [" ".join(name.replace(",", "").split()[:2]) for name in missed] == expected


def test_without_configs_it_says_why_it_is_skipped(capsys, tmp_path):
    assert main(["kernels"]) == 0
    assert "CONFIGS=DIR" in capsys.readouterr().out
    assert main(["kernels", "--configs", str(tmp_path), "--cases", "5.10"]) == 0
    assert "neither stable-5.15-kasan.config.gz" in capsys.readouterr().out
