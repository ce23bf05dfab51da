"""Trying again after a setback."""

import random
from collections.abc import Awaitable, Callable
from dataclasses import replace

import tenacity

from kfc_llm.complaints import Complaint
from kfc_llm.replies import Completion

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30.0


async def persist(
    attempt: Callable[[], Awaitable[Completion | Complaint]],
    is_setback: Callable[[Complaint], bool],
    retries: int,
    longest_pause: Callable[[], float] = lambda: float("inf"),
    progress: Callable[[str], None] = lambda line: None,
) -> Completion | Complaint:
    """A setback is returned once the retries are spent, or the next would have to wait for too long."""
    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_result(lambda outcome: isinstance(outcome, Complaint) and is_setback(outcome)),
        wait=_pause,
        stop=lambda state: state.attempt_number > retries or state.upcoming_sleep > longest_pause(),
        before_sleep=lambda state: progress(
            f"model: {_setback(state).summary}; trying again in {state.upcoming_sleep:.0f} s"
        ),
        retry_error_callback=_setback,
    )
    return await retrying(attempt)


def _setback(state: tenacity.RetryCallState) -> Complaint:
    assert state.outcome
    setback: Complaint = state.outcome.result()
    return replace(setback, tries=state.attempt_number)


def _pause(state: tenacity.RetryCallState) -> float:
    """Jitter keeps parallel attempts from coming back together."""
    asked = _setback(state).answer.retry_after
    growing = tenacity.wait_exponential(FIRST_PAUSE, LONGEST_PAUSE)
    return growing(state) * random.uniform(1, 1.25) if asked is None else asked
