"""What a program that embeds KFC can count on."""

import asyncio
import gc
import json
import subprocess
import sys
import weakref
from pathlib import Path

import pytest

from kfc import BadInput, Client, InfrastructureError, Kernel, Limits, Project, Repair, Validate
from kfc_llm.settings import ModelSettings
from kfc_runtime.keys import own_keys, own_mask
from kfc_sandbox.service import SandboxSettings
from tests.project.jobs import diff_of
from tests.project.samples import SHELL_FIX
from tests.support.model_server import ModelServer, call, error
from tests.support.nats_server import NatsServer
from tests.support.trees import read_tree

pytestmark = pytest.mark.timeout(600)

ADD, PATCH = Project(test_ids=["add"]), Path("fix.patch")
MEND, SUBMIT = "sed -i '/add/s/-/+/' calc.sh", {"subject": "calc: add", "explanation": "It subtracted."}
PLAIN = {"memory": False, "review": False}

GUEST = """
import asyncio, json, logging, signal, sys
import kfc
assert not {"pydantic", "nats", "msgspec"} & set(sys.modules)

def process():
    return [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)], logging.root.handlers[:]

async def main():
    before = process()
    async with kfc.Client() as client:
        result = await client.repair("project", test_ids=["add"], task=kfc.Repair(review=False, challenge=False))
        await result.mail()
        assert process() == before
    import kfc_scraper.web, structlog
    assert not structlog.is_configured()
    print(json.dumps([result.verdict, sorted({"rich", "typer", "kfcctl"} & set(sys.modules))]))

asyncio.run(main())
"""


def test_a_whole_job_prints_nothing_and_leaves_the_process_alone(project):
    with ModelServer([call("bash", command=MEND), call("submit", **SUBMIT), error(400, "no lessons")]) as server:
        code = GUEST.replace("kfc.Client()", f"kfc.Client(settings={server.env!r})")
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ('["plausible", []]\n', "")


async def test_clients_and_jobs_that_run_at_once_keep_apart(project, tmp_path):
    flagged = diff_of(project, SHELL_FIX | {"CMakeLists.txt": "add_compile_options(-O1)\n"})
    useless, before = diff_of(project, {"notes": "x\n"}), read_tree(project)
    async with Client(home=tmp_path / "a") as one, Client(home=tmp_path / "b") as other:
        asked = [(one, flagged), (one, useless), (other, PATCH)]
        doubtful, bad, good = await asyncio.gather(*(c.validate(project, p, test_ids=["add"]) for c, p in asked))
        assert [(each.passed, bool(each.flags)) for each in (doubtful, good)] == [(True, True), (True, False)]
        assert {each.job for each in await one.jobs()} == {doubtful.job, bad.job}
        assert [each.job for each in await other.jobs(verdict="plausible")] == [good.job]
        for result, cause in ((bad, "no patch that is shown to work"), (doubtful, "flagged")):
            with pytest.raises(BadInput, match=cause):
                await result.apply()
        assert read_tree(project) == before
        assert [await good.apply(), await good.apply()] == [True, False]
    for home, result in (("a", doubtful), ("a", bad), ("b", good)):
        lines = (tmp_path / home / f"service-logs/{result.job}.jsonl").read_text().splitlines()
        assert {json.loads(line)["job"] for line in lines} == {result.job}
        assert not any((tmp_path / home / "cache/pins").iterdir())
    assert not (tmp_path / "home").exists()
    with pytest.raises(RuntimeError, match="async with"):
        await good.apply()


async def test_a_seat_outlives_its_client_and_a_cancellation(project):
    async with Client() as client:
        job = await client.submit(project, ADD, Repair(driver="external", **PLAIN))
        assert not (await job.call("bash", command=MEND)).error
        async with Client() as rival:
            with pytest.raises(BadInput, match="another kfcctl is working"):
                await rival.resume(job.id)
    async with Client() as client:
        job = await client.job(job.id[:4])
        assert [each.status for each in await client.jobs()] == ["interrupted"]
        assert [event async for event in job.events()]
        with pytest.raises(BadInput, match="was interrupted"):
            await job.result()
        assert "$1 + $2" in (await job.call("bash", {"command": "cat calc.sh"})).output
        assert [await job.cancel(), await job.cancel()] == [True, False]
        await client.resume(job.id)
        assert (await job.call("submit", **SUBMIT)).judged.verdict == "plausible"
        assert (await job.result()).passed


async def test_a_failed_job_raises_and_goes_on_under_its_own_id(project):
    with ModelServer([error(400, "out of order"), call("bash", command=MEND), call("submit", **SUBMIT)]) as server:
        async with Client(settings=server.env) as client:
            job = await client.submit(project, ADD, Repair(**PLAIN))
            with pytest.raises(InfrastructureError, match="out of order"):
                await job.result()
            result = await (await client.start((await job.state()).spec, job.id)).result()
    assert (result.job, result.verdict, result.state.epoch) == (job.id, "plausible", 1)


async def test_a_served_job_is_left_running_and_the_servers_token_is_a_secret(project, tmp_path):
    token = "token-0123456789abcdef"
    with NatsServer(tmp_path, "-js", "-sd", tmp_path / "nats", "--auth", token) as nats:
        url = nats.url.replace("//", f"//{token}@")
        async with Client(nats_url=url) as client:
            job = await client.submit(project, ADD, Validate(PATCH))
            with client.scope():
                assert token.encode() in own_keys()
        async with Client(nats_url=url) as client:
            assert [(each.job, each.status) for each in await client.jobs()] == [(job.id, "running")]
            assert (await (await client.job(job.id)).state()).spec.source.parcel
    assert not (tmp_path / "home/log").exists()


REFUSALS = {
    "steps must be from 1": (ADD, Repair(limits=Limits(steps=0))),
    "dollars must be a finite number": (ADD, Repair(limits=Limits(dollars=float("nan")))),
    "give one of them": (Kernel(config=b"x", repro=b"x", quick=True, thorough=True), Repair()),
    "cpus must be from 1": (Kernel(config=b"x", repro=b"x", cpus=0), Repair()),
    "there is no driver oracle": (ADD, Repair(driver="oracle")),
    "tool_mode": (ADD, Repair(tool_mode="loud")),
    "takes the planner": (ADD, Repair(driver="history")),
    "the patch <bytes> is empty": (ADD, Validate(b"")),
    "the report <bytes> is empty": (Kernel(config=b"x", repro=b"x", report=b""), Repair()),
    "cannot read the patch -": (ADD, Validate(Path("-"))),
    "needs --config and --repro": (Kernel(config=b"x", report=b"x"), Validate(PATCH)),
}


@pytest.mark.parametrize("cause", REFUSALS)
async def test_bad_input_is_refused_before_a_server_starts(project, tmp_path, cause):
    async with Client() as client:
        with pytest.raises(BadInput, match=cause):
            await client.submit(project, *REFUSALS[cause])
    assert not (tmp_path / "home").exists()


async def test_a_client_forgets_an_ended_job_that_nobody_holds(project):
    async with Client() as client:
        job = await client.submit(project, ADD, Repair(driver="external", **PLAIN))
        await job.cancel()
        first = weakref.ref(job)
        second = (await client.submit(project, ADD, Validate(PATCH))).id
        del job
        gc.collect()
        assert first() is None
        assert (await (await client.job(second)).result()).passed


async def test_within_its_scope_all_obey_a_clients_settings(tmp_path):
    key = "sk-4f9a8b7c6d5e4f3a2b1c"
    settings = {"KFC_MODEL": "own", "OPENAI_API_KEY": key, "KFC_SANDBOX": "docker"}
    async with Client(home=tmp_path / "own", settings=settings) as client:
        with client.scope():
            assert ModelSettings.load().model == "own"
            assert SandboxSettings.load().sandbox == "docker"
            assert key not in own_mask().text(key)
        assert own_mask().text(key) == key
