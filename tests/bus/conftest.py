import pytest

from kfc_bus.connection import connect
from kfc_schemas.address import SUBMISSION, Entry
from tests.support.memory import MemoryBlobs, submission
from tests.support.nats_server import NatsServer, hurry


@pytest.fixture
def server(tmp_path):
    with NatsServer(tmp_path / "store") as running:
        yield running


@pytest.fixture
def hurried(monkeypatch):
    """For a test that takes the server away."""
    hurry(monkeypatch)


@pytest.fixture
async def bus(server):
    async with connect(server.url) as connected:
        yield connected


@pytest.fixture
def submit(bus):
    async def submit(job="j1"):
        assert await bus.log.append(job, Entry(SUBMISSION, submission(MemoryBlobs())))
        return await bus.log.job(job)

    return submit
