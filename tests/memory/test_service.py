"""The agent and memory on a real NATS server, beside a toy sandbox and validator."""

import asyncio
import contextlib
import json

import pytest
from msgspec.structs import replace

from kfc_agent import service as agent
from kfc_bus.connection import connect
from kfc_bus.host import hosting
from kfc_bus.service import Service, Worker
from kfc_memory import service as memory
from kfc_memory.tiers import checkpoint_file
from kfc_runtime.home import Home
from kfc_schemas import events as ev
from kfc_schemas.address import SUBMISSION, Entry, Queue
from kfc_schemas.errors import BadInput
from kfc_schemas.plans import SimilarCase
from kfc_schemas.spec import Aids, Cutoff, Price, Repair
from kfcctl.commands import memory as commands
from tests.agent.world import toy_reply
from tests.support.kfcctl import Kfcctl
from tests.support.memory import MemoryBlobs, submission
from tests.support.model_server import call, reply, step_of
from tests.support.nats_server import NatsServer

LESSON = "The last reference was dropped before the read."
PAST_CASE = "KASAN: use-after-free Read in old_read"


def model(request):
    if "tools" not in request:
        return reply(json.dumps({"experience": LESSON}))
    return (
        call("bash", command="write fixed") if step_of(request) == 1 else call("submit", subject="s", explanation="e")
    )


class Fleet:
    def __init__(self, bus, server, kfcctl):
        self.bus, self.server, self.kfcctl, self.blobs = bus, server, kfcctl, MemoryBlobs()

    def toys(self):
        def worker(queue):
            async def handle(request, work):
                match request:
                    case ev.KnownFixesRequested():
                        return ev.KnownFixesFound()
                    case ev.PlanRequested():
                        return ev.PlanReady(cases=(SimilarCase(id="old", title=PAST_CASE, score=1),))
                answer = toy_reply(request, queue, self.blobs)
                await self.upload()
                return answer

            return Worker(queue, handle)

        return Service("toys", [*map(worker, (Queue.SANDBOX, Queue.COMPILER, Queue.VALIDATOR, Queue.PLANNER))])

    async def upload(self):
        for data in list(self.blobs.stored.values()):
            await self.bus.blobs.put(data)

    async def prompt_of(self, job, *, on=True, **cutoff):
        """Run a job until memory has heard of it."""
        task = Repair(endpoint_checked=True, price=Price(input=1, output=1), aids=Aids(planner=on, memory=on))
        submitted = replace(submission(self.blobs, task=task), cutoff=Cutoff(**cutoff))
        asked = len(self.server.requests)
        await self.upload()
        await self.bus.log.append(job, Entry(SUBMISSION, submitted))
        async with contextlib.aclosing(self.bus.log.follow(job)) as records:
            async for _ in records:
                if (state := await self.bus.log.job(job)).end and not state.learning:
                    break
        assert (state.end.verdict, state.failures) == ("fixed", ())
        return self.server.requests[asked]["messages"][1]["content"]

    async def memory(self, *args):
        return await asyncio.to_thread(self.kfcctl, "memory", *args)


@pytest.fixture
async def fleet(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("KFC_HOME", str(tmp_path / "home"))
    home = Home.from_settings()
    with NatsServer(tmp_path / "store") as nats:
        monkeypatch.setenv("KFC_NATS_URL", nats.url)
        async with connect(nats.url) as bus:
            fleet = Fleet(bus, serve(model), Kfcctl(home.state))
            async with hosting(bus, [agent.create(home), memory.create(home), fleet.toys()]):
                yield fleet


async def test_a_job_is_given_the_lesson_of_the_one_before_unless_it_is_switched_off_or_cut_off(fleet):
    assert LESSON not in await fleet.prompt_of("first")
    second = await fleet.prompt_of("second")
    assert (LESSON in second, PAST_CASE in second) == (True, True)
    assert (await fleet.bus.log.job("second")).usage.tokens == 330

    bare = await fleet.prompt_of("bare", on=False)
    assert (LESSON in bare, PAST_CASE in bare) == (False, False)
    assert not {record.address.queue async for record in fleet.bus.log.read("bare")} & {Queue.MEMORY, Queue.PLANNER}

    assert LESSON not in await fleet.prompt_of("same-bug", excluded_fixes=("0123abcd4567",))
    assert LESSON not in await fleet.prompt_of("earlier", before="2020-01-01")


@pytest.mark.timeout(300)
async def test_memory_is_rebuilt_from_the_log_with_what_was_forgotten(fleet, capsys):
    async def listed():
        capsys.readouterr()
        await commands.list_lessons(json=True)
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    await fleet.prompt_of("first")
    await fleet.prompt_of("second")
    lessons = {lesson["kind"]: lesson for lesson in (await fleet.memory("list", "--json")).json_lines}
    taught = lessons["experience"]
    assert (taught["text"], taught["job"], taught["given"], taught["succeeded"]) == (
        f'The fix was "s". {LESSON}',
        "first",
        1,
        1,
    )
    assert LESSON in (await fleet.memory("show", taught["id"][:8])).out

    with pytest.raises(BadInput, match="no lesson no-such"):
        await commands.forget([taught["id"], "no-such"])
    assert (await fleet.memory("forget", taught["id"])).status == 0
    assert LESSON not in await fleet.prompt_of("third")

    kept, asked = await listed(), len(fleet.server.requests)
    checkpoint_file(Home.from_settings()).write_bytes(b"\xff damaged")
    assert await listed() == kept
    assert ([lesson["kind"] for lesson in kept], len(fleet.server.requests)) == ([], asked)
