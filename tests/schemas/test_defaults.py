import json

import pytest

from kfc import Repair
from kfc.inputs import Inputs
from kfc_schemas.intake import admit

BLOB = {"digest": "0" * 64, "size": 1}
TARGETS = {"kernel": {"config": BLOB, "repro": BLOB}, "project": {"test_ids": ["a"]}}


def admitted(kind, **task):
    source = {"origin": "https://example.org/a", "commit": "0" * 40}
    parts = {"source": source, "target": {"kind": kind, **TARGETS[kind]}, "task": {"kind": "repair", **task}}
    return admit(json.dumps({"type": "CrashSubmitted", **parts}).encode(), lambda url: True).task


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("driver", ["model", "external"])
def test_the_intake_gives_what_the_client_gives(kind, driver):
    task = admitted(kind, driver=driver)
    assert task == Repair(driver=driver).stored(Inputs(), kind)
    assert (task.aids.memory, task.aids.trace, task.review) == (True, kind == "kernel", driver == "model")


def test_what_is_given_stays():
    task = admitted("kernel", review=False, aids={"planner": False})
    assert (task.review, task.aids.planner, task.aids.trace) == (False, False, True)
