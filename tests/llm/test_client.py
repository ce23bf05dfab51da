import time
from email.utils import formatdate

import pytest

from kfc_llm import client as client_module
from kfc_llm import endpoint
from kfc_llm.client import ModelClient, check_endpoint
from kfc_llm.prompts import question
from kfc_llm.settings import ModelSettings
from kfc_schemas.errors import BadInput, InfrastructureError
from tests.support.model_server import DROP, HANG, MODEL, RESPONSES, Response, error, reply, response
from tests.support.nats_server import free_port

BODY = {"messages": [{"role": "user", "content": "Hello"}]}
KEY = "sk-test-0123456789abcdef"
PAGE = "<html><h1>Welcome</h1></html>"


async def complete(**options):
    async with ModelClient(ModelSettings.load()) as client:
        return await client.complete(question("", "Hello"), **options)


async def test_a_request_holds_only_the_model_and_the_body(serve):
    server = serve([reply("Hi")], key=KEY)
    assert (await complete()).text == "Hi"
    assert server.requests == [{"model": MODEL, **BODY}]


SETBACKS = {
    **{str(status): error(status, "not now") for status in (408, 429, 500, 502, 503, 529)},
    "a dropped connection": DROP,
    "a proxy's page": Response(502, PAGE),
    "an error inside a 200": {"error": {"code": 429, "message": "slow down"}},
    "an error inside a choice": {"choices": [{"error": {"code": "502", "message": "Gone"}, "message": {}}]},
    "a choice that ends in an error": reply("Half a sent", finish_reason="error"),
    "a choice that ran out of servers": reply("", finish_reason="insufficient_system_resource"),
    "half a body": Response(200, '{"choices": ['),
    "a senseless Retry-After": error(429, "not now", retry_after="soon"),
    "a past Retry-After": error(429, "not now", retry_after=formatdate(0, usegmt=True)),
}


@pytest.mark.parametrize("setback", SETBACKS.values(), ids=list(SETBACKS))
async def test_a_setback_is_tried_again(serve, setback):
    serve([setback, setback, reply("Hi")])
    shown = []
    assert (await complete(progress=shown.append)).text == "Hi"
    assert ["trying again" in line for line in shown] == [True, True]


async def test_a_failed_response_is_tried_again_and_its_cause_shown(serve):
    failed = response(status="failed", error={"code": "server_error", "message": "It broke"})
    serve([failed, reply("Hi")], routes=[RESPONSES])
    shown = []
    assert (await complete(progress=shown.append)).text == "Hi"
    assert "It broke" in shown[0]


FINAL = {
    "moderation": (error(403, "Your input was flagged"), BadInput, "refused the request's content"),
    "cyber policy": (error(400, "No.", code="cyber_policy"), BadInput, "cybersecurity policy"),
    "no credit, in a choice": ({"choices": [{"error": {"code": 402, "message": "Pay"}}]}, BadInput, "no credit.*Pay"),
    "a provider's own words": (
        error(400, "Provider returned error", metadata={"raw": "top_k is odd"}),
        InfrastructureError,
        "rejected the request.*top_k is odd",
    ),
}


@pytest.mark.parametrize(("answer", "kind", "cause"), FINAL.values(), ids=list(FINAL))
async def test_a_refusal_is_named_and_not_sent_again(serve, answer, kind, cause):
    server = serve([answer])
    with pytest.raises(kind, match=cause):
        await complete()
    assert len(server.paths) == 1


async def test_retry_after_is_waited_for(serve):
    times = []
    script = iter([error(429, "not now", retry_after="0.4"), reply("Hi")])
    serve(lambda request: times.append(time.monotonic()) or next(script))
    await complete()
    assert times[1] - times[0] >= 0.4


@pytest.mark.parametrize("as_date", [False, True])
async def test_a_long_retry_after_fails_at_once(serve, as_date):
    server = serve([error(429, "not now", formatdate(time.time() + 3600, usegmt=True) if as_date else "3600")])
    with pytest.raises(InfrastructureError, match=r"asks to wait 3[56]\d\d s"):
        await complete()
    assert len(server.requests) == 1


async def test_retries_are_bounded_and_not_multiplied_by_the_worker(serve):
    server = serve(lambda request: error(500, "broken"))
    with pytest.raises(InfrastructureError, match="failed 8 times: HTTP 500: broken") as caught:
        await complete()
    assert (len(server.requests), caught.value.retryable) == (8, False)


async def test_a_reply_that_never_comes_is_asked_for_again(serve, monkeypatch):
    serve([HANG, *[reply("Hi")] * 7])
    monkeypatch.setenv("KFC_MODEL_TIMEOUT", "1")
    assert (await complete()).text == "Hi"


async def test_an_overflow_is_not_tried_again(serve):
    serve([error(400, "maximum context length is 10")])
    refused = await complete()
    assert (refused.kind, refused.message) == ("context-overflow", "HTTP 400: maximum context length is 10")


ALIVE = {
    "a reply": reply("OK"),
    "no choices": {"choices": []},
    "a rate limit": error(429, "slow down"),
    "a server error": error(500, "oops"),
    "a dropped connection": DROP,
    "a model that is loading": HANG,
}


@pytest.mark.parametrize("probe", ALIVE.values(), ids=list(ALIVE))
async def test_the_check_takes_one_request_and_needs_no_list_of_models(serve, monkeypatch, probe):
    monkeypatch.setattr(client_module, "PROBE_SECONDS", 1 if probe is HANG else 60)
    server = serve(probe=probe)
    assert (await check_endpoint(ModelSettings.load())).model == MODEL
    assert (len(server.probes), server.requests) == (1, [])


async def test_the_check_gives_up_on_a_server_that_answers_nothing(serve, monkeypatch):
    monkeypatch.setattr(client_module, "PROBE_SECONDS", 0.1)
    monkeypatch.setattr(endpoint, "BUSY_SECONDS", 0.1)
    serve(probe=HANG, models=HANG)
    with pytest.raises(InfrastructureError, match="does not answer: no reply"):
        await check_endpoint(ModelSettings.load())


USELESS = {
    "key": (error(401, f"bad key {KEY}"), BadInput, "refused the key"),
    "model": (error(404, "no such model"), BadInput, f"does not serve the model {MODEL}"),
    "credit": (error(429, "insufficient_quota"), BadInput, "no credit"),
    "a refused setting": (error(400, "Unsupported value: 'max'"), BadInput, "check the reasoning effort.*'max'"),
    "revoked access": (error(403, "No.", code="cyber_policy"), BadInput, "cybersecurity policy"),
    "web page": (Response(200, PAGE), BadInput, "sent a web page"),
    "dead behind a proxy": (Response(502, PAGE), InfrastructureError, "is down: HTTP 502: Welcome"),
}


@pytest.mark.parametrize(("probe", "kind", "cause"), USELESS.values(), ids=list(USELESS))
async def test_the_check_names_the_cause(serve, probe, kind, cause):
    serve(probe=probe, key=KEY)
    with pytest.raises(kind, match=cause) as caught:
        await check_endpoint(ModelSettings.load())
    assert KEY not in str(caught.value) and "\n" not in str(caught.value)


PARAMETERS = {
    "max_tokens": error(400, "'max_tokens' is not supported with this model.", code="unsupported_parameter"),
    "tools": error(400, "this model does not support tools"),
}


@pytest.mark.parametrize("name", PARAMETERS)
async def test_a_refused_parameter_neither_fails_the_check_nor_hides_an_empty_account(serve, name):
    server = serve(rule=lambda request: name in request and PARAMETERS[name])
    assert (await check_endpoint(ModelSettings.load())).protocol == "chat"
    server.probe = error(429, "You exceeded your current quota", code="insufficient_quota")
    with pytest.raises(BadInput, match="no credit"):
        await check_endpoint(ModelSettings.load())


async def test_the_check_sends_tools_as_the_job_will(serve):
    server = serve(rule=lambda request: "tools" in request and PARAMETERS["tools"])
    await check_endpoint(ModelSettings.load(), "text")
    assert not server.turned_away
    with pytest.raises(BadInput, match="tool mode auto or text"):
        await check_endpoint(ModelSettings.load(), "native")


async def test_a_dead_endpoint_is_named_without_the_secrets_in_its_url(monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://me:{KEY}@{address}/{KEY}/v1?key={KEY}")
    with pytest.raises(InfrastructureError) as caught:
        await check_endpoint(ModelSettings.load(model=MODEL))
    cause = f"the model endpoint http://{address} does not answer: connection refused; check OPENAI_BASE_URL"
    assert str(caught.value) == cause


@pytest.mark.parametrize(("suffix", "query"), [("/", ""), ("?api-version=1", "?api-version=1"), (" \r", "")])
async def test_urls_and_keys_as_people_paste_them(serve, monkeypatch, suffix, query):
    server = serve([reply("Hi")], key=KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url + suffix)
    monkeypatch.setenv("OPENAI_API_KEY", f" {KEY}\r\n")
    await complete()
    assert server.paths == [f"/v1/chat/completions{query}"]


UNUSABLE_SETTINGS = [
    ({}, "set KFC_MODEL"),
    ({"KFC_MODEL": "m"}, "OPENAI_API_KEY is not set"),
    ({"KFC_MODEL": "m", "OPENAI_BASE_URL": "localhost:8000"}, "not a valid URL"),
    ({"KFC_MODEL": "m", "OPENAI_BASE_URL": "http://localhost:port/v1"}, "not a valid URL"),
    ({"KFC_MODEL": "m", "OPENAI_API_KEY": "sk-\u2026"}, "copy it again"),
    ({"KFC_MODEL_RETRIES": "many"}, "KFC_MODEL_RETRIES is not valid"),
    ({"KFC_MODEL_PROTOCOL": "messages"}, "KFC_MODEL_PROTOCOL is not valid"),
    ({"KFC_REASONING_EFFORT": "lots"}, "KFC_REASONING_EFFORT is not valid"),
    ({"KFC_MODEL_FIELDS": "temperature=1"}, "KFC_MODEL_FIELDS is not valid.*JSON object"),
    ({"KFC_MODEL_FIELDS": "[1]"}, "JSON object"),
    ({"KFC_MODEL_FIELDS": '{"temperature": NaN}'}, "JSON object"),
    ({"KFC_MODEL_FIELDS": '{"stream": true}'}, "KFC sets `stream` itself"),
]


@pytest.mark.parametrize(("env", "cause"), UNUSABLE_SETTINGS)
def test_unusable_settings(monkeypatch, env, cause):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(BadInput, match=cause):
        ModelSettings.load().require_model()
