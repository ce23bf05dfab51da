"""`kfcctl mcp`, through the official client."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess

import pytest
from mcp import Client, StdioServerParameters

from kfc_runtime.job_traces import trace_id_of
from tests.mail.test_mail import REPORT
from tests.project.jobs import diff_of
from tests.project.samples import SHELL, SHELL_FIX
from tests.support.collector import Collector
from tests.support.kfcctl import PROGRAM
from tests.support.trees import read_tree, write_tree

pytestmark = pytest.mark.timeout(900)


class Agent:
    def __init__(self, client):
        self.client, self.tickets = client, 0

    async def __call__(self, tool, /, **arguments):
        result = await self.client.call_tool(tool, arguments)
        while ticket := (result.structured_content or {}).get("ticket"):
            self.tickets += 1
            result = await self.client.call_tool("wait", {"ticket": ticket})
        return result

    async def ok(self, tool, /, **arguments):
        result = await self(tool, **arguments)
        assert not result.is_error, result.content
        return result.structured_content or result.content[0].text

    async def error(self, tool, /, **arguments):
        result = await self(tool, **arguments)
        assert result.is_error, result.content
        return result.content[0].text


@contextlib.asynccontextmanager
async def connected(home, program=PROGRAM, **options):
    server = StdioServerParameters(
        command=str(program), args=["mcp", "--wait", "0.5"], env={**os.environ, "KFC_HOME": str(home)}
    )
    noise = []

    async def hear(message):
        if isinstance(message, Exception):
            noise.append(message)

    async with Client(server, message_handler=hear, **options) as client:
        yield Agent(client)
    assert noise == []


async def test_an_agent_repairs_a_project_across_a_restart_of_the_server(kfcctl, tmp_path):
    tree = write_tree(tmp_path / "project", SHELL)
    before = read_tree(tree)
    async with connected(kfcctl.home) as agent:
        started = await agent.ok("repair", tree=str(tree), test_ids=["add"])
        job = started["job"]
        assert "FAIL: add" in started["output"]
        assert "$1 - $2" in (await agent.ok("view", job=job, path="calc.sh", thought="Look first."))["output"]
        assert "It takes: path" in await agent.error("view", job=job, file="calc.sh")
        await agent.ok("bash", job=job, command="echo '# nothing' >>calc.sh")
        judged = await agent.ok("submit", job=job, subject="calc: try", explanation="Unsure.")
        assert (judged["status"], judged["verdict"]) == ("running", "nonefix")

    async with connected(kfcctl.home, mode="legacy") as agent:
        assert "Verdict: nonefix" in (await agent.ok("status", job="last"))["output"]
        old, new = SHELL_FIX["calc.sh"]
        await agent.ok("job_tool", job=job, name="edit", arguments={"path": "calc.sh", "old": old, "new": new})
        agent.tickets = 0
        await agent.ok("bash", job=job, command="sleep 2")
        assert agent.tickets
        judged = await agent.ok("submit", job=job, subject="calc: add", explanation="It subtracted.")
        assert (judged["status"], judged["verdict"], judged["flags"]) == ("finished", "plausible", [])
        assert "has finished" in await agent.error("bash", job=job, command="ls")
        assert "Subject: [PATCH] calc: add" in await agent.ok("patch", job=job, format="mail")
        assert "+# nothing" in await agent.ok("patch", job=job)

        validated = await agent.ok(
            "validate", tree=str(tree), patch=diff_of(tree, SHELL_FIX).decode(), test_ids=["add"]
        )
        assert validated["verdict"] == "plausible"

    replies = await asyncio.to_thread(kfcctl.events, job, "ModelReplied")
    assert [each["calls"][0]["name"] for each in replies] == [
        "view",
        "view",
        "bash",
        "submit",
        "edit",
        "bash",
        "submit",
    ]
    assert (replies[0]["text"], read_tree(tree)) == ("Look first.", before)


async def test_an_agent_takes_the_challengers_seat(kfcctl, tmp_path):
    tree = write_tree(tmp_path / "project", SHELL)
    async with connected(kfcctl.home) as agent:
        job = (await agent.ok("repair", tree=str(tree), test_ids=["add"], challenge=True))["job"]
        await agent.ok("edit", job=job, path="calc.sh", old="$1 - $2", new="$1 + 2")
        opened = await agent.ok("submit", job=job, subject="calc: add", explanation="It subtracted.")
        assert (opened["status"], opened["verdict"]) == ("running", None)
        assert "You are the challenger" in opened["output"]
        assert "You are the challenger" in (await agent.ok("status", job=job))["output"]
        assert "Only what a run shows" in await agent.error("object", job=job, reason="I dislike it.")
        await agent.ok("compare", job=job, program='. ./calc.sh; [ "$(add 5 0)" = 5 ]')
        await agent.ok("object", job=job, reason="Zero adds nothing.")
        judged = await agent.ok("give_up", job=job)
        assert (judged["status"], judged["verdict"], len(judged["flags"])) == ("running", "plausible", 1)
        assert "add 5 0" in judged["output"]
        stood = await agent.ok("submit", job=job, subject="calc: add", explanation="It subtracted.")
        assert (stood["status"], stood["flags"]) == ("finished", judged["flags"])
        mail = " ".join((await agent.ok("patch", job=job, format="mail")).partition("\n---\n")[2].split())
        assert (
            "- a challenger's program exits with 1 with the patch, and passes without it"
            in mail.partition("Not shown:")[2]
        )


async def test_the_server_answers_while_a_job_builds_and_the_job_can_be_cancelled(kfcctl, tmp_path):
    tree = write_tree(tmp_path / "project", {"Makefile": "all:\n\tsleep 600\ntest:\n\tfalse\n"})
    async with connected(kfcctl.home) as agent:
        waiting = await agent.client.call_tool("repair", {"tree": str(tree), "test_ids": ["test"]})
        while "building" not in waiting.content[0].text:
            waiting = await agent.client.call_tool("wait", {"ticket": waiting.structured_content["ticket"]})
        assert "has no patch; its status is running" in await agent.error("patch", job="last")
        assert "Cancelled job" in await agent.ok("cancel", job="last")
        assert (await agent.ok("wait", ticket=waiting.structured_content["ticket"]))["status"] == "cancelled"


async def test_questions_need_no_job_and_mistakes_name_their_cause(kfcctl, tmp_path):
    tree = str(write_tree(tmp_path / "tree", {"a.c": "void leaf(void) {}\nvoid root(void)\n{\n\tleaf();\n}\n"}))
    async with connected(kfcctl.home) as agent:
        listed = {tool.name: tool.input_schema for tool in (await agent.client.list_tools()).tools}
        assert {"triage", "trace", "history", "dump", "bash", "fix", "validate", "wait"} <= set(listed)
        assert listed["submit"]["required"] == ["job", "subject", "explanation"]

        assert "KASAN: use-after-free Read in foo_read" in await agent.ok("triage", text=REPORT.decode())
        callers = json.loads(await agent.ok("trace", action="callers", symbol="leaf", tree=tree, as_json=True))
        assert [each["function"] for each in callers["results"]] == ["root"]
        assert "the history is empty" in await agent.ok("history", text="foo_read")

        assert "--help" in await agent.error("triage", files=["--help"])
        assert "--config is missing" in await agent.error("fix", tree=tree)
        assert "either files or text" in await agent.error("triage")
        assert "symbol: Field required" in await agent.error("trace", action="def", tree=tree)
        assert "there is no job nope" in await agent.error("dump", job="nope")
        assert "needs the argument job" in await agent.error("bash", command="ls")
        assert "no ticket 99" in await agent.error("wait", ticket=99)
        assert "no tool named" in await agent.error("teleport")


def test_a_signal_stops_the_server_while_its_input_is_open(kfcctl):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([PROGRAM, "mcp"], env={**os.environ, "KFC_HOME": str(kfcctl.home)}, **pipes) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["id"] == 1
        server.send_signal(signal.SIGTERM)
        assert (server.wait(), server.stdout.read()) == (130, b"")


async def test_cancelling_a_job_that_nobody_works_on_reports_its_end(kfcctl, tmp_path, monkeypatch):
    async with connected(kfcctl.home) as agent:
        tree = str(write_tree(tmp_path / "project", SHELL))
        jobs = [(await agent.ok("repair", tree=tree, test_ids=["add"]))["job"] for _ in range(2)]
    with Collector() as collector:
        for name, value in collector.env.items():
            monkeypatch.setenv(name, str(value))
        async with connected(kfcctl.home) as agent:
            for job in jobs:
                await agent.ok("cancel", job=job)
    roots = [span for span in collector.spans if "kfc.status" in span.attributes]
    assert [(int(span.trace, 16), span.attributes["kfc.status"]) for span in roots if not span.parent] == [
        (trace_id_of(job), "cancelled") for job in jobs
    ]
