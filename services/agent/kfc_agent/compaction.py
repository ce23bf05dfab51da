"""Keeping a request within the model's context.

Any change to an earlier message costs the provider's cache. So nothing changes until the history reaches its
ceiling, and then it is cut to half of that.
"""

import json
from bisect import bisect_left
from collections.abc import Callable

from msgspec.structs import replace

from kfc_agent.conversation import ELIDED_CHARS, prompt_for
from kfc_llm.protocols import write_request
from kfc_llm.replies import BYTES_PER_TOKEN
from kfc_schemas.events import Compaction, ModelRequested
from kfc_schemas.job import Job
from kfc_schemas.spec import Limits

OUTPUT_CHARS = (None, 8000, 4000, 2000, 1000, 500, ELIDED_CHARS)
SHARE_OF_REFUSED = 0.75
"""After an overflow, the ceiling is this share of the history that was refused."""


def fit(job: Job, limits: Limits, request: ModelRequested) -> ModelRequested | None:
    """The request with its compaction, or None when it cannot be made smaller than one that overflowed."""
    attempt = job.attempt(request.attempt)
    turns = len(attempt.turns)
    overflowed = [refusal.request for refusal in attempt.refusals if refusal.reply.kind == "context-overflow"]
    opening = _size(job, replace(request, step=1))

    def history(compaction: Compaction) -> int:
        return _size(job, replace(request, compaction=compaction)) - opening

    ceiling = min(
        [limits.context_tokens * BYTES_PER_TOKEN - opening]
        + [int((_size(job, refused) - opening) * SHARE_OF_REFUSED) for refused in overflowed]
    )
    compaction = attempt.turns[-1].request.compaction if turns else Compaction()
    if turns and history(compaction) > ceiling:
        compaction = _shrink(compaction, turns, history, ceiling // 2)
    refused_now = [_size(job, refused) for refused in overflowed if refused.step == request.step]
    if refused_now and opening + history(compaction) >= min(refused_now):
        return None
    return replace(request, compaction=compaction)


def _shrink(start: Compaction, turns: int, size: Callable[[Compaction], int], target: int) -> Compaction:
    """Elide old turns, then drop them. The newest turn stays, clipped only if it would crowd out the rest."""
    older = turns - 1
    output_chars = next(
        (chars for chars in OUTPUT_CHARS if size(Compaction(dropped=older, output_chars=chars)) <= target * 0.75),
        OUTPUT_CHARS[-1],
    )
    clipped = replace(start, output_chars=output_chars)
    elided = replace(clipped, elided=_least(start.elided, older, lambda n: size(replace(clipped, elided=n)) <= target))
    return replace(elided, dropped=_least(start.dropped, older, lambda n: size(replace(elided, dropped=n)) <= target))


def _least(low: int, high: int, is_enough: Callable[[int], bool]) -> int:
    """The least count from `low` that is enough, or else `high`."""
    return low + bisect_left(range(low, high), True, key=is_enough)


def _size(job: Job, request: ModelRequested) -> int:
    return len(json.dumps(write_request(prompt_for(job, request), job.wire)))
