"""Sending the demo's kernel tree through a NATS server to a worker with an empty cache, against tar and gzip."""

import asyncio
import multiprocessing
import os
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.resident import peak_mib
from kfc_bus.connection import connect
from kfc_schemas.sizes import MIB
from kfc_schemas.values import Source
from kfc_workspace.files import scratch_folder
from kfc_workspace.shipping import shipped
from kfc_workspace.trees import TreeStore
from tests.support import lab
from tests.support.nats_server import NatsServer


def run() -> Iterator[Figure]:
    tree = lab.lab().tree
    # A new process for each step, so that its peak memory is its own.
    steps = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with scratch_folder(lab.CACHE / "benchmarks") as scratch, NatsServer(scratch / "nats") as server, steps:
        source = asyncio.run(TreeStore(scratch / "client").snapshot(str(tree)))
        started = time.monotonic()
        subprocess.run(["tar", "-cf", scratch / "plain.tar.gz", "-I", "gzip -1", "-C", tree, "."], check=True)
        plain = time.monotonic() - started
        sent, upload, client_peak = steps.submit(_step, server.url, scratch / "client", source).result()
        _, again, _ = steps.submit(_step, server.url, scratch / "client", source).result()
        _, rebuild, worker_peak = steps.submit(_step, server.url, scratch / "worker", sent).result()
    assert sent.parcel
    yield Figure("Size of the kernel's upload", sum(piece.size for piece in sent.parcel.pieces) / MIB, "MiB")
    yield Figure("Upload", upload, "s")
    yield Figure("Upload, against `tar | gzip -1` to a local file", upload / plain, "x")
    yield Figure("Submitting the same tree again", again, "s")
    yield Figure("Rebuilding it on a new worker", rebuild, "s")
    yield Figure("Peak memory of the client", client_peak, "MiB", at_most=400)
    yield Figure("Peak memory of the worker", worker_peak, "MiB", at_most=400)


def _step(url: str, cache: Path, source: Source) -> tuple[Source, float, float]:
    """Sends a tree, or opens one that was sent. Also returns the seconds, and the peak memory in MiB."""

    async def step() -> Source:
        async with connect(url) as bus:
            if source.parcel:
                await TreeStore(cache).open(source, bus.blobs)
            return await shipped(cache, source, bus.blobs, lambda line: None)

    started = time.monotonic()
    result = asyncio.run(step())
    return result, time.monotonic() - started, peak_mib(os.getpid())
