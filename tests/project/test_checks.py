"""A check is a function and its name in a tuple."""

import pytest

from kfc_schemas.values import Verdict
from kfc_validator.findings import Doubt, Flag, Refuted, Remark
from kfc_validator.project import validation
from tests.project.samples import SHELL, SHELL_FIX

REFUTED = Refuted(Verdict.NOISEFIX, "it breaks div", "FAIL: div")


def finding(*findings):
    async def check(patch):
        assert [change.path for change in patch.code] == ["calc.sh"]
        for each in findings:
            yield each

    return check


async def test_flags_and_remarks_leave_a_pass(shared_job, monkeypatch):
    monkeypatch.setattr(validation, "CHECKS", (finding(Flag("odd: a")), finding(Remark("style: b"))))
    done = await (await shared_job(SHELL, "add")).validate(SHELL_FIX)
    assert (done.verdict, done.flags, done.remarks) == ("plausible", ("odd: a",), ("style: b",))


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([Doubt("nothing ran")], ("invalid", "nothing ran", "")),
        ([Doubt("nothing ran"), REFUTED], ("noisefix", "it breaks div", "FAIL: div")),
    ],
    ids=["doubted", "refuted"],
)
async def test_a_pass_is_taken_back_and_no_later_check_runs(shared_job, monkeypatch, found, expected):
    monkeypatch.setattr(validation, "CHECKS", (finding(*found), finding(Flag("late: a"))))
    done = await (await shared_job(SHELL, "add")).validate(SHELL_FIX)
    assert ((done.verdict, done.reason, done.detail), done.flags) == (expected, ())


async def test_no_check_runs_on_a_patch_that_fails(shared_job, monkeypatch):
    monkeypatch.setattr(validation, "CHECKS", (finding(REFUTED, Flag("odd: a")),))
    done = await (await shared_job(SHELL, "add")).validate({"calc.sh": ("$1 - $2", "0")})
    assert (done.verdict, done.flags) == ("nonefix", ())


async def test_the_run_with_the_original_tests_becomes_the_evidence(shared_job):
    edits = {"calc.sh": "add() { echo 3; }\nmul() { echo 0; }\n", "tests/run.sh": ('3)" 6', '3)" 0')}
    done = await (await shared_job(SHELL, "add")).validate(edits)
    assert (done.verdict, done.evidence.regressions, "FAIL: mul" in done.detail) == ("noisefix", ("mul",), True)
    assert done.reason.startswith("with the tests as they were before the patch: 1 of 1 failing test fixed")
