import asyncio
import os
import pickle

import pytest

from kfc_runtime.locks import locked
from kfc_validator.kernel.bench import Bench
from tests.support import lab
from tests.validator.jobs import Job


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """A job on the lab's kernel whose baseline is measured, once for all workers of a run."""
    own = tmp_path_factory.getbasetemp()
    shared = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "lab-job"

    async def with_baseline():
        async with locked(shared.with_suffix(".lock")):
            if not shared.exists():
                job = await Job.on_lab(regression=lab.lab().regression.read_bytes(), reuse=False)
                await job.baseline()
                # A first build's lines carry its forecast, which does not pickle.
                job.progress[:] = map(str, job.progress)
                shared.write_bytes(pickle.dumps(job))
        return pickle.loads(shared.read_bytes())

    return asyncio.run(with_baseline())


@pytest.fixture(scope="session")
def kernel(tmp_path_factory):
    """The bench, the lab's base build and the set-up of its guests."""

    async def prepare():
        job = await Job.on_lab()
        bench = Bench(lab.home(tmp_path_factory.mktemp("home")))
        return bench, *await bench.prepare(job.work())

    return asyncio.run(prepare())
