"""Trying again after a setback."""

import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import tenacity

T = TypeVar("T")

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30.0


@dataclass(frozen=True)
class Setback:
    message: str
    retry_after: float | None = None
    tries: int = 1


async def persist(
    attempt: Callable[[], Awaitable[T | Setback]],
    retries: int,
    longest_pause: Callable[[], float] = lambda: float("inf"),
    progress: Callable[[str], None] = lambda line: None,
) -> T | Setback:
    """The last setback, once the retries are spent or the next would have to wait for too long."""
    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_result(lambda outcome: isinstance(outcome, Setback)),
        wait=_pause,
        stop=lambda state: state.attempt_number > retries or state.upcoming_sleep > longest_pause(),
        before_sleep=lambda state: progress(
            f"model: {_setback(state).message}; trying again in {state.upcoming_sleep:.0f} s"
        ),
        retry_error_callback=_setback,
    )
    return await retrying(attempt)


def _setback(state: tenacity.RetryCallState) -> Setback:
    assert state.outcome
    setback: Setback = state.outcome.result()
    return replace(setback, tries=state.attempt_number)


def _pause(state: tenacity.RetryCallState) -> float:
    """Jitter keeps parallel attempts from coming back together."""
    asked = _setback(state).retry_after
    growing = tenacity.wait_exponential(FIRST_PAUSE, LONGEST_PAUSE)
    return growing(state) * random.uniform(1, 1.25) if asked is None else asked
