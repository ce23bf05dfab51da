import contextlib
import os

import psutil
import pytest

from tests.faults.jobs import VERDICTS, Model, project
from tests.faults.storm import VICTIMS, weather
from tests.support.kfcctl import Kfcctl, alive
from tests.support.model_server import ModelServer
from tests.support.nats_server import wait_until
from tests.support.trees import write_tree

pytestmark = pytest.mark.timeout(1800)

HOLD = ["sleep", "3000"]


async def test_no_work_is_lost_when_one_of_every_kind_is_killed(tmp_path):
    seed = int(os.environ.get("KFC_TEST_SEED", "1"))
    report = await weather(tmp_path, seed=seed, jobs=len(VICTIMS), kills=len(VICTIMS), ack_wait=3)
    print(report)
    assert {promise: found for promise, found in report.problems.items() if found} == {}
    assert set(report.kills) == set(VICTIMS)
    assert set(report.verdicts) == set(VERDICTS)
    assert report.model_replies > len(VICTIMS)


def test_an_embedded_job_that_is_killed_in_a_validation_is_finished_by_resume(tmp_path):
    files = project("plausible")
    hold_if_patched = f'[ "$(add 1 2)" != 3 ] || {" ".join(HOLD)}'
    files["tests/run.sh"] = files["tests/run.sh"].replace("check()", f"{hold_if_patched}\ncheck()")
    tree, model = write_tree(tmp_path / "tree", files), Model()
    with ModelServer(model) as server:
        kfcctl = Kfcctl(tmp_path / "home", **server.env)
        with kfcctl.started(
            "repair", tree, "--test-id", "add", "--no-memory", "--no-review", "--no-challenge"
        ) as running:
            held = running.wait_for(lambda: holds_of(running), "the patched tests")
            running.process.kill()
        with kfcctl.started("resume", "last", "--json") as running:
            wait_until(lambda: let_go(running), 900, "the resumed job")
            resumed = running.finish()
    wait_until(lambda: not alive(held), what="the tests to die with kfcctl")
    assert (resumed.status, resumed.json["verdict"], model.calls) == (0, "plausible", 2)


def holds_of(running):
    with contextlib.suppress(psutil.Error):
        return [process for process in running.descendants() if process.cmdline() == HOLD]
    return []


def let_go(running):
    """True once kfcctl has ended."""
    for process in holds_of(running):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    return running.process.poll() is not None
