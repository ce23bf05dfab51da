"""All who ask a model, on one that has only the Responses API."""

import json

from kfc_bench.grading import grade
from kfc_llm.client import ModelClient
from kfc_llm.settings import ModelSettings
from kfc_planner import plan
from kfc_schemas.bench import RealFix
from kfc_schemas.events import PlanReady
from kfc_schemas.plans import SimilarCase
from tests.agent.world import World, trying
from tests.llm.test_protocols import NO_CHAT, refusing_chat
from tests.project.samples import SHELL
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import CHAT, MODEL, ModelServer, call, error, reply, review
from tests.support.trees import write_tree

ONLY_RESPONSES = refusing_chat(NO_CHAT["not at all"])


def test_a_repair_with_its_review_and_its_lesson(tmp_path):
    tree, kfcctl = write_tree(tmp_path / "project", SHELL), Kfcctl(tmp_path / "home")
    script = [
        call("bash", command="sed -i '/add/s/- /+ /' calc.sh"),
        call("submit", subject="calc: add", explanation="It subtracted."),
        review(),
        reply(json.dumps({"technique": "Read the signs."})),
    ]
    with ModelServer(script, **ONLY_RESPONSES) as server:
        result = kfcctl.ok("repair", tree, "--test-id", "add", "--reasoning-effort", "low", "--json", **server.env).json
    assert (result["verdict"], result["review"]["problem"], result["warnings"]) == ("plausible", "", [])
    assert [request["reasoning"] for request in server.requests] == [{"effort": "low"}] * 4
    assert server.paths.count(CHAT) == 1
    submitted, *_, learned = kfcctl.ok("log", "last", "--json").json_lines
    assert (submitted["task"]["protocol"], submitted["task"]["reasoning_effort"]) == ("responses", "low")
    assert "Read the signs." in json.dumps(learned)
    assert {"model": MODEL, **kfcctl.ok("replay", "last", "--request", "1.2").json} == server.requests[1]


def test_an_empty_account_stops_the_command_before_there_is_a_job(tmp_path):
    tree, kfcctl = write_tree(tmp_path / "project", SHELL), Kfcctl(tmp_path / "home")
    no_limit = error(400, "Unsupported parameter: 'max_tokens'", code="unsupported_parameter")
    with ModelServer(probe=error(429, "insufficient_quota"), rule=lambda r: "max_tokens" in r and no_limit) as server:
        result = kfcctl("repair", tree, "--test-id", "add", **server.env)
    assert (result.status, "no credit" in result.err) == (2, True)
    assert not kfcctl.ok("jobs", "--json").json_lines


async def test_a_plan(serve):
    server = serve([reply(json.dumps({"strategy": {"text": "Put last.", "cases": [1]}}))], **ONLY_RESPONSES)
    world = World(reasoning_effort="high")
    outline = PlanReady(cases=(SimilarCase(id="same", title="A crash", score=1, url="", account=""),))
    written = await plan.written(outline, "the crash", world.job.spec.task, world.log.work())
    assert (written.strategy.text, server.requests[0]["reasoning"]) == ("Put last.", {"effort": "high"})


async def test_a_grade_and_the_request_that_it_records(serve):
    server = serve([reply('{"grade": "solved"}')], **ONLY_RESPONSES)
    world = World(trying("fixed")).settle()
    async with ModelClient(ModelSettings.load()) as judge:
        graded = await grade(judge, None, world.job, RealFix(files=(), diff=world.blobs.add(b"d")), world.blobs)
    assert graded.grade == "solved"
    assert {"model": MODEL, **json.loads(await world.blobs.get(graded.request))} == server.requests[0]
