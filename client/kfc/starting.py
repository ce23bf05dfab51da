"""A job with a seat to take is started in the background, and `kfcctl tool last` follows at once."""

from typing import IO

from kfc_runtime.home import Home
from kfc_runtime.locks import locked, try_lock

_LOCK = "owners/starting.lock"
_held: list[IO[bytes]] = []


def begin() -> None:
    """Call this before the slow imports."""
    _held.extend(filter(None, [try_lock(Home.from_settings().state / _LOCK, shared=True)]))


def end() -> None:
    while _held:
        _held.pop().close()


async def others_submitted(home: Home) -> None:
    async with locked(home.state / _LOCK):
        pass
