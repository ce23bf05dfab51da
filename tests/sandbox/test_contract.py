"""What every backend promises."""

import asyncio
import shutil
from pathlib import Path

import pytest

from tests.support.trees import git, read_tree, running, unique_sleep

FILES = {"a.c": "a\n", "d/b.c": "b\n"}


@pytest.fixture
async def seat(backend, seat_at):
    seat = await seat_at(FILES)
    before = read_tree(seat.tree)
    yield seat
    assert str(seat.home.cache) not in Path("/proc/self/mounts").read_text()
    await seat.service.close()
    assert not list(seat.home.cache.glob("workspaces/*"))
    assert read_tree(seat.tree) == before


async def test_output_and_exit_status(seat):
    assert await seat.tools() == ["bash", "view", "edit", "diff"]
    result = await seat("bash", command=r"pwd; echo err >&2; printf 'caf\xe9\n'; exit 3")
    assert (result.output, result.error, result.diff) == ("/src\nerr\ncaf\\xe9\n[exit status 3]", True, None)
    assert (await seat.refusal("bash", command="kill -9 $$")).endswith("[exit status 137]")


async def test_changes_are_private_and_any_replica_rebuilds_them(seat):
    await seat.ok("bash", command="echo x >> a.c; rm -r d; mkdir d; echo n > d/new.c")
    await seat.ok("edit", path="a.c", old="x", new="y")
    look = "cat a.c d/*"
    both = await asyncio.gather(seat.ok("bash", command=look), seat.ok("bash", command=look, attempt=2))
    assert both == ["a\ny\nn\n", "a\nb\n"]
    await seat.change_replica()
    result = await seat("bash", command=look)
    assert (result.output, result.diff) == ("a\ny\nn\n", None)
    assert (await seat("bash", command="echo a > a.c; echo b > d/b.c; rm d/new.c")).diff.size == 0


async def test_the_diff_so_far_needs_no_git(seat):
    assert await seat.ok("diff") == "The tree is unchanged."
    await seat.ok("bash", command="echo x >> a.c")
    assert (await seat.ok("diff")).endswith("+++ b/a.c\n@@ -1 +1,2 @@\n a\n+x\n")


async def test_a_redelivered_call_does_its_work_once(seat):
    first = await seat("bash", command="echo x >> a.c")
    seat.diffs.clear()
    assert (await seat("bash", command="echo x >> a.c")).diff == first.diff


async def test_no_network_home_folder_keys_or_privileges(seat, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    callers = []
    async with await asyncio.start_server(lambda *ends: callers.append(ends), "127.0.0.1", 0) as server:
        await seat.refusal("bash", command=f"echo > /dev/tcp/127.0.0.1/{server.sockets[0].getsockname()[1]}")
    assert not callers
    places = f"{Path.home()} {seat.tree} {seat.home.state} /etc/shadow /usr/src/*"
    command = f"ls -d {places} 2>/dev/null; tail -n+3 /proc/net/dev | cut -d: -f1; grep CapEff /proc/self/status"
    assert (await seat.ok("bash", command=command)).split() == ["lo", "CapEff:", "0" * 16]
    assert "sk-secret" not in await seat.ok("bash", command="env; cat /proc/*/environ; true")
    assert "ro," in await seat.ok("bash", command="grep ' /usr ' /proc/mounts")


async def test_a_timeout_keeps_output_and_changes_and_kills_the_children(seat):
    sleep = unique_sleep()
    result = await seat(
        "bash", command=f"echo hi | tee a.c; setsid {sleep} >&- 2>&- & sh -c '{sleep} & wait'", timeout=1
    )
    assert (result.output, result.timed_out) == ("hi\n[stopped at the time limit of 1 s]", True)
    assert not running(sleep)
    assert b"+hi" in seat.diff


async def test_a_background_job_ends_with_its_command(seat):
    sleep = unique_sleep()
    assert await seat.ok("bash", command=f"{sleep} & sleep 0.1; echo done") == "done\n"
    assert not running(sleep)


async def test_cancelling_kills_the_command_and_undoes_its_changes(seat):
    sleep = unique_sleep()
    call = asyncio.create_task(seat("bash", command=f"rm a.c; {sleep}"))
    while not running(sleep):
        assert not call.done()
        await asyncio.sleep(0.05)
    call.cancel()
    await asyncio.wait([call])
    assert not running(sleep)
    assert await seat.ok("bash", command="cat a.c") == "a\n"


async def test_bash_alone_parses_the_command(seat):
    assert await seat.ok("bash", command="true && cat <<'X'\na\nX") == "a\n"
    assert "delimited by end-of-file" in await seat.ok("bash", command="true && cat <<'X'\na")
    assert await seat.ok("bash", command="cat") == "[no output]"
    assert "unexpected EOF" in await seat.refusal("bash", command="echo 'a")
    assert "command not found" in await seat.refusal("bash", command="--version")
    assert await seat.ok("bash", command="echo ok") == "ok\n"


async def test_long_output_keeps_its_head_and_tail(seat):
    result = await seat("bash", command="seq 2000000")
    assert result.output.startswith("1\n2\n") and result.output.endswith("2000000\n")
    assert len(result.output) < 13_000 < result.full_output.size


async def test_the_diff_keeps_line_ends_has_new_files_and_leaves_out_build_output(seat, tmp_path):
    await seat.ok("bash", command=r"printf 'int main(){}\r\n' > new.c; cc -c new.c; cc new.o -o new; ./new")
    clean = shutil.copytree(seat.tree, tmp_path / "clean")
    git(clean, "apply", stdin=seat.diff)
    assert read_tree(clean) == read_tree(seat.tree) | {"new.c": b"int main(){}\r\n"}


async def test_files_locked_by_a_command_do_not_stop_the_next(seat):
    await seat.ok("bash", command="echo x > d/x; chmod 0 d/x d .")
    assert await seat.ok("bash", command="cat d/x") == "x\n"
