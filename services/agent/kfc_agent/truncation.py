"""Noticing a server that cuts a request to fit its context, and says nothing. Its count of tokens gives it away.

That is only a warning, as some servers leave their cached tokens out of the count.
"""

import json

from kfc_agent.conversation import prompt_for
from kfc_llm.prompts import Prompt
from kfc_schemas.events import ModelRequested
from kfc_schemas.job import Job

MOST_CHARS_PER_TOKEN = 8
"""Twice as many as prose has."""
SMALLEST_CONTEXT = 256
"""A server that reports fewer tokens is counting something else."""
SURE_GROWTH_CHARS = 1000


def warning(job: Job, request: ModelRequested, tokens: int) -> str:
    """Once in an attempt."""
    turns = job.attempt(request.attempt).turns
    if tokens < SMALLEST_CONTEXT or any(turn.reply.warning for turn in turns):
        return ""
    chars = _chars(prompt_for(job, request))
    has_stalled = any(
        tokens <= last.reply.usage.input_tokens and chars - _chars(prompt_for(job, last.request)) >= SURE_GROWTH_CHARS
        for last in turns[-1:]
        if (last.request.mode, last.request.compaction) == (request.mode, request.compaction)
    )
    if chars <= tokens * MOST_CHARS_PER_TOKEN and not has_stalled:
        return ""
    return (
        f"the server counted only {tokens:,} tokens in {chars:,} characters, so it may be dropping the task; "
        "raise its context (for Ollama, OLLAMA_CONTEXT_LENGTH), and keep --context-tokens below that"
    )


def _chars(prompt: Prompt) -> int:
    """Without reasoning, which a chat template may leave out."""
    tools = sum(len(tool.description) + len(json.dumps(tool.parameters)) for tool in prompt.tools)
    return len(prompt.system) + tools + sum(len(message.text) for message in prompt.messages)
