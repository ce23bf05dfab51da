import gzip
import json

import pytest

from kfc_llm.client import check_endpoint
from kfc_llm.endpoint import Endpoint
from kfc_llm.settings import ModelSettings
from kfc_schemas.errors import InfrastructureError
from tests.llm.test_client import complete
from tests.support.model_server import Response, reply
from tests.support.nats_server import free_port

GZIP = {"Content-Encoding": "gzip"}
LONG = json.dumps(reply("x" * 20_000)).encode()


@pytest.fixture(autouse=True)
def _no_exemptions(monkeypatch):
    monkeypatch.setenv("no_proxy", "elsewhere.test")


@pytest.mark.parametrize("answer", [Response(200, LONG), Response(500, LONG), Response(200, gzip.compress(LONG), GZIP)])
async def test_a_reply_past_the_limit_is_not_read(serve, monkeypatch, answer):
    monkeypatch.setattr(Endpoint, "reply_limit", 10 << 10)
    serve(lambda request: answer)
    with pytest.raises(InfrastructureError, match="the reply is larger than the limit of 10 KiB"):
        await complete()


async def test_a_reply_in_gzip_is_read(serve):
    serve([Response(200, gzip.compress(LONG), GZIP)])
    assert len((await complete()).text) == 20_000


async def test_a_request_goes_through_the_proxy(serve, monkeypatch):
    proxy = serve([reply("Hi")]).env["OPENAI_BASE_URL"].removesuffix("/v1")
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{free_port()}/v1")
    monkeypatch.setenv("http_proxy", proxy)
    assert (await complete()).text == "Hi"


@pytest.mark.parametrize("scheme", ["http", "socks5h"])
async def test_a_dead_proxy_is_named_without_its_password(serve, monkeypatch, scheme):
    serve()
    monkeypatch.setenv("http_proxy", f"{scheme}://me:secret@127.0.0.1:{(port := free_port())}")
    with pytest.raises(InfrastructureError, match=f"the proxy {scheme}://127.0.0.1:{port} of http_proxy"):
        await check_endpoint(ModelSettings.load())
    monkeypatch.setenv("no_proxy", "127.0.0.0/8")
    assert await check_endpoint(ModelSettings.load())
