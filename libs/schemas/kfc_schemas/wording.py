"""Numbers as people read them."""

from datetime import datetime

from kfc_schemas.values import SEARCH, Usage


def cost(usage: Usage) -> str:
    if usage.dollars is None:
        return "unknown"
    return f"${usage.dollars:.4f}" if 0 < usage.dollars < 0.01 else f"${usage.dollars:.2f}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def seat_name(attempt: int) -> str:
    if attempt == SEARCH:
        return "search"
    return f"challenge {-attempt}" if attempt < 0 else f"attempt {attempt}"


def spending(steps: int, usage: Usage) -> str:
    return f"{counted(steps, 'step')}, {usage.tokens:,} tokens, cost {cost(usage)}"


def stopwatch(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}:{rest:02}"


def local_time(at: float) -> str:
    return datetime.fromtimestamp(at).isoformat(" ", "seconds")


def iso_time(at: float) -> str:
    return datetime.fromtimestamp(at).astimezone().isoformat(timespec="milliseconds")
