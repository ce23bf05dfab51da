import contextlib

import pytest

from kfc_llm import retries
from tests.support.model_server import ModelServer


@pytest.fixture
def serve(monkeypatch):
    """Start a scripted server, and make it the configured endpoint."""
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.001)
    with contextlib.ExitStack() as servers:

        def serve(script=(), **options):
            server = servers.enter_context(ModelServer(script, **options))
            for name, value in server.env.items():
                monkeypatch.setenv(name, value)
            return server

        yield serve
