"""Making sense of errors and completions."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kfc_llm.problems import Problem, diagnose
from kfc_llm.protocols.chat import Chat
from kfc_llm.protocols.responses import Responses
from kfc_schemas import codec
from kfc_schemas.events import ModelReplied
from tests.support.model_server import message_item, reply, response

ERRORS = [
    (400, "This model's maximum context length is 8192 tokens, 300 in the functions", Problem.CONTEXT_OVERFLOW),
    (400, "prompt is too long: 210000 tokens > 200000 maximum", Problem.CONTEXT_OVERFLOW),
    (400, "The input token count (9) exceeds the maximum number of tokens allowed", Problem.CONTEXT_OVERFLOW),
    (500, "the request exceeds the available context size", Problem.CONTEXT_OVERFLOW),
    (413, "", Problem.CONTEXT_OVERFLOW),
    (429, "Request too large for tokens per min", Problem.CONTEXT_OVERFLOW),
    (429, "Too many tokens, please wait", Problem.TRANSIENT),
    (503, "llama-tool-use is overloaded", Problem.TRANSIENT),
    (500, "a tool of ours broke", Problem.TRANSIENT),
    (400, "this model does not support tools", Problem.NO_NATIVE_TOOLS),
    (400, '"auto" tool choice requires --enable-auto-tool-choice', Problem.NO_NATIVE_TOOLS),
    (500, "tools param requires --jinja flag", Problem.NO_NATIVE_TOOLS),
    (404, "No endpoints found that support tool use", Problem.NO_NATIVE_TOOLS),
    (400, "API key not valid", Problem.REFUSED_KEY),
    (403, "", Problem.REFUSED_KEY),
    (400, "model 'llama-tool-use' not found", Problem.UNKNOWN_MODEL),
    (402, "", Problem.NO_CREDIT),
    (
        403,
        'm requires moderation. Your input was flagged for "illicit": the prompt is too long',
        Problem.CONTENT_POLICY,
    ),
    (403, "Request blocked by a guardrail", Problem.CONTENT_POLICY),
    (400, "The prompt triggered our content management policy", Problem.CONTENT_POLICY),
    (503, "The content filter is unavailable", Problem.TRANSIENT),
    (403, "Access is limited {'code': 'cyber_policy'}", Problem.CYBER_POLICY),
    (400, "This model is only supported in v1/responses", Problem.OTHER_PROTOCOL),
    (404, "", Problem.NO_ROUTE),
    (400, "llama-tool-use dislikes this", Problem.REJECTED),
]


@pytest.mark.parametrize(("status", "message", "problem"), ERRORS)
def test_diagnosis(status, message, problem):
    assert diagnose(status, message, model="llama-tool-use", sent_tools=True) == problem


USAGES = {
    "plain": ({"prompt_tokens": 100, "completion_tokens": 10}, (100, 0, 10)),
    "other names": ({"input_tokens": 100, "output_tokens": 10, "prompt_cache_hit_tokens": 60}, (100, 60, 10)),
    "reasoning only in the total": ({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 150}, (100, 0, 50)),
    "omitted": (None, (104, 0, 13)),
    "zeros": ({"prompt_tokens": 0, "completion_tokens": 0}, (104, 0, 13)),
    "nonsense": ({"prompt_tokens": -5, "completion_tokens": "many"}, (104, 0, 13)),
}


@pytest.mark.parametrize(("usage", "expected"), USAGES.values(), ids=list(USAGES))
def test_usage_is_read_or_else_estimated(usage, expected):
    read = Chat().read(reply("Hi", usage=usage), {"text": "x" * 300}).usage
    assert (read.input_tokens, read.cached_tokens, read.output_tokens) == expected


def test_content_in_parts_and_another_word_for_length():
    parts = [{"type": "text", "text": "a"}, {"type": "image"}, "b"]
    completion = Chat().read(reply(parts, finish_reason="MAX_TOKENS"), {})
    assert (completion.text, completion.finish_reason) == ("ab", "length")


CACHES = {
    "OpenAI's": {"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}},
    "Anthropic's": {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30},
    "more than the input": {"input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 500}},
}


@pytest.mark.parametrize("details", CACHES.values(), ids=list(CACHES))
def test_cache_reads_and_writes_are_parts_of_the_input(details):
    usage = Chat().read(reply("Hi", usage={"prompt_tokens": 90, **details}), {}).usage
    assert (usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens) == (90, 60, 30)


@pytest.mark.parametrize(("reason", "expected"), [("max_output_tokens", "length"), ("content_filter",) * 2])
def test_an_incomplete_response_says_why(reason, expected):
    body = response(message_item("So"), status="incomplete", incomplete_details={"reason": reason})
    completion = Responses().read(body, {})
    assert (completion.text, completion.finish_reason) == ("So", expected)


def test_a_response_shows_its_refusal_and_its_summary_and_keeps_no_bare_reference():
    thought = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm."}]}
    completion = Responses().read(response(thought, message_item("", content=[{"refusal": "No."}])), {})
    assert (completion.text, completion.reasoning.text, completion.reasoning.sealed) == ("No.", "Hm.", {})


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "function"]), inner),
    max_leaves=3,
)
KINDS = ("message", "function_call", "reasoning")


@settings(max_examples=50, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(ANYTHING, ANYTHING, ANYTHING)
def test_any_field_may_hold_anything(a, b, c):
    body = reply(a, b, {"id": c, "function": {"name": a, "arguments": b}}, usage={"prompt_tokens": c, "cost": a})
    items = [{"type": kind, "content": a, "summary": b, "call_id": c, "arguments": b, "phase": c} for kind in KINDS]
    for read in (Chat().read(body, {}), Responses().read(response(a, *items, usage=b, incomplete_details=c), {})):
        said = {"text": read.text, "calls": read.calls, "reasoning": read.reasoning.text}
        event = ModelReplied(attempt=1, step=1, model="m", usage=read.usage, **said)
        assert codec.decode(codec.encode(event)) == event
