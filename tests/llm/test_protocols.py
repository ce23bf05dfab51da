"""Finding the protocol that an endpoint needs, and what each one's requests hold."""

import dataclasses
import json

import pytest
from msgspec.structs import replace
from pydantic import TypeAdapter

from kfc_llm.client import PROBE_TOOL, ModelClient, check_endpoint
from kfc_llm.prompts import ModelMessage, Prompt, Reasoning, ToolMessage, UserMessage
from kfc_llm.protocols import write_request
from kfc_llm.relay import RelayClient
from kfc_llm.settings import ModelSettings
from kfc_schemas.errors import BadInput
from kfc_schemas.values import Call
from kfc_schemas.wire import Wire
from tests.support.codex import says
from tests.support.model_server import CHAT, MODEL, RESPONSES, error, reply

PROMPT = Prompt("Be brief.", (UserMessage("Hello"),), (PROBE_TOOL,), continued=True)
NO_TOOLS_IN_CHAT = error(
    400,
    "Function tools with reasoning_effort are not supported for gpt-6-astra in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
)
NO_CHAT = {
    "not with tools": NO_TOOLS_IN_CHAT,
    "not at all": error(404, "This model is only supported in v1/responses and not in v1/chat/completions."),
    "no chat model": error(404, "This is not a chat model. Did you mean to use v1/completions?"),
    "Azure's": error(400, "The chatCompletion operation does not work with the specified model."),
    "no such path": error(404, "Not Found"),
}


def refusing_chat(answer):
    return {"routes": (CHAT, RESPONSES), "rule": lambda request: "messages" in request and answer}


async def complete(prompt=PROMPT, known=None):
    async with ModelClient(ModelSettings.load()) as client:
        return await client.complete(prompt, known)


@pytest.mark.parametrize("answer", NO_CHAT.values(), ids=list(NO_CHAT))
async def test_the_check_finds_the_protocol_and_the_next_request_goes_straight_there(serve, answer):
    server = serve([reply("Hi")], **refusing_chat(answer))
    wire = await check_endpoint(ModelSettings.load())
    assert (await complete(known=wire)).text == "Hi"
    assert server.paths == [CHAT, RESPONSES, RESPONSES]
    assert server.probes[0]["tools"] and server.requests[0]["tools"]


async def test_an_empty_account_shows_behind_the_change_of_protocol(serve):
    serve(probe=error(429, "insufficient_quota"), **refusing_chat(NO_TOOLS_IN_CHAT))
    with pytest.raises(BadInput, match="no credit"):
        await check_endpoint(ModelSettings.load())


async def test_a_retry_stays_with_the_protocol_that_was_found(serve):
    server = serve([error(429, "slow down"), reply("Hi")], **refusing_chat(NO_TOOLS_IN_CHAT))
    assert (await complete()).wire.protocol == "responses"
    assert server.paths == [CHAT, RESPONSES, RESPONSES]


async def test_a_gateway_that_passes_on_the_advice_but_lacks_the_path_is_left_with_text(serve):
    server = serve([NO_TOOLS_IN_CHAT])
    refused = await complete()
    assert (refused.kind, refused.wire.protocol, server.paths) == ("no-native-tools", "chat", [CHAT, RESPONSES])


@pytest.mark.parametrize(("server", "paths"), [("", [RESPONSES, CHAT]), ("https://another.example", [CHAT])])
async def test_what_was_known_of_another_endpoint_does_no_harm(serve, server, paths):
    chat_only = serve([reply("Hi")])
    assert (await complete(known=Wire(server=server, protocol="responses"))).text == "Hi"
    assert chat_only.paths == paths


@pytest.mark.parametrize(("protocol", "path"), [("chat", CHAT), ("responses", RESPONSES)])
async def test_a_forced_protocol_is_the_only_one_tried(serve, monkeypatch, protocol, path):
    monkeypatch.setenv("KFC_MODEL_PROTOCOL", protocol)
    server = serve([reply("Hi"), NO_CHAT["not at all"]], routes=(CHAT, RESPONSES))
    assert (await complete(known=Wire(protocol="responses"))).text == "Hi"
    with pytest.raises(BadInput, match="KFC_MODEL_PROTOCOL"):
        await complete()
    assert server.paths == [path, path]


def test_a_request_for_a_response_has_the_types_of_openais_package():
    from openai.types.responses import FunctionToolParam, ResponseInputItemParam
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

    wire = Wire(protocol="responses", effort="high")
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}
    reasoning = Reasoning(sealed={"items": [thought], "phase": "commentary"})
    said = ModelMessage("First this.", (Call(name="note", arguments="{}", id="c1"),), reasoning, wire)
    body = write_request(dataclasses.replace(PROMPT, messages=(*PROMPT.messages, said, ToolMessage("c1", "ok"))), wire)
    assert body.keys() <= ResponseCreateParamsNonStreaming.__annotations__.keys()
    assert (body["store"], body["reasoning"], len(body["input"])) == (False, {"effort": "high"}, 5)
    for kind, values in ((ResponseInputItemParam, body["input"]), (FunctionToolParam, body["tools"])):
        # Validation drops the keys that it does not know.
        assert [read.keys() for read in TypeAdapter(list[kind]).validate_python(values)] == [v.keys() for v in values]


def test_further_fields_are_merged_and_null_removes_one():
    fields = {"reasoning": {"summary": "auto"}, "include": None, "safety_identifier": "me"}
    body = write_request(PROMPT, Wire(protocol="responses", effort="low", fields=fields))
    assert (body["reasoning"], body["safety_identifier"]) == ({"effort": "low", "summary": "auto"}, "me")
    assert "include" not in body


@pytest.mark.parametrize("protocol", ["chat", "responses"])
def test_caching_is_asked_of_claude_alone_and_only_where_it_pays(protocol):
    claude = Wire(model="anthropic/claude-opus-5", protocol=protocol)
    assert write_request(PROMPT, claude)["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" not in write_request(dataclasses.replace(PROMPT, continued=False), claude)
    assert "cache_control" not in write_request(PROMPT, replace(claude, model="openai/gpt-6-astra"))


DECLINED = {
    "cache_control": (CHAT, error(400, "cache_control: Extra inputs are not permitted")),
    "include": (RESPONSES, error(400, "Encrypted content is not supported with this model.", param="include")),
}


@pytest.mark.parametrize("name", DECLINED)
async def test_a_field_of_our_own_that_is_refused_is_not_sent_again(serve, monkeypatch, name):
    route, answer = DECLINED[name]
    server = serve([reply("Hi")] * 2, routes=[route], rule=lambda request: name in request and answer)
    monkeypatch.setenv("KFC_MODEL", "claude-opus-5")
    await complete(known=(await complete()).wire)
    assert (len(server.turned_away), len(server.requests)) == (1, 2)


async def test_a_relayed_request_gets_the_effort_and_the_further_fields(serve, monkeypatch):
    server = serve([says("Hi")], routes=[RESPONSES])
    monkeypatch.setenv("KFC_MODEL_FIELDS", json.dumps({"safety_identifier": "me"}))
    async with RelayClient(ModelSettings.load(reasoning_effort="low")) as client:
        await client.complete({"input": [], "reasoning": {"summary": "auto"}}, price=None, progress=print)
    reasoning = {"summary": "auto", "effort": "low"}
    assert server.requests == [{"model": MODEL, "input": [], "reasoning": reasoning, "safety_identifier": "me"}]
