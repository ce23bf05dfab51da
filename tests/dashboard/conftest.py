import asyncio
import contextlib

import httpx
import pytest
from playwright.async_api import async_playwright, expect

from kfc_bus.catalog import open_catalog
from kfc_dashboard import server as web
from kfc_dashboard.app import Sources, create_app
from kfc_runtime.process import require_program
from kfcctl.render.events import describe
from tests.bus.conftest import bus, server

__all__ = ["bus", "server"]

PATIENCE_MS = 120_000


@pytest.fixture
def token():
    return "sesame"


@pytest.fixture
async def url(bus, token):
    with web.listen("127.0.0.1", 0, token) as listener, open_catalog(bus, None) as catalog:
        app = create_app(Sources(bus, catalog, lambda job, status: status, describe), token)
        address = web.url_of(listener)
        serving = asyncio.create_task(web.serve(app, listener))
        yield address
        serving.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await serving


@pytest.fixture
async def http(url, token):
    async with httpx.AsyncClient(base_url=url, timeout=100, trust_env=False) as client:
        await client.get("/healthz", params={"token": token})
        yield client


@pytest.fixture
async def page(url, token):
    """Debian's Chromium, which can reach only loopback. A script error or a breach of the policy fails the test."""
    expect.set_options(timeout=PATIENCE_MS)
    problems = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=require_program("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
            timeout=3 * PATIENCE_MS,
        )
        opened = await browser.new_page(color_scheme="light")
        opened.set_default_timeout(PATIENCE_MS)
        opened.on("pageerror", problems.append)
        opened.on("console", lambda said: said.text.startswith("Failed to load") or problems.append(said.text))
        await opened.goto(f"{url}?token={token}")
        yield opened
        await browser.close()
    assert problems == []
