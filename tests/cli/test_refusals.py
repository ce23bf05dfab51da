"""What is wrong with a command is said in one line, before a job exists."""

import asyncio
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from kfc import BadInput, Client
from kfc_schemas.wire import Effort
from kfcctl.app import app
from kfcctl.commands.task import RepairOptions
from tests.support.model_server import ModelServer
from tests.support.nats_server import free_port
from tests.validator.scripted import REPORT

FIX = ["fix", "linux", "--config", "config", "--repro", "repro.c"]
EXTERNAL = [*FIX, "--driver", "external"]
VALIDATE = ["validate", "linux", "fix.patch", *FIX[2:]]


@pytest.fixture(autouse=True)
def _files():
    Path("linux").mkdir()
    Path("linux/Makefile").write_text("VERSION = 6\n")
    Path("config").write_text("CONFIG_64BIT=y\n")
    Path("repro.c").write_text("int main(void) { return 0; }\n")
    Path("fix.patch").write_text("--- a/Makefile\n+++ b/Makefile\n@@ -1 +1 @@\n-VERSION = 6\n+VERSION = 7\n")
    Path("empty").touch()
    git = ["git", "-C", "linux", "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *command], check=True)


def assert_refused(kfcctl, result, status, cause):
    assert (result.status, result.out) == (status, ""), result.err
    assert len(result.err.splitlines()) == 1, result.err
    assert cause in result.err
    assert_no_job(kfcctl.home)


def assert_no_job(home):
    async def jobs():
        async with Client(home=home) as client:
            return await client.jobs()

    assert not (home / "log").exists() or asyncio.run(jobs()) == []


BAD_INPUT = {
    "missing config": ([*EXTERNAL, "--config", "gone"], "cannot read the config gone"),
    "missing reproducer": ([*EXTERNAL, "--repro", "gone.c"], "cannot read the reproducer gone.c"),
    "empty reproducer": ([*EXTERNAL, "--repro", "empty"], "is empty"),
    "folder for a report": ([*EXTERNAL, "--report", "linux"], "cannot read the report linux"),
    "a quick challenge": ([*EXTERNAL, "--quick", "--challenge"], "--quick leaves out the challenger"),
    "no crash at all": (FIX[:4], "give --repro, --report or --vmcore"),
    "nothing to reproduce": (["reproduce", *FIX[1:4]], "give --report or --vmcore"),
    "a driver that writes nothing": (
        ["reproduce", *FIX[1:4], "--report", REPORT, "--driver", "history"],
        "--driver history writes no programs",
    ),
    "only a report without a crash": ([*FIX[:4], "--report", "config"], "config holds no crash"),
    "missing dump": ([*FIX, "--vmcore", "gone"], "cannot use gone: there is no such file"),
    "text for a dump": ([*FIX, "--vmcore", "config"], "neither an ELF core"),
    "missing tree": (["fix", "gone", *EXTERNAL[2:]], "gone"),
    "wrong commit": ([*VALIDATE, "--commit", "0123456789ab"], "0123456789ab"),
    "no patch in the file": (["validate", "linux", "repro.c", *FIX[2:]], "not a patch"),
    "output in a missing folder": ([*EXTERNAL, "--output", "gone/fix.patch"], "there is no folder"),
    "image without a key": ([*VALIDATE, "--image", "config"], "--ssh-key"),
    "no model": (FIX, "KFC_MODEL"),
    "bad price": ([*FIX, "--price", "cheap"], "--price"),
    "endless limit": ([*FIX, "--max-cost", "inf"], "finite"),
    "negative limit": ([*FIX, "--max-experiments", "-5"], "--max-experiments must be from 0 to 10000"),
    "too many attempts": ([*FIX, "-n", "65"], "--attempts must be from 1 to 64"),
    "two files on standard input": ([*FIX[:2], "--config", "-", "--repro", "-"], "cannot both come from standard"),
    "replay without replies": ([*FIX, "--driver", "replay"], "--trajectory"),
    "detach without a server": ([*VALIDATE, "--detach"], "KFC_NATS_URL"),
    "unknown job": (["show", "a.b>*"], "there is no job a.b>*"),
    "unknown service": (["serve", "oracle"], "there is no service oracle"),
}


@pytest.mark.parametrize(("args", "cause"), BAD_INPUT.values(), ids=list(BAD_INPUT))
def test_bad_input(tmp_path, monkeypatch, capsys, args, cause):
    monkeypatch.setenv("KFC_HOME", str(tmp_path))
    with pytest.raises(BadInput) as refused:
        app(args, standalone_mode=False)
    assert cause in str(refused.value) and "\n" not in str(refused.value)
    assert capsys.readouterr() == ("", "")
    assert_no_job(tmp_path)


def test_a_dead_endpoint(kfcctl):
    address = f"127.0.0.1:{free_port()}"
    assert_refused(kfcctl, kfcctl(*FIX, KFC_MODEL="m", OPENAI_BASE_URL=f"http://{address}/v1"), 3, address)


def test_a_refused_key_is_named_but_not_shown(kfcctl):
    with ModelServer(key="the-right-key") as server:
        result = kfcctl(*FIX, **{**server.env, "OPENAI_API_KEY": "sk-a-wrong-key-0123456789"})
    assert_refused(kfcctl, result, 2, "OPENAI_API_KEY")
    assert "sk-a-wrong-key-0123456789" not in result.err


def test_a_dead_nats_server(kfcctl):
    address = f"127.0.0.1:{free_port()}"
    result = kfcctl("jobs", KFC_NATS_URL=f"nats://secret@{address}")
    assert_refused(kfcctl, result, 3, address)
    assert "secret" not in result.err


def test_missing_programs_come_with_their_install_command(kfcctl):
    assert_refused(kfcctl, kfcctl(*VALIDATE, PATH="/nowhere"), 3, "apt-get install")
    report = kfcctl("doctor", "--json", PATH="/nowhere")
    assert (report.status, report.json["exit_status"], "not ready" in report.json["error"]) == (3, 3, True)
    assert {"qemu-system-x86", "bubblewrap"} <= set(report.json["install"].split())


def test_doctor_passes_on_a_machine_that_is_set_up(kfcctl):
    assert kfcctl.ok("doctor", "--json").json["install"] is None


def test_help_loads_no_heavy_library():
    """This is what keeps `--help` quick. typer itself loads pydantic once it builds a command's options."""
    code = """
import sys, kfcctl.app
assert "pydantic" not in sys.modules
kfcctl.app.app(["fix", "--help"], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    heavy = {"openai", "nats", "asyncssh", "aiodocker", "structlog", "rich", "kfc_crash.parser"}
    assert not set(done.stderr.split()) & heavy


@pytest.mark.parametrize("command", ["fix", "repair", "validate", "check"])
def test_help_gives_the_usual_options_first_and_the_rest_in_groups(command, capsys):
    app([command, "--help"], standalone_mode=False)
    usual, _, rest = capsys.readouterr().out.partition("\nOptions:\n")[2].partition("\n\n")
    assert "--json" in usual and usual.count("\n  -") < 12
    assert "The result:\n" in rest and "--detach" in rest


def test_the_option_offers_every_reasoning_effort():
    assert get_args(RepairOptions.__annotations__["reasoning_effort"])[0] == Effort


def test_the_quick_listing_is_the_full_help(kfcctl):
    full = kfcctl.ok("--help", "--help").out
    assert "validate" in full
    assert kfcctl.ok("--help").out == full
