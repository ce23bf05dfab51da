"""The service in a process of its own, and what it leaves behind."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from kfc import health
from kfc_sandbox import pool
from kfc_sandbox.requirements import REQUIREMENTS
from kfc_schemas.errors import InfrastructureError
from kfc_workspace import scan
from tests.support.nats_server import wait_until
from tests.support.trees import running, unique_sleep, write_tree

NOBODY = 65534


def replica(folder, user, *commands):
    argv = [sys.executable, "-m", "tests.sandbox.replica", folder, str(user), *commands]
    return subprocess.Popen(argv, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE)


@pytest.fixture
def ordinary_user(backend):
    """A user who is not root and may use the engine, and a folder of theirs."""
    user = os.getuid() or NOBODY
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, user, os.getgid() or NOBODY)
        if backend and user == NOBODY:
            backend.folder.chmod(0o711)
            os.chown(backend.folder / "docker.sock", user, -1)
        yield user, folder


def test_an_ordinary_user(ordinary_user):
    user, folder = ordinary_user
    change = "id -u; echo x >> a.c; rm -r d; mkdir d; echo n > d/n; chmod 0 d/n d"
    process = replica(folder, user, change, "cat a.c d/*; git status --short; rm a.c")
    assert json.loads(process.communicate()[0]) == [f"{user}\n", "a\nx\nn\n M a.c\n D d/b.c\n?? d/n\n"]
    assert not list(Path(folder).glob("*/cache/workspaces/*"))


def test_a_killed_replica_leaves_nothing_running_and_the_next_sweeps_up(backend, tmp_path):
    sleep = unique_sleep()
    with replica(tmp_path, os.getuid(), sleep) as process:
        try:
            wait_until(lambda: running(sleep))
        finally:
            process.kill()
    wait_until(lambda: not running(sleep) and not (backend and backend.leftovers()))
    assert list(tmp_path.glob("*/cache/workspaces/*"))
    assert json.loads(replica(tmp_path, os.getuid(), "cat a.c").communicate()[0]) == ["a\n"]
    assert not list(tmp_path.glob("*/cache/workspaces/*"))


async def test_idle_workspaces_are_bounded_and_come_back(seat_at, monkeypatch):
    monkeypatch.setattr(pool, "MAX_IDLE", 2)
    seat = await seat_at({"f": "0"})
    for attempt in (1, 2, 3):
        await seat.ok("edit", path="f", old="0", new=str(attempt), attempt=attempt)
    assert len(list(seat.home.cache.glob("workspaces/*/*"))) == 2
    assert await seat.ok("view", path="f", attempt=1) == "1:1"


async def test_a_change_that_no_patch_could_hold_is_undone(seat_at, monkeypatch):
    monkeypatch.setattr(scan, "MAX_CHANGED_BYTES", 1000)
    seat = await seat_at({"f": "0"})
    await seat.ok("bash", command="echo kept > f")
    for command in ("seq 1000 > big", "n=$(printf %0200d); for i in {1..30}; do mkdir $n; cd $n; done; touch x"):
        assert "undone" in await seat.refusal("bash", command=f"rm f; {command}")
        assert await seat.ok("bash", command="cat *") == "kept\n"


def test_the_doctor_finds_a_bubblewrap_that_is_too_old(tmp_path, monkeypatch):
    monkeypatch.setenv("KFC_HOME", str(tmp_path / "home"))
    assert [need.problem() for need in REQUIREMENTS] == [None] * len(REQUIREMENTS)
    (tmp_path / "bwrap").symlink_to("/bin/true")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InfrastructureError, match=r"too old.*releases.*--environment-backend") as caught:
        health.require(REQUIREMENTS[:1])
    assert "Install with" not in str(caught.value)


@pytest.mark.parametrize(
    ("fails_on", "switch", "remedy"),
    [("--overlay-src", "0", "set KFC_CACHE"), ("--proc", "1", "sysctl kernel.apparmor"), ("--proc", "0", "seccomp")],
)
def test_the_doctor_tries_an_overlay_and_names_what_would_help(tmp_path, monkeypatch, fails_on, switch, remedy):
    script = f'#!/bin/sh\ncase "$*" in --help) echo --overlay-src;; *{fails_on}*) echo refused >&2; exit 1;; esac\n'
    write_tree(tmp_path, {"bwrap": script, "kernel/apparmor_restrict_unprivileged_userns": switch})
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("KFC_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("kfc_workspace.requirements._SYSCTL", tmp_path)
    assert re.search(f"refused.*{remedy}", REQUIREMENTS[0].problem())
