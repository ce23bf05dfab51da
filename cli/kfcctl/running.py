"""From a coroutine to an exit status."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any, NoReturn, TypeVar

from kfc.progress import reporting_to
from kfc.wiring import PROGRAM
from kfc_bus.progress import Notice
from kfcctl import exits
from kfcctl.render.terminal import note

T = TypeVar("T")


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    with reporting_to(lambda line: note(line) if isinstance(line, Notice) else None):
        return asyncio.run(work)


def run(command: Coroutine[Any, Any, int | None]) -> NoReturn:
    import typer

    raise typer.Exit(status_after(command))


def status_after(command: Coroutine[Any, Any, int | None]) -> int:
    """Run a command to its exit status. A signal cancels it once, so that it always gets to clean up."""

    async def interruptible() -> int | None:
        PROGRAM.set("kfcctl")
        task = asyncio.ensure_future(command)
        for sig in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Under nohup, SIGHUP is ignored on purpose.
            if sig != signal.SIGHUP or signal.getsignal(sig) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(sig, lambda: task.cancelling() or task.cancel())
        try:
            return await task
        except asyncio.CancelledError:
            return exits.INTERRUPTED

    return wait_for(interruptible()) or exits.DONE
