"""The real Codex CLI, agent and sandbox, against a scripted model and a toy validator."""

import asyncio
import contextlib
import json
import os
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from kfc_agent.conversation import request_body
from kfc_bus.service import Work
from kfc_bus.worker import failure_of
from kfc_runtime.home import Home
from kfc_sandbox.service import create
from kfc_schemas import events as ev
from kfc_schemas.address import Queue
from kfc_schemas.spec import Limits, Price
from kfc_schemas.values import Usage, Verdict
from kfc_workspace.trees import TreeStore
from tests.agent.world import World
from tests.support.codex import CodexServer, runs, says, stream
from tests.support.kfcctl import Kfcctl, alive
from tests.support.memory import MemoryLog, submission
from tests.support.model_server import HANG, error
from tests.support.trees import write_tree

KEY = "sk-test-0123456789abcdef"
MEND = "sed -i s/broken/mended/ a.c"


class CodexWorld(World):
    """A kernel job, in which a patch is `fixed` if it adds the word `mended`."""

    async def open(self, folder):
        self.home = Home(folder, folder / "cache")
        source = await TreeStore(self.home.cache).snapshot(str(write_tree(folder / "tree", {"a.c": "broken\n"})), None)
        self.log = MemoryLog(submission(self.blobs, source=source, task=self.job.spec.task), self.blobs)
        self.states = [self.log.job]

    async def run(self):
        service = create(self.home)
        try:
            self.decide()
            while not self.job.end:
                asked = self.waiting()[0]
                self.answer(asked, await self._reply(asked, service.workers[1].handle))
                self.decide()
        finally:
            await service.close()
        return self

    async def _reply(self, asked, handle):
        request = asked.event
        if isinstance(request, ev.PatchSubmitted):
            verdict = Verdict.FIXED if b"+mended" in self.blobs.stored[request.diff.digest] else Verdict.SAME_CRASH
            return ev.ValidationDone(attempt=1, round=request.round, verdict=verdict, reason="r", detail="oops again")
        if asked.address.queue != Queue.CODEX:
            return None
        try:
            return await handle(request, Work(self.job, self.blobs, lambda line: None, _Log(self)))
        except Exception as problem:
            return failure_of(problem)

    def said(self, kind):
        return [event.text for event in self.events(ev.CodexEvent) if event.kind == kind]


class _Log:
    def __init__(self, world):
        self._world = world

    async def append(self, job, entry):
        return self._world.append(entry)

    async def job(self, job):
        return self._world.job


@pytest.fixture
async def scripted(tmp_path, monkeypatch):
    with contextlib.ExitStack() as stack:

        async def start(*script, **task):
            server = stack.enter_context(CodexServer(script, key=KEY))
            for name, value in (server.env | {"KFC_MODEL_RETRIES": "1"}).items():
                monkeypatch.setenv(name, value)
            monkeypatch.setattr("kfc_llm.retries.FIRST_PAUSE", 0.001)
            world = CodexWorld(driver="codex", endpoint_checked=False, **task)
            await world.open(tmp_path)
            return world, server

        yield start


async def test_a_failed_verdict_goes_back_for_another_round(scripted):
    patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: a.c\n@@\n-broken\n+wrong\n*** End Patch\nEOF"
    script = [runs(patch), says("first try"), runs("sed -i s/wrong/mended/ a.c"), says("a: mend it\n\nIt was broken.")]
    world, server = await scripted(*script, price=Price(input=1000, output=10_000))
    await world.run()

    assert world.job.end.verdict is Verdict.FIXED
    assert "-broken\n+mended\n" in world.chosen
    assert [(s.patch.subject, s.patch.explanation, s.outcome.verdict) for s in world.job.submissions] == [
        ("first try", "", Verdict.SAME_CRASH),
        ("a: mend it", "It was broken.", Verdict.FIXED),
    ]
    prompt = request_body(world.job, world.events(ev.ModelRequested)[1])["messages"][0]["content"]
    assert "oops again" in prompt
    assert server.requests[2]["input"][-1]["content"][0]["text"] == prompt
    assert world.said("file_change") == ["update /src/a.c"]
    assert "s/wrong/mended/" in world.said("command_execution")[0]
    assert world.job.usage == Usage(input_tokens=400, cached_tokens=160, output_tokens=40, dollars=pytest.approx(0.8))
    assert server.paths == ["/v1/responses"] * 4


async def test_commands_see_no_key_no_file_of_ours_and_no_endpoint(scripted, tmp_path):
    (tmp_path / "private").write_text("private words")
    world, server = await scripted()
    reach = f"(exec 3<>/dev/tcp/127.0.0.1/{server.url.split(':')[2].removesuffix('/v1')}) 2>/dev/null || echo cut off"
    server.script += [runs(f"env; cat $CODEX_HOME/config.toml {tmp_path}/private; {reach}"), says("Nothing to do.")]
    await world.run()

    output = world.said("command_execution")[0].partition("\n")[2]
    assert "PATH=" in output and "cut off" in output
    assert "private words" not in output
    assert KEY not in json.dumps(server.requests)
    assert not [name for name in server.headers[0] if "codex" in name.lower()]
    assert "installation" not in json.dumps({**server.requests[0], "input": None, "instructions": None})
    assert world.job.end == ev.JobFinished(verdict=Verdict.NO_PATCH, reason="Codex changed nothing: Nothing to do.")


CAPS = {
    "the step cap of 2": Limits(steps=2),
    "the token cap of 200": Limits(tokens=200),
    "the cost cap of $0.40": Limits(dollars=0.4),
}


@pytest.mark.parametrize("cap", CAPS)
async def test_a_cap_stops_a_round_and_its_edits_are_judged(scripted, cap):
    script = [runs("echo wrong > a.c"), runs("true"), runs(MEND)]
    world, server = await scripted(*script, limits=CAPS[cap], price=Price(input=1000, output=10_000))
    await world.run()
    assert (len(server.requests), world.job.end.verdict) == (2, Verdict.SAME_CRASH)
    assert world.job.attempt(1).end_reason == f"{cap} was reached"


async def test_an_outage_ends_after_the_set_retries_and_what_was_spent_counts(scripted):
    failed = stream({"type": "response.failed", "response": {"error": {"message": "out of order"}}})
    world, server = await scripted(runs(MEND), error(500, "first"), failed, says("never asked for"))
    await world.run()
    assert isinstance(world.job.end, ev.JobFailed)
    assert "failed 2 times" in world.job.end.message and "out of order" in world.job.end.message
    assert (len(server.requests), world.job.usage.tokens) == (3, 110)


async def test_a_refused_key_is_bad_input_and_is_not_shown(scripted, monkeypatch):
    world, _ = await scripted()
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong-0123456789abcdef")
    await world.run()
    assert world.job.end.kind == "input"
    assert "refused the key" in world.job.end.message and "sk-wrong" not in world.job.end.message


async def test_the_time_cap_ends_a_round(scripted):
    world, _ = await scripted(HANG, limits=Limits(seconds=1))
    world.answer = lambda asked, reply=None: World.answer(world, asked, reply and replace(reply, seconds=1))
    await world.run()
    assert world.job.end == ev.JobFinished(verdict=Verdict.NO_PATCH, reason="the time cap of 1 s was reached")


async def test_cancelling_leaves_no_process(scripted):
    world, _ = await scripted(runs("setsid sleep 987 & sleep 987"), HANG)
    running = asyncio.create_task(world.run())
    started = {}
    while list(started.values()).count("sleep") < 2:
        assert not running.done(), world.job.end
        await asyncio.sleep(0.2)
        with contextlib.suppress(psutil.NoSuchProcess):
            started = {process: process.name() for process in psutil.Process().children(recursive=True)}
    running.cancel()
    await asyncio.wait([running])
    assert not alive(started)


def test_a_missing_codex_is_named_before_any_work(tmp_path):
    files = write_tree(tmp_path / "tree", {"config": "CONFIG_64BIT=y\n", "repro.c": "int main(){}\n"})
    kfcctl = Kfcctl(tmp_path / "home", PATH=path_without("codex"))
    result = kfcctl("fix", files, "--config", files / "config", "--repro", files / "repro.c", "--driver", "codex")
    assert result.status == 3
    assert result.err.startswith("kfcctl: codex is not installed") and result.err.count("\n") == 1


def path_without(program):
    return ":".join(folder for folder in os.get_exec_path() if not Path(folder, program).exists())
