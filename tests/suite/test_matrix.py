"""The benchmark's bookkeeping, around a scripted validator."""

import dataclasses

import pytest

from benchmarks.suite import Judge, Result, figures, matrix
from kfc_bench import planted as suite
from kfc_bus.consumer import Delivery
from kfc_runtime.home import Home
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.events import BaselineDone, BaselineRequested, ValidationDone
from kfc_schemas.evidence import KernelBaseline
from kfc_schemas.values import Source, Verdict
from tests.support import lab

pytestmark = pytest.mark.timeout(lab.KERNEL_TIMEOUT)

BUG = suite.bugs()[0]


class Validator:
    def __init__(self):
        self.asked = []
        self.outages = 0

    async def __call__(self, request, work):
        if self.outages:
            self.outages -= 1
            raise InfrastructureError("QEMU died")
        if isinstance(request, BaselineRequested):
            self.asked.append("baseline")
            report = await work.blobs.put(b"the crash")
            evidence = KernelBaseline(
                runs=(), run_seconds=3, runs_needed=3, accelerator="tcg", build_id="b", build_cached=True, report=report
            )
            return BaselineDone(reason="crashed", evidence=evidence)
        assert await work.blobs.get(work.job.kernel_baseline.report) == b"the crash"
        self.asked.append("with regression" if work.job.kernel.regression else "alone")
        return ValidationDone(attempt=1, round=1, verdict=Verdict.FIXED, reason="clean")


@pytest.fixture
def judge(tree, tmp_path):
    source = Source(tree_id="0" * 64, origin=str(tree))
    return Judge(Home(tmp_path, tmp_path), tree, source, "first", Validator(), Delivery(retry_delay=0))


async def test_a_run_goes_on_where_it_stopped_and_only_the_fix_gets_the_regression_program(judge):
    first = await judge.results(BUG, ["fix"])
    assert (await judge.results(BUG, suite.PATCHES))[:1] == first
    assert judge.validator.asked == ["baseline", "with regression", "alone", "alone"]


async def test_another_label_starts_afresh(judge):
    for label in ("first", "second"):
        await dataclasses.replace(judge, label=label).results(BUG, ["mask"])
    assert judge.validator.asked == ["baseline", "alone"] * 2


async def test_an_outage_is_retried_and_never_kept(judge):
    judge.validator.outages = 2 * judge.delivery.tries - 1
    (failed,) = await judge.results(BUG, ["mask"])
    (judged,) = await judge.results(BUG, ["mask"])
    assert (failed.column, failed.reason, judged.verdict) == ("not judged", "QEMU died", Verdict.FIXED)


def test_a_patch_that_never_ran_is_no_catch():
    results = [
        Result("a", "fix", Verdict.FIXED, ""),
        Result("b", "fix", Verdict.FIXED, "", ("removed-free: f()",)),
        Result("a", "mask", Verdict.FIXED, "", ("removed-free: f()",)),
        Result("b", "mask", Verdict.DIFFERENT_CRASH, ""),
        Result("c", "mask", Verdict.SAME_CRASH, ""),
        Result("d", "mask", Verdict.NOT_REPRODUCED, ""),
        Result("a", "wrong", Verdict.SAME_CRASH, ""),
    ]
    rows = [" ".join(line.split()) for line in matrix(results).splitlines()[1:]]
    assert rows == ["fix 1 1 0 0", "mask 0 1 2 1", "wrong 0 0 1 0"]
    assert [(each.value, each.meets_target) for each in figures(results)] == [(50, False), (75, False), (100, True)]
