"""From a report alone to a reproducer, through `kfcctl` and MCP."""

import json
from pathlib import Path

import pytest

from kfc_bench.demo.lab import QUICK_BOOT
from tests.cli.test_mcp import connected
from tests.support import lab
from tests.support.model_server import ModelServer, call
from tests.validator.scripted import REPORT, SHRUNK, scripted_kfcctl, small_target

pytestmark = pytest.mark.timeout(lab.KERNEL_TIMEOUT)

RECORDING = Path(__file__).with_name("reproduce-trajectory.json")


def test_the_command_hands_over_the_reproducer_and_all_that_led_to_it(tmp_path):
    kfcctl, crash = scripted_kfcctl(tmp_path), [*small_target(tmp_path)[:3], "--report", REPORT, "--no-trace"]
    with ModelServer([call("run_program", program=text) for text in ("quiet", "EFD_SEMAPHORE")]) as server:
        result = kfcctl.ok("reproduce", *crash, "-o", "found.c", "--results-dir", "all", "--json", **server.env).json
    assert (result["verdict"], result["patch"], result["reproduction"]["fires"]) == ("reproduced", None, 6)
    copies = [Path(name).read_bytes() for name in ("found.c", "all/reproducer.c")]
    assert [result["reproducer"].encode(), *copies] == [SHRUNK] * 3
    assert Path("all/search/program-1.c").read_text() == "quiet"
    assert kfcctl.ok("replay", "last", "--request", "search.2").json["messages"] == server.requests[1]["messages"]


async def test_an_agents_seat_is_first_the_searchs(tmp_path):
    kfcctl, (tree, _, config, *_) = scripted_kfcctl(tmp_path), small_target(tmp_path)
    crash = {"tree": str(tree), "config": str(config), "report": str(REPORT)}
    async with connected(kfcctl.home, kfcctl.program) as agent:
        started = await agent.ok("reproduce", **crash)
        assert "You write a reproducer" in started["output"]
        found = await agent.ok("run_program", job=started["job"], program="EFD_SEMAPHORE")
        assert (found["verdict"], SHRUNK.decode() in found["output"]) == ("reproduced", True)

        job = (await agent.ok("fix", **crash))["job"]
        assert "no tool named 'submit'" in await agent.error("submit", job=job, subject="Too", explanation="soon.")
        without = await agent.ok("give_up", job=job, reason="It needs hardware.")
        assert (without["status"], "There is no reproducer" in without["output"]) == ("running", True)
        await agent.ok("edit", job=job, path=lab.BUGGY_FILE, old="bool pending", new="const bool pending")


@pytest.mark.kernel
def test_a_recorded_model_takes_the_labs_bug_from_its_report_to_fixed(on_lab):
    kernel = lab.lab()
    crash = [kernel.tree, "--config", kernel.config, "--report", REPORT, "--kernel-args", QUICK_BOOT]
    lean = ["--quick", "--no-trace", "--no-planner", "--no-memory", "--baseline-runs", 4, "--run-seconds", 1]
    result = on_lab.ok("fix", *crash, *lean, "--driver", "replay", "--trajectory", RECORDING, "--json").json
    assert (result["verdict"], result["title"], result["flags"]) == ("fixed", lab.TITLE, [])

    near, hit = on_lab.events(result["job"], "ProgramRan")
    assert (near["reproduces"], hit["reproduces"]) == (False, True)
    (way,) = {line.partition("ran lines ")[2] for line in near["detail"].split("\n") if " eventfd_release (" in line}
    before, ran = lab.faulty_line() - 4, json.loads(f"[{way}]")
    assert (before in ran, lab.faulty_line() in ran) == (True, False)
    found = result["reproduction"]
    assert (found["fires"], found["runs"], found["statements"] < found["original_statements"]) == (4, 4, True)
    assert [name for name in ("printf(", "write(", "usleep(") if name in result["reproducer"]] == ["write("]
