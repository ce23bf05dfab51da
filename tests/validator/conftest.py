import asyncio

import pytest

from kfc_validator.kernel.bench import Bench
from tests.support import lab
from tests.validator.jobs import Job


@pytest.fixture(scope="session")
def job():
    """A job on the lab's kernel whose baseline is measured."""

    async def with_baseline():
        regression = lab.lab().regression.read_bytes()
        job = await Job.on_lab(regression=regression)
        await job.baseline()
        return job

    return asyncio.run(with_baseline())


@pytest.fixture(scope="session")
def kernel(tmp_path_factory):
    """The bench, the lab's base build and the set-up of its guests."""

    async def prepare():
        job = await Job.on_lab()
        bench = Bench(lab.home(tmp_path_factory.mktemp("home")))
        return bench, *await bench.prepare(job.work())

    return asyncio.run(prepare())
