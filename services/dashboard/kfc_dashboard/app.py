"""The routes. They only read."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args
from urllib.parse import urlencode

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from kfc_bus.catalog import Catalog, JobFilter
from kfc_bus.connection import Bus
from kfc_dashboard import guard
from kfc_dashboard.job_page import JobPage
from kfc_dashboard.pages import compile_templates, render
from kfc_dashboard.records import Histories, History
from kfc_schemas import codec
from kfc_schemas.address import Record
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.job import Status
from kfc_schemas.values import Verdict

PAGE_SIZE = 50

_SECONDS_BETWEEN_REDRAWS = 5
"""Of a running job that logs nothing, whose timeline still grows."""
_REFUSAL = "Open the address that `kfcctl dashboard` printed, or give the token as the password or as a bearer token.\n"
_CHOICES = {"status": get_args(Status), "verdict": tuple(map(str, Verdict)), "target": ("kernel", "project")}


@dataclass(frozen=True)
class Sources:
    bus: Bus
    catalog: Catalog
    status: Callable[[str, str], str]
    """Given a job and its status in the log, which cannot tell that an embedded job was interrupted."""
    describe: Callable[[Record], str]
    """An event as the line that `kfcctl log` prints."""


def create_app(sources: Sources, token: str) -> FastAPI:
    assert token
    compile_templates()
    app = FastAPI(openapi_url=None)
    routes = _Routes(sources, token)
    for path, route in (
        ("/", routes.jobs),
        ("/jobs/{job}", routes.job),
        ("/jobs/{job}/events/{seq}", routes.event),
        ("/jobs/{job}/objects/{digest}", routes.blob),
        ("/healthz", routes.health),
    ):
        app.add_api_route(path, route, methods=["GET", "HEAD"])
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (HTTPException, RequestValidationError, InfrastructureError):
        app.add_exception_handler(kind, _problem)
    app.middleware("http")(routes.guarded)
    return app


class _Routes:
    def __init__(self, sources: Sources, token: str) -> None:
        self._sources = sources
        self._token = token
        self._histories = Histories(sources.bus)

    async def guarded(self, request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        # Dashboards on two ports of one host must not overwrite each other's cookie.
        name, cookie = f"kfc-{request.scope['server'][1]}", guard.cookie_for(self._token)
        in_address = guard.is_same(request.query_params.get("token", ""), self._token)
        in_cookie = guard.is_same(request.cookies.get(name, ""), cookie)
        # The scope's path, since `request.url` is put together from the Host header.
        is_public = request.scope["path"] == "/healthz"
        if is_public or in_address or in_cookie or guard.has_token(request.headers, self._token):
            response = await answer(request)
        else:
            response = PlainTextResponse(_REFUSAL, 401, {"WWW-Authenticate": 'Basic realm="KFC", charset="UTF-8"'})
        if in_address:
            response.set_cookie(name, cookie, httponly=True)
        response.headers.update(guard.HEADERS)
        return response

    async def health(self) -> Response:
        return PlainTextResponse("ok\n") if self._connected else PlainTextResponse("no NATS server\n", 503)

    async def jobs(self, request: Request, q: str = "", before: int | None = None) -> Response:
        chosen = {name: request.query_params.get(name, "") for name in _CHOICES}
        for name, value in chosen.items():
            if value and value not in _CHOICES[name]:
                raise HTTPException(400, f"The {name} should be one of {', '.join(_CHOICES[name])}.")
        self._require_log()
        text = q.strip()
        wanted = JobFilter(
            status=chosen["status"] or None, verdict=chosen["verdict"] or None, target=chosen["target"] or None
        )
        page = await self._sources.catalog.page(replace(wanted, text=text), before=before, limit=PAGE_SIZE)
        if text and not page.total:
            page = await self._sources.catalog.page(replace(wanted, id_prefix=text), before=before, limit=PAGE_SIZE)
        rows = [(summary, self._sources.status(summary.job, summary.status)) for summary in page.jobs]
        filters = {name: value for name, value in {"q": text, **chosen}.items() if value}
        version = hashlib.sha256(repr((rows, page.total)).encode()).hexdigest()[:16]
        return _unchanged(request, version) or HTMLResponse(
            render(
                "jobs",
                version=version,
                rows=rows,
                total=page.total,
                filters=filters,
                choices=_CHOICES,
                newest=None if before is None else f"/?{urlencode(filters)}",
                older=page.older and f"/?{urlencode({**filters, 'before': page.older})}",
            )
        )

    async def job(self, request: Request, job: str) -> Response:
        history = await self._history(job)
        if history.job is None:
            return RedirectResponse(f"/jobs/{await self._meant_by(job)}")
        status, now = self._sources.status(job, history.job.status), time.time()
        version = f"{history.job.last_seq}-{status}-{now // _SECONDS_BETWEEN_REDRAWS if status == 'running' else 0:.0f}"
        if unchanged := _unchanged(request, version):
            return unchanged
        page = JobPage(history.job, tuple(history.records), history.objects, status, now)
        await self._histories.fetch(history, page.wanted_objects)
        values = {"version": version, "page": page, "job": page.job, "describe": self._sources.describe}
        return HTMLResponse(await asyncio.to_thread(render, "job", **values))

    async def event(self, job: str, seq: int) -> Response:
        history = await self._history(job)
        record = next((record for record in history.records if record.seq == seq), None)
        if record is None:
            raise HTTPException(404, f"Job {job} has no event {seq}.")
        return Response(msgspec.json.format(codec.encode(record.event)), media_type="application/json")

    async def blob(self, job: str, digest: str) -> Response:
        """Byte for byte, so that a diff can go straight to `git apply`."""
        blob = (await self._history(job)).blob(digest)
        if blob is None:
            raise HTTPException(404, f"Job {job} has no object {digest}.")
        return PlainTextResponse(await self._sources.bus.blobs.get(blob))

    @property
    def _connected(self) -> bool:
        return self._sources.bus.client.is_connected

    def _require_log(self) -> None:
        """A read would wait half a minute for the server to come back."""
        if not self._connected:
            raise InfrastructureError("the NATS server cannot be reached")

    async def _history(self, job: str) -> History:
        self._require_log()
        return await self._histories.of(job)

    async def _meant_by(self, text: str) -> str:
        """`last`, or the start of one job's id."""
        page = await self._sources.catalog.page(JobFilter(id_prefix="" if text == "last" else text), limit=1)
        if not page.jobs or page.jobs[0].job == text:
            raise HTTPException(404, f"There is no job {text}.")
        if page.total > 1 and text != "last":
            raise HTTPException(404, f"{page.total} jobs start with {text}.")
        return page.jobs[0].job


def _unchanged(request: Request, version: str) -> Response | None:
    """With no content type, a browser would try to read the empty answer as XML."""
    return HTMLResponse(status_code=304) if request.headers.get("if-none-match") == f'"{version}"' else None


def _problem(_request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status, message = 400, f"{error.errors()[0]['loc'][-1]}: {error.errors()[0]['msg']}."
    else:
        status, message = 503, f"The log cannot be read: {error}."
    # Only an outage passes by itself, so only its page keeps asking.
    return HTMLResponse(render("problem", version="outage" if status == 503 else "", message=message), status)
