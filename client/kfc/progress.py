"""What the library has to tell a person. It goes to whoever listens in this context, and else nowhere."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

Listener = Callable[[str], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextlib.contextmanager
def reporting_to(show: Listener | None) -> Iterator[None]:
    token = _listener.set(show)
    try:
        yield
    finally:
        _listener.reset(token)


def listener() -> Listener:
    """For a thread that does not inherit this context."""
    return _listener.get() or (lambda line: None)


def activity(line: str) -> None:
    """What is going on now. The next line replaces it."""
    listener()(line)


def note(line: str) -> None:
    # The bus is slow to load, and triage has no other use for it.
    from kfc_bus.progress import Notice

    activity(Notice(line))
