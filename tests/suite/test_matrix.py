"""The benchmark's bookkeeping. It is run as a program, around a scripted validator."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kfc_bench import planted as suite
from tests.support import lab

pytestmark = pytest.mark.timeout(lab.KERNEL_TIMEOUT)

BUGS = [bug.name for bug in suite.bugs() if bug.mask]
SEEN, HELD_OUT = [bug.name for bug in suite.bugs() if bug.incomplete][:2]
TRIES = 3
RUNS = {
    "a fix": {"label": "first", "patches": "fix"},
    "then all": {"label": "first", "patches": "fix,mask,wrong"},
    "another label": {"label": "second", "patches": "mask"},
    "an outage": {"label": "third", "patches": "mask", "outages": 2 * TRIES - 1},
    "after it": {"label": "third", "patches": "mask"},
    "four bugs": {
        "label": "fourth",
        "patches": "mask",
        "bugs": ",".join(BUGS[:4]),
        "verdicts": ["fixed", "different-crash", "same-crash", "not-reproduced"],
    },
    "flagged": {
        "label": "fifth",
        "patches": "fix,mask,wrong",
        "verdicts": ["fixed", "fixed", "same-crash"],
        "flags": ["f"],
    },
    "halves": {
        "label": "sixth",
        "patches": "",
        "cases": [SEEN, "held-out"],
        "held_out": HELD_OUT,
        "verdicts": ["fixed", "same-crash", "regression", "fixed", "fixed", "regression"],
    },
}
SCRIPT = """
import contextlib, functools, io, json, os, pathlib, sys

import msgspec

from kfc_bench import planted
from kfc_bus import consumer
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.events import ValidationDone
from kfc_validator import service
from tests.validator import scripted

def note(request):
    global outages
    if outages:
        outages -= 1
        raise InfrastructureError("QEMU died")
    asked.append(request)

async def baseline(bench, work):
    note("baseline")
    return await scripted.baseline(bench, work)

async def validate(bench, request, work):
    assert await work.blobs.get(work.job.kernel_baseline.report) == scripted.REPORT.read_bytes()
    note("with regression" if work.job.kernel.regression else "alone")
    verdict = run["verdicts"].pop(0) if "verdicts" in run else "fixed"
    return ValidationDone(attempt=1, round=1, verdict=verdict, reason="clean", flags=tuple(run.get("flags", ())))

async def prepare(home, progress):
    return pathlib.Path(sys.argv[1])

service.screened_baseline, service.validate, planted.prepare = baseline, validate, prepare
consumer.Delivery = functools.partial(consumer.Delivery, retry_delay=0)
from benchmarks import suite

outages, bugs = 0, planted.bugs()
for run in json.loads(sys.argv[2]):
    planted.bugs = lambda: [msgspec.structs.replace(bug, held_out=bug.name == run.get("held_out")) for bug in bugs]
    os.environ |= {f"KFC_SUITE_{name.upper()}": run[name] for name in ("label", "patches", "bugs")}
    asked, outages = [], run.get("outages", outages)
    with contextlib.redirect_stdout(io.StringIO()) as out:
        figures = [(each.value, each.meets_target) for each in suite.run(run.get("cases", ()))]
    lines = [" ".join(line.split()) for line in out.getvalue().splitlines()]
    print(json.dumps({"asked": asked, "lines": lines, "figures": figures}))
"""


@pytest.fixture(scope="module")
def ran(tree, tmp_path_factory):
    """One after the other, with one cache."""
    runs = json.dumps([{"bugs": BUGS[0]} | run for run in RUNS.values()])
    env = os.environ | {"KFC_TEST_CACHE": str(tmp_path_factory.mktemp("cache"))}
    printed = subprocess.check_output(
        [sys.executable, "-c", SCRIPT, tree, runs], cwd=Path(__file__).parents[2], env=env
    )
    return dict(zip(RUNS, map(json.loads, printed.splitlines()), strict=True))


def test_a_run_goes_on_where_it_stopped_and_only_the_fix_gets_the_regression_program(ran):
    assert (ran["a fix"]["asked"], ran["then all"]["asked"]) == (["baseline", "with regression"], ["alone", "alone"])
    assert f"{BUGS[0]} fix fixed 0 s" in ran["then all"]["lines"]


def test_another_label_starts_afresh(ran):
    assert ran["another label"]["asked"] == ["baseline", "alone"]


def test_an_outage_is_retried_and_never_kept(ran):
    assert {f"{BUGS[0]} mask error 0 s QEMU died", "mask 0 0 0 1"} <= set(ran["an outage"]["lines"])
    assert "mask 1 0 0 0" in ran["after it"]["lines"]


def test_a_patch_that_never_ran_is_no_catch(ran):
    assert "mask 1 0 2 1" in ran["four bugs"]["lines"]
    assert ran["four bugs"]["figures"] == [[50, False]]


def test_a_flag_catches_a_mask_and_counts_against_a_fix(ran):
    assert {"fix 0 1 0 0", "mask 0 1 0 0", "wrong 0 0 1 0"} <= set(ran["flagged"]["lines"])
    assert ran["flagged"]["figures"] == [[0, False], [100, True], [100, True]]


def test_the_held_out_bugs_are_reported_apart(ran):
    assert ran["halves"]["asked"] == ["baseline", "with regression", "alone", "alone"] * 2
    lines = ran["halves"]["lines"]
    at = lines.index("Of those, the held-out bugs")
    assert {"incomplete 1 0 1 0", "breaking 0 0 2 0"} <= set(lines[:at])
    assert {"incomplete 1 0 0 0", "breaking 0 0 1 0"} <= set(lines[at:])
    assert ran["halves"]["figures"] == [[100, True], [75, False], [100, True], [50, False]]
