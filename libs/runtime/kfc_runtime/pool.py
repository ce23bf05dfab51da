"""A process for each core, for a command whose work is in Python."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor

_MAX_PROCESSES = 8


@contextlib.contextmanager
def forked_pool() -> Iterator[Executor | None]:
    """Enter it before any thread starts. There is none on one core, or where the system gives no semaphores.

    A process that was spawned would import from the current folder, which may be someone else's.
    """
    count, pool = min(len(os.sched_getaffinity(0)), _MAX_PROCESSES), None
    if count > 1:
        with contextlib.suppress(OSError, NotImplementedError):
            pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _follow_parent)
    try:
        if pool:
            # The first task forks them all.
            pool.submit(int)
        yield pool
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """It alone answers Ctrl-C, and takes us with it even if it is killed."""

    def outlive_nobody() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=outlive_nobody, daemon=True).start()
