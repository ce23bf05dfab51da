"""What carries `openai`'s requests: through the proxy that curl would take, and with a limit on each reply."""

import contextlib

import httpx2
import openai

from kfc_runtime.bodies import read_body
from kfc_runtime.proxies import proxy_for

_PROXY_WANTS_LOGIN = 407


class Carrier(httpx2.AsyncBaseTransport):
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._routes: dict[str | None, httpx2.AsyncHTTPTransport] = {}

    def route(self, url: str) -> httpx2.AsyncHTTPTransport:
        proxy = proxy_for(url)
        via = proxy.url if proxy else None
        if via not in self._routes:
            self._routes[via] = httpx2.AsyncHTTPTransport(proxy=via, limits=openai.DEFAULT_CONNECTION_LIMITS)
        return self._routes[via]

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await self.route(str(request.url)).handle_async_request(request)
        async with contextlib.aclosing(response):
            if response.status_code == _PROXY_WANTS_LOGIN:
                raise httpx2.ProxyError("the proxy wants a user and password in its URL (HTTP 407)")
            encoding = response.headers.pop("content-encoding", "")
            body = await read_body(response.aiter_raw(), encoding, self._limit, "the reply")
        return httpx2.Response(response.status_code, headers=response.headers, content=body)

    async def aclose(self) -> None:
        for route in self._routes.values():
            await route.aclose()
