import asyncio
import contextlib

import httpx
import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from kfc_bus.catalog import open_catalog
from kfc_bus.connection import connect
from kfc_dashboard import server as web
from kfc_dashboard.app import create_app
from kfc_dashboard.sources import Connection, Sources
from kfc_runtime.process import require_program
from kfc_schemas.errors import BadInput
from kfcctl.render.events import describe
from tests.bus.conftest import server

__all__ = ["server"]

PATIENCE_MS = 120_000

# A module's tests share one browser, which belongs to one loop.
in_shared_loop = pytest_asyncio.fixture(loop_scope="module")


@pytest.fixture
def token():
    return "sesame"


@in_shared_loop
async def bus(server):
    async with connect(server.url) as connected:
        yield connected


@in_shared_loop
async def url(server, token):
    async def mail(job):
        raise BadInput(f"{job.spec.source.origin} is gone")

    @contextlib.asynccontextmanager
    async def sources():
        async with connect(server.url) as bus:
            with open_catalog(bus, None) as catalog:
                yield Sources(bus, catalog, lambda job, status: status, describe, mail)

    connection = Connection(sources)
    with web.listen("127.0.0.1", 0, token) as listener:
        async with connection.kept():
            address = web.url_of(listener)
            serving = asyncio.create_task(web.serve(create_app(connection, token), listener))
            yield address
            serving.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await serving


@in_shared_loop
async def http(url, token):
    async with httpx.AsyncClient(base_url=url, timeout=100, trust_env=False) as client:
        await client.get("/healthz", params={"token": token})
        yield client


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    """Debian's Chromium, which can reach only loopback."""
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(
            executable_path=require_program("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
            timeout=3 * PATIENCE_MS,
        )
        yield launched
        await launched.close()


@in_shared_loop
async def page(browser, url, token):
    """A script error or a breach of the policy fails the test."""
    problems = []
    opened = await browser.new_page(color_scheme="light")
    opened.set_default_timeout(PATIENCE_MS)
    opened.on("pageerror", problems.append)
    opened.on("console", lambda said: said.text.startswith("Failed to load") or problems.append(said.text))
    await opened.context.request.get(f"{url}healthz?token={token}")
    yield opened
    await opened.close()
    assert problems == []
