"""What a command may take of the memory and the disk."""

import json
import os

import pytest
from aiohttp import web

from kfc_bench.demo import project
from kfc_runtime.limits import DiskAtRisk, DiskGuard, Limits
from kfc_sandbox.service import try_docker
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.sizes import GIB, MIB
from kfc_workspace.docker import Docker
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import ModelServer, reply, tool_call
from tests.upkeep.projects import MEND, PATH, SUBMIT, TARGET, confined

HOLD = "perl -e '$x = 1 x shift; sleep 600'"
GREEDY = {
    "one process": f"{HOLD} 99000000",
    "many": f"for i in 1 2 3 4 5 6; do {HOLD} 15000000 & done; wait",
    "files in memory": "for f in /tmp/a /var/tmp/a /dev/shm/a; do head -c 30M /dev/zero >$f; done; sleep 600",
}


@pytest.mark.parametrize("command", GREEDY.values(), ids=list(GREEDY))
async def test_a_command_that_takes_too_much_memory_is_killed_and_the_next_runs(seat_at, monkeypatch, command):
    monkeypatch.setenv("KFC_SANDBOX_MEMORY", "64M")
    seat = await seat_at({"f": "kept"})
    said = await seat.refusal("bash", command=f"echo before; {command}", timeout=600)
    assert said.startswith("before") and "limit of 64 MiB" in said
    assert await seat.ok("bash", command="cat f") == "kept"


async def test_memory_that_is_shared_or_only_reserved_does_not_count(seat_at, monkeypatch):
    monkeypatch.setenv("KFC_SANDBOX_MEMORY", "64M")
    seat = await seat_at({"a.c": "#include <unistd.h>\nint main(void) { return usleep(300000); }\n"})
    await seat.ok("bash", command="perl -e '$x = 1 x 15e6; fork; fork; fork; select undef, undef, undef, 0.3'")
    await seat.ok("bash", command="gcc -fsanitize=address a.c && ASAN_OPTIONS=detect_leaks=0 ./a.out")


def test_calls_that_would_fill_the_logs_disk_are_undone_and_the_job_goes_on(tmp_path):
    floods = ["cat /dev/zero >a", "i=0; while head -c 1M /dev/zero >b$i; do i=$((i+1)); sleep 0.05; done"]
    script = [*(reply("", tool_call("bash", {"command": command})) for command in floods), MEND, SUBMIT]
    (home := tmp_path / "home").mkdir()
    small = confined(tmp_path / "kfcctl", f"--size {24 * MIB} --tmpfs {home}")
    with ModelServer(script) as model:
        options = (*TARGET, "--no-memory", "--no-review", "--no-challenge", "--json")
        result = Kfcctl(home, small, PATH=PATH, **model.env).ok("repair", project.write(tmp_path / "tree"), *options)
    assert result.json["verdict"] == "plausible"
    assert json.dumps(model.requests[2]).count("undone: it was filling the disk") == 2


@pytest.mark.parametrize(
    ("before", "after", "is_stopped"),
    [
        ((100 * GIB, 10**6), (90 * GIB, 10**5), False),
        ((100 * GIB, 10**6), (80 * GIB, 10**6), True),
        ((2 * GIB, 10**6), (400 * MIB, 10**6), True),
        ((2 * GIB, 10**6), (2 * GIB, 100), True),
        ((100 * MIB, 100), (99 * MIB, 99), False),
        ((0, 0), (0, 0), False),
    ],
)
def test_a_reserve_of_bytes_and_of_files_is_kept(tmp_path, monkeypatch, before, after, is_stopped):
    looks = iter(os.statvfs_result((1, 1, 0, 0, free, 0, 0, files, 0, 255)) for free, files in (before, after))
    with monkeypatch.context() as patch:
        patch.setattr(os, "statvfs", lambda folder: next(looks))
        guard = DiskGuard(tmp_path, Limits.for_model())
        try:
            guard.check()
        except DiskAtRisk:
            assert is_stopped
        else:
            assert not is_stopped


@pytest.mark.docker
async def test_docker_limits_memory_and_a_tree_that_is_not_mounted_is_an_error(docker, seat_at, monkeypatch):
    monkeypatch.setenv("KFC_SANDBOX_MEMORY", "64M")
    seat = await seat_at({"f": ""})
    assert await try_docker(seat.home)
    assert "137" in await seat.refusal("bash", command="perl -e '$x = 1 x shift' 99000000")
    monkeypatch.setattr("kfc_workspace.docker._volume", lambda overlay: {"Type": "volume", "Target": "/src"})
    with pytest.raises(InfrastructureError, match="did not mount the tree"):
        await seat("bash", command="true")


async def test_podman_is_refused_by_name(monkeypatch, tmp_path_factory):
    async def version(request):
        return web.json_response({"ApiVersion": "1.41", "Components": [{"Name": "Podman Engine"}]})

    socket = tmp_path_factory.mktemp("e") / "s"
    runner = web.ServerRunner(web.Server(version))
    await runner.setup()
    await web.UnixSite(runner, socket).start()
    monkeypatch.setenv("DOCKER_HOST", f"unix://{socket}")
    docker = Docker("an-image")
    try:
        with pytest.raises(BadInput, match="is Podman"):
            await docker.check()
    finally:
        await docker.close()
        await runner.cleanup()
