"""The model loop against servers that make the demands of today's providers."""

import json

import pytest

from kfc.reports.outcome import as_text
from kfc_agent.conversation import request_body
from kfc_agent.reviewer import review_body
from kfc_bench.training.episodes import episodes
from kfc_schemas import codec
from kfc_schemas import events as ev
from kfc_schemas.address import Entry
from kfc_schemas.spec import Limits
from kfc_schemas.values import Call
from tests.agent.test_loop import DIALECTS, FIXING, WRITE, assert_sound
from tests.agent.world import World
from tests.llm.test_protocols import NO_CHAT, NO_TOOLS_IN_CHAT, refusing_chat
from tests.support.model_server import (
    CHAT,
    MODEL,
    RESPONSES,
    call,
    call_item,
    error,
    message_item,
    reply,
    response,
    review,
    tool_call,
)

OUTAGE = error(400, "come back later")
PASS_IT_BACK = error(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}


def writing(**reasoning):
    return reply(None, tool_call("bash", WRITE), **reasoning)


def thinking():
    return response(THOUGHT, message_item("First this.", phase="commentary"), call_item(tool_call("bash", WRITE)))


def said(request):
    return [message for message in request["messages"] if message["role"] == "assistant"]


def reasoning_in(request):
    """The further fields of each of the model's messages."""
    return [{key: each[key] for key in each.keys() - {"role", "content", "tool_calls"}} for each in said(request)]


def assert_rebuilt(world, server):
    rebuilt = [{"model": MODEL, **request_body(world.job, request)} for request in world.events(ev.ModelRequested)]
    assert rebuilt == server.requests


FORMS = {
    "none": {},
    "reasoning_content": {"reasoning_content": "hm"},
    "an empty reasoning_content": {"reasoning_content": ""},
    "reasoning": {"reasoning": "x"},
    "both names": {"reasoning": "x", "reasoning_content": "x"},
    "reasoning_details": {"reasoning_details": [{"type": "reasoning.encrypted", "data": "c2ln"}]},
}


@pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
async def test_reasoning_goes_back_as_it_came_with_calls_and_with_prose(serve, form):
    server = serve([writing(**form), reply("The sign is wrong.", **form), FIXING[1]])
    world = await World().run()
    assert (world.chosen, reasoning_in(server.requests[2])) == ("fixed", [form, form])
    assert_sound(world, server)
    (episode,) = episodes(world.job)
    assert all(message.keys() == {"role", "content"} for message in episode.messages())


async def test_a_server_that_wants_reasoning_even_where_it_gave_none_gets_a_blank(serve):
    def rule(request):
        return not all(message.get("reasoning_content") for message in said(request)) and PASS_IT_BACK

    script = [writing(reasoning_content="hm"), reply("So.", reasoning_content=""), reply("Well."), FIXING[1]]
    server = serve(script, rule=rule)
    world = await World().run()
    assert [message["reasoning_content"] for message in said(server.requests[3])] == ["hm", " ", " "]
    assert (world.chosen, len(server.turned_away)) == ("fixed", 1)
    assert_sound(world, server)


async def test_a_server_that_refuses_its_own_reasoning_keeps_its_tools(serve):
    refusal = error(400, "messages.2 with tool_calls: property 'reasoning' is unsupported")
    script = [writing(reasoning="x"), reply("So.", reasoning="y"), FIXING[1]]
    server = serve(script, rule=lambda request: any(reasoning_in(request)) and refusal)
    world = await World().run()
    assert (world.chosen, len(server.turned_away), world.events(ev.ModelRefused)) == ("fixed", 1, [])
    assert_sound(world, server)


async def test_a_job_that_resumes_at_another_server_sends_it_no_reasoning(serve):
    serve([writing(reasoning_content="hm", **FORMS["reasoning_details"]), OUTAGE])
    world = await World().run()
    other = serve([FIXING[1]])
    assert (await world.resume().run()).chosen == "fixed"
    assert reasoning_in(other.requests[0]) == [{}]


async def test_a_reply_that_was_logged_without_its_wire_keeps_its_reasoning(serve):
    server = serve([FIXING[1]])
    world = World()
    world.decide()
    while not isinstance((asked := world.waiting()[0]).event, ev.ModelRequested):
        world.answer(asked)
        world.decide()
    calls = (Call(name="bash", arguments=json.dumps(WRITE), id="c1"),)
    world.append(
        Entry(asked.address.reply, ev.ModelReplied(attempt=1, step=1, model=MODEL, calls=calls, reasoning="hm"))
    )
    assert (await world.run()).chosen == "fixed"
    assert reasoning_in(server.requests[0]) == [{"reasoning_content": "hm"}]


async def test_compaction_clips_plain_reasoning_and_never_what_is_sealed(serve):
    sealed = [{"type": "reasoning.encrypted", "data": "s" * 500}]
    printing = [tool_call("bash", {"command": f"print {2000 + step}"}) for step in range(10)]
    script = [reply(None, made, reasoning="r" * 2000, reasoning_details=sealed) for made in printing]
    server = serve([*script, *FIXING])
    world = await World(limits=Limits(context_tokens=12_000)).run()
    kept = reasoning_in(server.requests[10])
    assert all(each["reasoning_details"] == sealed for each in kept)
    assert len(kept[0]["reasoning"]) < len(kept[-1]["reasoning"]) == 2000
    assert_sound(world, server)


async def test_sealed_reasoning_too_large_for_the_log_is_left_out(serve):
    serve([writing(reasoning_details=[{"data": "s" * 2_000_000}]), FIXING[1]])
    world = await World().run()
    assert world.chosen == "fixed"
    assert max(len(codec.encode(record.event)) for record in world.log.records) < 1_000_000


async def test_a_providers_error_inside_a_choice_is_no_step_of_the_model(serve):
    failure = {"code": 502, "message": "Provider disconnected"}
    broken = {"choices": [{"finish_reason": "error", "error": failure, "message": {"content": ""}}]}
    serve([broken, FIXING[0], *[broken] * 8, FIXING[1]])
    world = await World().run()
    assert (world.job.end.kind, world.job.steps) == ("infrastructure", 1)
    assert "Provider disconnected" in world.job.end.message
    assert ((await world.resume().run()).chosen, world.job.steps) == ("fixed", 2)


@pytest.mark.parametrize("endpoint_checked", [False, True], ids=["found by the check", "found by the first request"])
async def test_a_model_that_needs_responses_keeps_its_tools_and_its_reasoning(serve, endpoint_checked):
    server = serve([thinking(), reply("Done."), FIXING[1]], **refusing_chat(NO_TOOLS_IN_CHAT))
    world = await World(endpoint_checked=endpoint_checked, tool_mode="native", reasoning_effort="high").run()
    assert (world.chosen, server.paths.count(CHAT)) == ("fixed", 1)
    last = server.requests[-1]
    assert [tool["name"] for tool in last["tools"]] == ["bash", "submit", "give_up"]
    _, thought, message, made, result, prose, _ = last["input"]
    assert (thought, message["phase"], prose["content"]) == (THOUGHT, "commentary", "Done.")
    assert (result["call_id"], result["output"]) == (made["call_id"], "ran write fixed")
    assert all(request["reasoning"] == {"effort": "high"} for request in server.probes + server.requests)
    assert_rebuilt(world, server)


async def test_another_worker_resumes_with_the_same_request_and_reviews_over_responses(serve):
    server = serve([thinking(), OUTAGE, FIXING[1], review()], **refusing_chat(NO_CHAT["not at all"]))
    world = await World(review=True).run()
    assert (await world.resume().run()).chosen == "fixed"
    assert (server.requests[1], server.paths.count(CHAT)) == (server.requests[2], 1)
    (asked,), (done,) = world.events(ev.ReviewRequested), world.events(ev.ReviewDone)
    assert (done.problem, done.root_cause) == ("", "A rule was broken.")
    assert {"model": MODEL, **await review_body(world.job, asked, world.blobs)} == server.requests[3]


async def test_encrypted_reasoning_that_a_new_key_cannot_open_is_left_out(serve):
    refusal = error(400, "The encrypted content for item rs_1 could not be verified.", code="invalid_encrypted_content")
    server = serve([thinking(), FIXING[1]], routes=[RESPONSES], rule=lambda r: THOUGHT in r["input"] and refusal)
    world = await World().run()
    assert (world.chosen, len(server.turned_away)) == ("fixed", 1)
    assert_rebuilt(world, server)


async def test_requests_are_rebuilt_with_the_settings_that_they_were_sent_with(serve, monkeypatch):
    server = serve(FIXING)
    monkeypatch.setenv("KFC_MODEL", "anthropic/claude-opus-5")
    monkeypatch.setenv("KFC_REASONING_EFFORT", "low")
    monkeypatch.setenv("KFC_MODEL_FIELDS", '{"temperature": 0.5}')
    world = await World().run()
    monkeypatch.delenv("KFC_MODEL_FIELDS")
    body = request_body(world.job, world.events(ev.ModelRequested)[1])
    assert {"model": "anthropic/claude-opus-5", **body} == server.requests[1]
    assert (body["reasoning_effort"], body["temperature"], body["cache_control"]) == ("low", 0.5, {"type": "ephemeral"})


COUNTS = {
    "a true count": (lambda size: size // 4, False),
    "a count that stays at 4,096": (lambda size: min(size // 4, 4096), True),
    "a count far too low from the start": (lambda size: 300, True),
    "no count": (lambda size: 0, False),
}


@pytest.mark.parametrize(("count", "is_cut"), COUNTS.values(), ids=list(COUNTS))
async def test_a_server_that_silently_cuts_requests_draws_one_warning(serve, count, is_cut):
    script = iter([*(call("bash", command=f"print {4000 + step}") for step in range(10)), *FIXING])
    server = serve(lambda request: next(script) | {"usage": {"prompt_tokens": count(len(json.dumps(request)))}})
    world = await World().run()
    assert len(json.dumps(server.requests[-1])) > 40_000
    warned = [reply.step for reply in world.events(ev.ModelReplied) if reply.warning]
    assert len(warned) == is_cut and all(step <= 6 for step in warned)
    assert ("OLLAMA_CONTEXT_LENGTH" in as_text(world.job, "finished", None)) == is_cut


async def test_the_summary_says_when_calls_were_written_as_text(serve):
    serve([error(400, "this model does not support tools"), *DIALECTS["text"]])
    assert "refused native tools" in as_text((await World().run()).job, "finished", None)
