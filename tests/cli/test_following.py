"""A job's life through the real program: its seat, Ctrl-C, and the commands that come back to it."""

import signal

import pytest

from tests.project.samples import SHELL
from tests.support.trees import write_tree


@pytest.mark.timeout(600)
def test_a_job_is_stopped_cancelled_resumed_finished_and_run_again(kfcctl, tmp_path):
    tree = write_tree(tmp_path / "project", SHELL)
    with kfcctl.started("repair", tree, "--test-id", "add", "--driver", "external", "--no-memory") as running:
        running.wait_for(lambda: "is yours" in running.err, "the seat was free")
        job = kfcctl.ok("tool", "last", "--json").json["job"]
        running.process.send_signal(signal.SIGINT)
        stopped = running.finish()
    assert stopped.status == 130 and stopped.err.endswith(f"continue with: kfcctl resume {job}\n")
    watched = kfcctl("watch", job, "--json")
    assert (watched.status, watched.json["status"], "is yours" in watched.err) == (1, "interrupted", True)
    brief = kfcctl.ok("tool", job).out
    assert "    path: string, required. Relative to /src.\n    start: integer, default 1. First line.\n" in brief
    kfcctl.ok("tool", job, "bash", "-", stdin=b"""{"command": "sed -i /add/s/-/+/ calc.sh"}""")
    assert kfcctl.ok("cancel", job).out == f"Cancelled job {job}\n"

    with kfcctl.started("resume", job, "--json") as running:
        running.wait_for(lambda: f"resuming job {job}" in running.err, "the job was resumed")
        assert kfcctl.ok("tool", job, "submit", "subject=s", "explanation=e", "--json").json["verdict"] == "plausible"
        first = running.finish().json
    again = kfcctl.ok("replay", job, "--rerun", "--json").json
    assert (again["driver"], again["verdict"], again["patch"]) == ("replay", "plausible", first["patch"])
