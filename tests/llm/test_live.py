"""Against a server that is not ours: `KFC_LIVE_MODEL_URL=URL KFC_LIVE_MODEL=NAME pytest -m live_model`."""

import os

import pytest

from kfc_llm.client import PROBE_TOOL, ModelClient, check_endpoint
from kfc_llm.prompts import ModelMessage, Prompt, ToolMessage, UserMessage, question
from kfc_llm.replies import Completion
from kfc_llm.settings import ModelSettings
from kfc_schemas import events as ev
from kfc_schemas.spec import Limits
from kfc_schemas.values import Call
from tests.agent.world import World

pytestmark = [pytest.mark.live_model, pytest.mark.timeout(1800)]


@pytest.fixture(autouse=True)
def _live_endpoint(_own_settings, monkeypatch):
    assert os.environ.get("KFC_LIVE_MODEL_URL"), "set KFC_LIVE_MODEL_URL, such as http://127.0.0.1:8000/v1"
    monkeypatch.setenv("OPENAI_BASE_URL", os.environ["KFC_LIVE_MODEL_URL"])
    monkeypatch.setenv("OPENAI_API_KEY", os.environ.get("KFC_LIVE_MODEL_KEY", ""))
    monkeypatch.setenv("KFC_MODEL_PROTOCOL", os.environ.get("KFC_LIVE_MODEL_PROTOCOL", "auto"))
    monkeypatch.setenv("KFC_MODEL", os.environ.get("KFC_LIVE_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct"))


async def complete(prompt):
    client = ModelClient(ModelSettings.load())
    try:
        return await client.complete(prompt)
    finally:
        await client.close()


async def test_the_endpoint_passes_the_check_and_completes_a_chat():
    settings = ModelSettings.load()
    wire = await check_endpoint(settings)
    completion = await complete(question("Be brief.", "Say hello."))
    print(wire, completion)
    assert (wire.model, bool(completion.text.strip())) == (settings.model, True)
    assert completion.usage.output_tokens > 0


async def test_the_endpoint_takes_a_call_and_its_result():
    """A small model may never make a call of its own."""
    call = Call(name=PROBE_TOOL.name, arguments='{"text": "hello"}', id="k00001c00")
    messages = (UserMessage("Note a greeting."), ModelMessage("I will.", (call,)), ToolMessage(call.id, "Noted."))
    completion = await complete(Prompt("Be brief.", messages, (PROBE_TOOL,), continued=True))
    print(completion)
    assert isinstance(completion, Completion)
    assert completion.text.strip() or completion.calls


async def test_the_loop_runs_to_a_clean_end_on_a_bug_that_is_not_there():
    world = await World(limits=Limits(steps=3)).run()
    for turn in world.job.attempt(1).turns:
        print(turn.request.mode, turn.reply)
    print(world.job.end)
    assert isinstance(world.job.end, ev.JobFinished)
    assert (world.job.end.verdict, world.job.steps > 0) == ("no-patch", True)
