"""What `jobs`, `show` and `log` do."""

import dataclasses
import json
import sys
from collections.abc import AsyncIterator, Iterator
from typing import Any

import msgspec

from kfc.session import Session, open_session
from kfc_bus import presence
from kfc_bus.catalog import JobFilter
from kfc_schemas.errors import BadInput
from kfc_schemas.summary import JobSummary
from kfc_schemas.values import Blob
from kfc_schemas.wording import cost, iso_time, local_time
from kfc_text.showing import one_line, readable
from kfcctl.render import events, outcome
from kfcctl.render.terminal import note, say, say_json
from kfcctl.results import chosen_patch, for_users_files

_ROW = "{:<10}  {:<19}  {:<8}  {:<15}  {:>5}  {:>7}  {}".format
_LINES_AT_ONCE = 500


async def list_jobs(limit: int | None, as_json: bool, wanted: JobFilter | None = None) -> None:
    wanted = wanted or JobFilter()
    lines: list[str] = []
    listed = False
    async with open_session() as session:
        async for summary, status in _listed(session, wanted, limit):
            if len(lines) >= _LINES_AT_ONCE:
                say("\n".join(lines))
                lines.clear()
            if not listed and not as_json:
                lines.append(_ROW("JOB", "SUBMITTED", "TASK", "STATE", "STEPS", "COST", "CRASH"))
            lines.append((_json_line if as_json else _table_line)(summary, status))
            listed = True
    if listed:
        say("\n".join(lines))
    elif not as_json:
        note("No jobs yet. `kfcctl demo` runs one." if wanted == JobFilter() else "No job matches.")


async def _listed(session: Session, wanted: JobFilter, limit: int | None) -> AsyncIterator[tuple[JobSummary, str]]:
    with session.catalog() as catalog:
        if session.embedded and wanted.status in ("running", "interrupted"):
            # The log calls both running.
            unended = catalog.each(dataclasses.replace(wanted, status="running"))
            matches = [each async for each in unended if session.status(each.job, each.status) == wanted.status]
            for summary in matches[-limit if limit else 0 :]:
                yield summary, wanted.status
        else:
            async for summary in catalog.each(wanted, newest=limit):
                yield summary, session.status(summary.job, summary.status)


def _json_line(summary: JobSummary, status: str) -> str:
    fields = {**msgspec.structs.asdict(summary), "status": status, "submitted_at": iso_time(summary.submitted_at)}
    line = msgspec.json.format(msgspec.json.encode(fields), indent=0).decode()
    # `json` is slower, but escapes all that could steer a terminal.
    return line if line.isascii() and line.isprintable() else json.dumps(json.loads(line))


def _table_line(s: JobSummary, status: str) -> str:
    state = (s.verdict or status) + (" (flagged)" if s.flags and s.verdict and s.verdict.passed else "")
    return _ROW(s.job, local_time(s.submitted_at), s.task, state, s.steps, cost(s.usage), one_line(s.title or "-"))


async def show(job_text: str, as_json: bool) -> None:
    async with open_session() as session:
        job = await session.find(job_text)
        status, patch = session.status(job.id, job.status), await chosen_patch(session, job)
        missing = [] if session.embedded else await presence.missing_services(session.bus.client, job)
    if as_json:
        say_json(outcome.as_json(job, status, patch) | ({"missing_services": missing} if missing else {}))
    else:
        say("\n".join([outcome.as_text(job, status, patch), *map(presence.complaint, missing)]))


async def show_bytes(job_text: str, digest: str | None) -> None:
    """Print the blob with this digest, or the chosen patch."""
    async with open_session() as session:
        job = await session.find(job_text)
        data = await (_blob(session, job.id, digest) if digest else chosen_patch(session, job))
    if data is None:
        raise BadInput(f"job {job.id} has no patch")
    data = data if digest else for_users_files(job, data)
    if sys.stdout.isatty():
        say(readable(data))
    else:
        sys.stdout.buffer.write(data)


async def print_log(job_text: str, as_json: bool) -> None:
    async with open_session() as session:
        job = await session.find(job_text)
        records = [record async for record in session.bus.log.read(job.id)]
    for record in records:
        if as_json:
            say_json(events.as_json(record))
        else:
            say(f"{local_time(record.at)}  {type(record.event).__name__:<22}  {events.describe(record)}".rstrip())


async def _blob(session: Session, job_id: str, digest: str) -> bytes:
    named = {blob async for record in session.bus.log.read(job_id) for blob in _blobs_in(record.event)}
    matches = [blob for blob in named if blob.digest.startswith(digest)]
    if len(matches) != 1:
        raise BadInput(f"{len(matches)} of job {job_id}'s objects have a digest that starts with {digest}")
    return await session.bus.blobs.get(matches[0])


def _blobs_in(value: Any) -> Iterator[Blob]:
    if isinstance(value, Blob):
        yield value
    elif isinstance(value, msgspec.Struct | tuple):
        for part in value if isinstance(value, tuple) else msgspec.structs.astuple(value):
            yield from _blobs_in(part)
