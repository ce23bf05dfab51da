"""What the library has to tell a person. It goes to whoever listens in this context, and else nowhere."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from kfc_bus.progress import Notice

Listener = Callable[[str], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextlib.contextmanager
def reporting_to(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def activity(line: str) -> None:
    """What is going on now. The next line replaces it."""
    if listener := _listener.get():
        listener(line)


def note(line: str) -> None:
    activity(Notice(line))
