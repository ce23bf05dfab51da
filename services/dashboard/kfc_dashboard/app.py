"""The routes. They only read."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import get_args
from urllib.parse import urlencode

import msgspec
import nats.errors
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from kfc_bus.catalog import JobFilter
from kfc_dashboard import guard
from kfc_dashboard.files import saved_as, text_of
from kfc_dashboard.job_page import JobPage
from kfc_dashboard.pages import render, warm_up
from kfc_dashboard.records import History
from kfc_dashboard.sources import Connection
from kfc_schemas import backports, codec
from kfc_schemas.earlier import Backport
from kfc_schemas.errors import InfrastructureError, KfcError
from kfc_schemas.job import Job, Status
from kfc_schemas.values import Verdict

PAGE_SIZE = 50

_SECONDS_BETWEEN_REDRAWS = 5
"""Of a running job that logs nothing, whose timeline still grows."""
_REFUSAL = "Open the address that `kfcctl dashboard` printed, or give the token as the password or as a bearer token.\n"
_CHOICES = {"status": get_args(Status), "verdict": tuple(map(str, Verdict)), "target": ("kernel", "project")}


def create_app(connection: Connection, token: str) -> FastAPI:
    assert token
    warm_up()
    app = FastAPI(openapi_url=None)
    routes = _Routes(connection, token)
    for path, route in (
        ("/", routes.jobs),
        ("/jobs/{job}", routes.job),
        ("/jobs/{job}/events", routes.events),
        ("/jobs/{job}/events/{seq}", routes.event),
        ("/jobs/{job}/mail", routes.mail),
        ("/jobs/{job}/objects/{digest}", routes.blob),
        ("/jobs/{job}/objects/{digest}/{name}", routes.download),
        ("/jobs/{job}/view/{digest}/{name}", routes.view),
        ("/healthz", routes.health),
    ):
        app.add_api_route(path, route, methods=["GET", "HEAD"])
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (HTTPException, RequestValidationError, InfrastructureError, nats.errors.Error):
        app.add_exception_handler(kind, _problem)
    app.middleware("http")(routes.guarded)
    return app


class _Routes:
    def __init__(self, connection: Connection, token: str) -> None:
        self._connection = connection
        self._token = token
        self._composing = asyncio.Lock()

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
        return PlainTextResponse("ok\n") if self._connection.is_up else PlainTextResponse("no NATS server\n", 503)

    async def jobs(self, request: Request, q: str = "", before: int | None = None) -> Response:
        chosen = {name: request.query_params.get(name, "") for name in _CHOICES}
        for name, value in chosen.items():
            if value and value not in _CHOICES[name]:
                raise HTTPException(400, f"The {name} should be one of {', '.join(_CHOICES[name])}.")
        reader, text = self._connection.reader, q.strip()
        wanted = JobFilter(
            status=chosen["status"] or None, verdict=chosen["verdict"] or None, target=chosen["target"] or None
        )
        page = await reader.sources.catalog.page(replace(wanted, text=text), before=before, limit=PAGE_SIZE)
        if text and not page.total:
            page = await reader.sources.catalog.page(replace(wanted, id_prefix=text), before=before, limit=PAGE_SIZE)
        rows = [(each, reader.sources.status(each.job, each.status), reader.doings(each.job)) for each in page.jobs]
        filters = {name: value for name, value in {"q": text, **chosen}.items() if value}
        version = _digest((rows, page.total))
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
        state, history = await self._find(job)
        if state.id != job:
            return RedirectResponse(f"/jobs/{state.id}")
        reader, now = self._connection.reader, time.time()
        status, doings = reader.sources.status(job, state.status), reader.doings(job)
        siblings = state.earlier.siblings if isinstance(state.earlier, Backport) else ()
        trees = [sibling for each in siblings if (sibling := (await reader.histories.of(each)).job)]
        rows = backports.table(trees, reader.sources.status)
        ticking = status == "running" and (now // _SECONDS_BETWEEN_REDRAWS, doings)
        version = _digest((state.last_seq, status, ticking, rows))
        if unchanged := _unchanged(request, version):
            return unchanged
        page = JobPage(state, tuple(history.records), history.objects, status, now, doings, rows)
        await reader.histories.fetch(history, page.wanted_objects)
        return await _page("job", version=version, page=page, job=state)

    async def events(self, request: Request, job: str) -> Response:
        state, history = await self._find(job)
        if state.id != job:
            return RedirectResponse(f"/jobs/{state.id}/events")
        version, describe = str(state.last_seq), self._connection.reader.sources.describe
        return _unchanged(request, version) or await _page(
            "events", version=version, job=state, records=tuple(history.records), describe=describe
        )

    async def event(self, job: str, seq: int) -> Response:
        state, history = await self._find(job)
        record = next((record for record in history.records if record.seq == seq), None)
        if record is None:
            span = f"Its events have numbers from {state.first_seq} to {state.last_seq}."
            raise HTTPException(404, f"Job {state.id} has no event {seq}. {span}")
        return Response(msgspec.json.format(codec.encode(record.event)), media_type="application/json")

    async def blob(self, job: str, digest: str) -> Response:
        """Byte for byte, so that a diff can go straight to `git apply`."""
        return PlainTextResponse((await self._object(job, digest))[1])

    async def download(self, job: str, digest: str, name: str) -> Response:
        """The link gives the name, since the same bytes can be the console of several runs."""
        state, data = await self._object(job, digest)
        return _attachment(state, name, data)

    async def view(self, job: str, digest: str, name: str) -> Response:
        state, data = await self._object(job, digest)
        text = await asyncio.to_thread(text_of, name, data)
        return await _page("text", version="", job=state, digest=digest, name=name, size=len(data), text=text)

    async def mail(self, job: str) -> Response:
        state, _ = await self._find(job)
        compose = self._connection.reader.sources.mail
        try:
            # It may have to fetch a kernel tree.
            async with self._composing:
                mail = await compose(state)
        except KfcError as error:
            raise HTTPException(409, f"There is no mail: {error}.") from None
        subject = state.chosen and state.chosen.patch.subject
        return _attachment(state, f"{subject or state.title or 'mail'}.patch", mail)

    async def _object(self, job: str, digest: str) -> tuple[Job, bytes]:
        state, history = await self._find(job)
        blob = history.blob(digest)
        if blob is None:
            raise HTTPException(404, f"Job {state.id} has no object {digest}.")
        return state, await self._connection.reader.sources.bus.blobs.get(blob)

    async def _find(self, text: str) -> tuple[Job, History]:
        """By id, by the start of one job's id, or `last`."""
        reader = self._connection.reader
        history = await reader.histories.of(text)
        if history.job is None:
            page = await reader.sources.catalog.page(JobFilter(id_prefix="" if text == "last" else text), limit=1)
            if page.total > 1 and text != "last":
                raise HTTPException(404, f"{page.total} jobs start with {text}.")
            if page.jobs:
                history = await reader.histories.of(page.jobs[0].job)
        if history.job is None:
            raise HTTPException(404, f"There is no job {text}.")
        return history.job, history


async def _page(template: str, **values: object) -> Response:
    return HTMLResponse(await asyncio.to_thread(render, template, **values))


def _attachment(job: Job, name: str, data: bytes) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{saved_as(job.id, name, data)}"'}
    # To the name of a text/plain, a browser may add `.txt`.
    return Response(data, headers=headers, media_type="application/octet-stream")


def _digest(shown: object) -> str:
    return hashlib.sha256(repr(shown).encode()).hexdigest()[:16]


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
