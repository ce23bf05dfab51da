"""Polite requests to the configured hosts, and to no others."""

import asyncio
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar, cast
from urllib.parse import urljoin

import httpx2
import tenacity
from pydantic import BaseModel, ValidationError

from kfc_crash.decoding import decode
from kfc_llm.transport import retry_after
from kfc_runtime.bodies import ACCEPTED, BadBody, read_body
from kfc_runtime.proxies import Proxy, proxy_for, route_to
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_scraper.records import first_problem
from kfc_scraper.settings import GOOGLE_MIRROR, PUBLIC, ScraperSettings, Site
from kfc_text import decoding
from kfc_text.showing import one_line, readable
from kfc_workspace.remotes import is_public_linux

MAX_BYTES = 64 << 20
TRIES = 6
FIRST_PAUSE = 2.0
LONGEST_PAUSE = 900.0
REQUEST_SECONDS = 300
REDIRECTS = 5
SYZBOT_INTERVAL = 4.0
OTHER_INTERVAL = 1.5
GIT_REFS = "/info/refs?service=git-upload-pack"
USER_AGENT = "kfc-scraper/1 (Kernel Fault Corrector)"

_PAGE = re.compile(rb"\s*(?:\xef\xbb\xbf)?\s*<(?:!doctype html|!--|html|head|body|script|meta|title)", re.I)
_CHALLENGE = re.compile(rb"anubis|not a (?:ro)?bot|captcha|challenge|just a moment", re.I)
_RATE_WINDOW = re.compile(rb"requests per (\d{1,6}) seconds")

Model = TypeVar("Model", bound=BaseModel)


class SourceError(InfrastructureError):
    """The site as a whole is of no use just now."""


class ChangedFormat(SourceError):
    def __init__(self, url: str, problem: str) -> None:
        super().__init__(f"changed format at {url}: {one_line(problem, 200)}")


class Unreadable(InfrastructureError):
    """One document cannot be had, though others of its site may."""

    def __init__(self, message: str, body: bytes = b"") -> None:
        super().__init__(message)
        self.body = body


class ForeignLink(BadInput):
    def __init__(self, url: str) -> None:
        super().__init__(f"{one_line(url, 200)} is not on a configured host; KFC_SCRAPER_HOSTS can add one")


class _Setback(Exception):
    def __init__(self, problem: str, pause: float) -> None:
        super().__init__(problem)
        self.pause = pause


@dataclass(frozen=True)
class Page:
    url: str
    """After redirects."""
    body: bytes


@dataclass
class _Pace:
    interval: float
    next_at: float = 0.0


class Web:
    def __init__(
        self, settings: ScraperSettings, source: Site, progress: Callable[[str], None] = lambda line: None
    ) -> None:
        self.sites = settings.sites(source)
        self.base = self.sites[source]
        self._settings, self._progress = settings, progress
        self._hosts = settings.scraper_hosts.lower().replace(",", " ").split()
        self._may_go_public = self.base == PUBLIC[source] or self.sites.get("git") == PUBLIC["git"]
        self._paces: dict[bytes, _Pace] = {}
        self._clients: dict[Proxy | None, httpx2.AsyncClient] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for client in self._clients.values():
            await client.aclose()

    def resolve(self, link: str) -> str:
        """The URL to ask for. A link to a public site leads to its mirror, if one is set."""
        try:
            url = self.base + link if link.startswith("/") and not link.startswith("//") else urljoin(self.base, link)
            target = httpx2.URL(url)
        except (ValueError, httpx2.InvalidURL):
            raise ForeignLink(link) from None
        for site, mirror in self.sites.items():
            if target.scheme in ("http", "https", "git") and target.netloc == httpx2.URL(PUBLIC[site]).netloc:
                return mirror + target.raw_path.decode()
        mirror = self.sites.get("git", PUBLIC["git"])
        if mirror != PUBLIC["git"] and url.startswith(f"{GOOGLE_MIRROR}/") and target.host not in self._hosts:
            return mirror + target.raw_path.decode()
        return self._checked(url)

    async def page(self, link: str, headers: dict[str, str] | None = None) -> Page:
        url = self.resolve(link)
        for _ in range(REDIRECTS + 1):
            response, body = await self._patiently(url, headers)
            if not response.has_redirect_location:
                return _accepted(url, response, body)
            url = self._checked(str(response.url.join(response.headers["location"])))
        raise SourceError(f"{self.resolve(link)} redirects more than {REDIRECTS} times")

    async def text(self, link: str) -> str:
        page = await self.page(link)
        try:
            return decode(page.body, MAX_BYTES)
        except BadInput as error:
            raise Unreadable(f"cannot read {page.url}: {error}") from None

    async def json(self, link: str, model: type[Model]) -> Model:
        page = await self.page(link)
        try:
            return model.model_validate_json(decoding.decode(page.body, "replace"))
        except ValidationError as error:
            raise ChangedFormat(page.url, first_problem(error)) from None

    def _checked(self, url: str) -> str:
        target = httpx2.URL(url)
        origins = {(each.scheme, each.netloc) for each in map(httpx2.URL, self.sites.values())}
        known = (target.scheme, target.netloc) in origins or target.netloc.decode() in self._hosts
        # syzbot also tests trees on hosts where anyone can publish, so only those trees are taken from there.
        known |= self._may_go_public and is_public_linux(url.removesuffix(GIT_REFS))
        if not known or target.userinfo or target.scheme not in ("http", "https"):
            raise ForeignLink(url)
        return url

    async def _patiently(self, url: str, headers: dict[str, str] | None) -> tuple[httpx2.Response, bytes]:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_Setback),
            wait=lambda state: _setback(state).pause,
            stop=lambda state: state.attempt_number == TRIES or state.upcoming_sleep > LONGEST_PAUSE,
            before_sleep=lambda state: self._progress(
                f"{url}: {_setback(state)}; trying again in {state.upcoming_sleep:.0f} s"
            ),
            reraise=True,
        )

        async def attempt() -> tuple[httpx2.Response, bytes]:
            return await self._once(url, headers, retrying.statistics["attempt_number"])

        try:
            return await retrying(attempt)
        except _Setback as last:
            raise SourceError(f"{url} failed: {last}; try again in {last.pause:.0f} s or later") from None

    async def _once(self, url: str, headers: dict[str, str] | None, tries: int) -> tuple[httpx2.Response, bytes]:
        pace, pause = self._pace(url), FIRST_PAUSE * 2 ** (tries - 1)
        await asyncio.sleep(max(pace.next_at - time.monotonic(), 0))
        try:
            async with asyncio.timeout(REQUEST_SECONDS), self._client(url).stream("GET", url, headers=headers) as reply:
                body = await read_body(reply.aiter_raw(), reply.headers.get("content-encoding", ""), MAX_BYTES, url)
            if (reply.status_code != 429 and not reply.is_server_error) or _is_challenge(body):
                return reply, body
            problem = f"HTTP {reply.status_code}{route_to(url)}"
            if reply.status_code == 429:
                problem += " (rate limit)"
                pace.interval = min(pace.interval * 1.5, max(pace.interval, 60))
            window = _RATE_WINDOW.search(body)
            raise _Setback(problem, retry_after(reply.headers) or max(pause, float(window[1]) if window else 0))
        except BadBody as error:
            raise Unreadable(str(error)) from None
        except (httpx2.HTTPError, TimeoutError) as error:
            problem = (one_line(str(error)) or "no answer in time") + route_to(url)
            if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError) and tries > 1:
                raise SourceError(f"cannot reach {url}: {problem}") from None
            raise _Setback(problem, pause) from None
        finally:
            pace.next_at = time.monotonic() + pace.interval

    def _client(self, url: str) -> httpx2.AsyncClient:
        if (proxy := proxy_for(url)) not in self._clients:
            self._clients[proxy] = httpx2.AsyncClient(
                headers={"User-Agent": USER_AGENT, **ACCEPTED},
                timeout=httpx2.Timeout(60, connect=10),
                transport=httpx2.AsyncHTTPTransport(proxy=proxy.url if proxy else None),
            )
        return self._clients[proxy]

    def _pace(self, url: str) -> _Pace:
        interval = self._settings.scraper_interval
        if interval is None:
            interval = SYZBOT_INTERVAL if url.startswith(self.sites.get("syzbot", PUBLIC["syzbot"])) else OTHER_INTERVAL
        return self._paces.setdefault(httpx2.URL(url).netloc, _Pace(interval))


def _setback(state: tenacity.RetryCallState) -> _Setback:
    return cast(_Setback, state.outcome and state.outcome.exception())


def _is_challenge(body: bytes) -> bool:
    return bool(_PAGE.match(body) and _CHALLENGE.search(body))


def _accepted(url: str, response: httpx2.Response, body: bytes) -> Page:
    """Nothing that we ask for is a web page."""
    if _is_challenge(body):
        raise SourceError(f"{url} answered with a bot challenge page; use a mirror, or `kfcctl history import`")
    if response.status_code in (404, 410):
        raise Unreadable(f"{url} was not found (HTTP {response.status_code})", body)
    if not response.is_success:
        said = one_line(re.sub(r"<[^<>]*>", " ", readable(body[:2000])), 160)
        refusal = Unreadable if response.status_code in (400, 401) else SourceError
        raise refusal(f"{url}{route_to(url)} refused the request: HTTP {response.status_code} {said}".rstrip())
    if _PAGE.match(body):
        raise ChangedFormat(url, "it is a web page, perhaps a challenge or a login form")
    return Page(url, body)
