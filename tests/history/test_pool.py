"""Importing on several cores."""

import json
import os

import psutil
import pytest

from kfc_bench import planted
from kfc_history.cases import Case, Fix
from kfc_history.sqlite import SqliteStore
from kfc_runtime.pool import forked_pool
from tests.support.kfcctl import Kfcctl, alive
from tests.support.nats_server import wait_until

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core needs no pool")

REPORTS = [(bug.folder / "report.txt").read_text() for bug in planted.bugs()]


def test_a_pool_stores_what_one_process_would(tmp_path, monkeypatch):
    """A case that comes again in the next batch is signed before its first part has been written."""
    monkeypatch.setattr("kfc_history.base._BATCH", 4)
    cases = [Case(id=str(at % 5), report=text, fixes=(Fix(subject=f"fix{at}"),)) for at, text in enumerate(REPORTS)]

    def stored(name, pool):
        with SqliteStore(tmp_path / name) as store:
            return store.add([*cases, cases[-1]], pool), store._rows("SELECT * FROM cases")

    with forked_pool() as pool:
        assert stored("pooled", pool) == stored("alone", None)


def test_the_processes_of_an_import_that_is_killed_end_too(tmp_path):
    lines = (json.dumps({"id": number, "report": text}) for number, text in enumerate(REPORTS * 500))
    (tmp_path / "bugs").write_text("\n".join(lines))
    with Kfcctl(tmp_path / "home").started("history", "import", tmp_path / "bugs") as running:
        running.wait_for(lambda: len(running.descendants()) > 1, "it forked")
        workers = running.descendants()
        psutil.Process(running.process.pid).kill()
        wait_until(lambda: not alive(workers), 60, "its processes ended")
