"""Whole jobs through `kfcctl`. The model is scripted, and so is the validator where no guest matters."""

import contextlib
import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support import lab
from tests.support.jobs import apply_command, applying, submitting, target
from tests.support.kfcctl import alive
from tests.support.model_server import HANG, ModelServer, call, review
from tests.support.nats_server import NatsServer, wait_until
from tests.validator.scripted import scripted_kfcctl, small_target

pytestmark = pytest.mark.timeout(lab.KERNEL_TIMEOUT)


def guests_of(running):
    with contextlib.suppress(Exception):
        return [process for process in running.descendants() if process.name().startswith("qemu")]


def test_a_model_repairs_the_crash_in_its_second_round(tmp_path):
    kfcctl, files = scripted_kfcctl(tmp_path), small_target(tmp_path)
    source = files[0] / lab.BUGGY_FILE
    before = source.read_bytes()
    script = [
        applying("does-not-compile"),
        submitting(),
        applying("right-fix", undoing="does-not-compile"),
        call("compile"),
        submitting(),
        review(),
    ]
    with ModelServer(script, key="sk-test-0123456789abcdef") as server:
        args = ["--regression", lab.lab().regression, "--output", "fix.patch", "--price", "1000,0", "--json"]
        result = kfcctl.ok("fix", *files, "--no-memory", *args, **server.env).json

    assert (result["verdict"], result["flags"], result["title"]) == ("fixed", [], lab.TITLE)
    assert [submission["verdict"] for submission in result["submissions"]] == ["build-failed", "fixed"]
    assert result["p_value"] < 0.05
    assert result["usage"]["dollars"] == pytest.approx(0.7)
    assert lab.TITLE in server.requests[0]["messages"][1]["content"]
    assert "undeclared" in server.requests[2]["messages"][-1]["content"]

    assert source.read_bytes() == before
    subprocess.run(["patch", "-p1", "--dry-run", "-i", Path("fix.patch").resolve()], cwd=lab.lab().tree, check=True)
    job = result["job"]
    assert kfcctl.ok("show", job[:4], "--patch").out == Path("fix.patch").read_text()
    assert "Fisher" in kfcctl.ok("show", "last").out
    assert kfcctl.ok("watch", job, "--json").json == result
    assert [(line["job"], line["verdict"]) for line in kfcctl.ok("jobs", "--json").json_lines] == [(job, "fixed")]

    types = [event["type"] for event in kfcctl.events(job)]
    assert (types[0], types[-1]) == ("CrashSubmitted", "JobFinished")
    assert (types.count("ToolCall"), types.count("ToolResult"), types.count("ValidationDone")) == (6, 6, 2)
    rebuilt = kfcctl.ok("replay", job, "--request", "1.5").json
    assert (rebuilt["messages"], rebuilt["tools"]) == (server.requests[4]["messages"], server.requests[4]["tools"])
    stored = b"".join(file.read_bytes() for file in kfcctl.home.rglob("*") if file.is_file())
    assert lab.TITLE.encode() in stored
    assert server.key.encode() not in stored


@pytest.mark.kernel
def test_a_job_survives_ctrl_c_kill_and_cancel_without_repeating_a_reply(on_lab):
    script = [applying("right-fix"), HANG, HANG, submitting()]
    quick = ["--baseline-runs", 4, "--run-seconds", 2, "--no-trace", "--fresh-baseline"]
    with ModelServer(script) as server:
        on_lab.env |= server.env
        with on_lab.started("fix", *target(), "--no-memory", "--no-review", "--no-challenge", *quick) as running:
            running.wait_for(lambda: guests_of(running), "a guest started")
            started = running.descendants()
            running.process.send_signal(signal.SIGINT)
            stopped = running.finish()
        assert not alive(started)
        (listed,) = on_lab.ok("jobs", "--json").json_lines
        job = listed["job"]
        assert (stopped.status, listed["status"]) == (130, "interrupted")
        assert f"kfcctl resume {job}" in stopped.err

        with on_lab.started("resume", job) as running:
            running.wait_for(lambda: len(server.requests) == 2, "the second request")
            assert "another kfcctl" in on_lab("resume", job).err
            on_lab.ok("cancel", job)
            assert running.finish().status == 1

        with on_lab.started("resume", job) as running:
            running.wait_for(lambda: len(server.requests) == 3, "the second request again")
            running.process.kill()

        with on_lab.started("resume", job) as running:
            running.wait_for(lambda: guests_of(running), "a guest of the patched kernel started")
            guests = guests_of(running)
            running.process.kill()
        wait_until(lambda: not alive(guests), what="the guests to die with their parent")

        assert on_lab.ok("resume", job, "--json").json["verdict"] == "fixed"
    assert len(server.requests) == 4
    assert len(on_lab.events(job, "BaselineDone")) == 1


def test_services_in_processes_of_their_own_with_a_person_in_the_seat(tmp_path):
    with NatsServer(tmp_path / "store") as nats, contextlib.ExitStack() as services:
        kfcctl = scripted_kfcctl(tmp_path, KFC_NATS_URL=nats.url, KFC_SHARED_DISK=1)
        workers = [services.enter_context(kfcctl.started("serve", name)) for name in ("agent", "sandbox", "validator")]
        # An aid that nobody serves would be waited for.
        aids = ["--no-trace", "--no-planner", "--no-memory"]
        job = kfcctl.ok("fix", *small_target(tmp_path), "--driver", "external", *aids, "--detach").out.strip()

        assert lab.TITLE in kfcctl.ok("tool", job).out
        assert "eventfd_release" in kfcctl.ok("tool", job, "bash", f"command=cat {lab.BUGGY_FILE}").out
        unknown = kfcctl("tool", job, "teleport", "{}")
        assert (unknown.status, "no tool named" in unknown.out) == (1, True)
        arguments = json.dumps({"command": apply_command("no-op")})
        kfcctl.ok("tool", job, "bash", "-", stdin=arguments.encode())
        judged = kfcctl("tool", job, "submit", "subject=eventfd: explain the ids", "explanation=None.", "--json")
        assert (judged.status, judged.json["verdict"]) == (1, "same-crash")
        kfcctl("tool", job, "give_up", "reason=out of ideas")

        ended = kfcctl("watch", job, "--json")
        assert (ended.status, ended.json["verdict"]) == (1, "same-crash")
        kfcctl.ok("replay", job, "--save", "replies.json")
        (replies,) = json.loads(Path("replies.json").read_text())["attempts"]
        assert [reply["calls"][0]["name"] for reply in replies] == ["bash", "teleport", "bash", "submit", "give_up"]
        for worker in workers:
            worker.process.terminate()
        assert [worker.finish().status for worker in workers] == [0, 0, 0]
