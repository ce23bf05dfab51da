from itertools import combinations
from statistics import fmean

import pytest
from scipy.stats import binomtest

from kfc_bench.report import figures, page, statistics
from kfc_bench.report.outcomes import Outcome
from kfc_llm.settings import is_hosted
from kfc_schemas.events import BenchStarted
from kfc_schemas.spec import Repair
from kfc_schemas.values import Usage


def report(*jobs, samples=2, arms=("full",), real_model=True):
    settings = BenchStarted(task=Repair(), arms=arms, samples=samples, real_model=real_model)
    return figures.report("run", "kbench", settings, list(jobs))


def job(bug, passed_at=None, **fields):
    return Outcome(**{"arm": "full", "sample": 1, "state": "scored", "steps": 3} | fields, bug=bug, passed_at=passed_at)


@pytest.mark.parametrize("k", range(1, 7))
def test_pass_at_k_is_the_mean_over_all_draws(k):
    for successes in range(7):
        draws = combinations([True] * successes + [False] * (6 - successes), k)
        assert statistics.pass_at(k, 6, successes) == pytest.approx(fmean(map(any, draws)))


@pytest.mark.parametrize(("successes", "bugs"), [(0, 16), (5, 16), (1, 1), (168, 279)])
def test_a_rates_interval_is_wilsons(successes, bugs):
    estimate = statistics.rate([1] * successes + [0] * (bugs - successes))
    assert (estimate.low, estimate.high) == pytest.approx(binomtest(successes, bugs).proportion_ci(method="wilson"))


def test_a_few_bugs_that_agree_show_no_effect():
    assert statistics.difference([0, 0, 0]).high > 0.3
    assert statistics.difference([1]).low < 0 < statistics.difference([1] * 20 + [0] * 20).low


def test_jobs_that_were_set_apart_count_only_in_the_floor():
    lost = {"state": "infrastructure"}
    made = report(job("a", 2), job("a"), job("b", 3), job("b", **lost), job("c", **lost), job("c", **lost))
    full = made.measured["full"]
    assert [(each.value, each.bugs) for each in full.overall.pass_at["execution"]] == [(0.75, 2), (1, 1)]
    assert [each.value for each in full.execution_of_all] == pytest.approx([1 / 3, 2 / 3])
    assert [each.value for each in full.by_step_cap] == [0, 0.25, 0.75]
    assert [each.value for each in full.learning_curve] == [0.5, 0.75]
    assert made.retryable and "pass@1 75%" in page.text(made)
    assert "fix rate" not in page.html(made)


def test_an_ablation_is_compared_on_the_bugs_that_both_arms_scored():
    other = {"arm": "no-trace"}
    jobs = job("a", 1), job("b"), job("a", **other), job("b", **other, state="not-reproduced")
    change = report(*jobs, samples=1, arms=("full", "no-trace")).measured["no-trace"].against_full["execution"]
    assert (change.value, change.bugs) == (-1, 1)


def test_an_unknown_price_is_not_zero():
    made = report(job("a", usage=Usage(dollars=None)), job("b", usage=Usage(dollars=2)))
    assert made.measured["full"].overall.per_job["dollars"] is None


def test_one_replayed_job_makes_the_run_a_rehearsal():
    assert report(job("a", 1), job("b", 1, replayed=True)).measured is None


def test_a_run_with_nothing_scored_has_a_page():
    assert "n/a" in page.html(report(job("a", state="unfinished"), job("a", state="unfinished")))


def test_only_a_public_address_is_taken_for_a_model():
    nearby = ("127.0.0.1:8000", "127.1", "[::1]", "localhost", "LOCALHOST.", "10.0.0.2", "mock", "host.docker.internal")
    assert not [host for host in nearby if is_hosted(f"http://{host}/v1")]
    assert is_hosted("https://api.example.com/v1")
