"""What `jobs`, `show`, `log` and `replay` do."""

import json
import os
import sys
from pathlib import Path

import msgspec

from kfc.result import Result
from kfc.session import open_session
from kfc_bus import presence
from kfc_bus.catalog import JobFilter
from kfc_schemas.errors import BadInput
from kfc_schemas.summary import JobSummary
from kfc_schemas.wording import cost, iso_time, local_time
from kfc_text.showing import one_line, readable
from kfcctl.render import events
from kfcctl.render.terminal import answer, note, say, say_json

_ROW = "{:<10}  {:<19}  {:<9}  {:<15}  {:>5}  {:>7}  {}".format
_LINES_AT_ONCE = 500
_ALL = JobFilter()


async def list_jobs(limit: int | None, as_json: bool, wanted: JobFilter = _ALL) -> None:
    # Looking for plugins reads the metadata of every installed package, and our settings use none.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    lines: list[str] = []
    listed = False
    async with open_session() as session:
        async for summary in session.listed(wanted, limit):
            if len(lines) >= _LINES_AT_ONCE:
                say("\n".join(lines))
                lines.clear()
            if not listed and not as_json:
                lines.append(_ROW("JOB", "SUBMITTED", "TASK", "STATE", "STEPS", "COST", "CRASH"))
            lines.append((_json_line if as_json else _table_line)(summary))
            listed = True
    if listed:
        say("\n".join(lines))
    elif not as_json:
        note("No jobs yet. `kfcctl demo` runs one." if wanted == _ALL else "No job matches.")


def _json_line(summary: JobSummary) -> str:
    fields = {**msgspec.structs.asdict(summary), "submitted_at": iso_time(summary.submitted_at)}
    line = msgspec.json.format(msgspec.json.encode(fields), indent=0).decode()
    # `json` is slower, but escapes all that could steer a terminal.
    return line if line.isascii() and line.isprintable() else json.dumps(json.loads(line))


def _table_line(s: JobSummary) -> str:
    state = (s.verdict or s.status) + (" (flagged)" if s.flags and s.verdict and s.verdict.passed else "")
    return _ROW(s.job, local_time(s.submitted_at), s.task, state, s.steps, cost(s.usage), one_line(s.title or "-"))


async def show(job_text: str, as_json: bool) -> None:
    async with open_session() as session:
        job = await session.find(job_text)
        result = await Result.of(session, job)
        missing = [] if session.embedded else await presence.missing_services(session.bus.client, job)
    facts = result.as_json() | ({"missing_services": missing} if missing else {})
    answer(as_json, facts, result.text(), *map(presence.complaint, missing))


async def show_bytes(job_text: str, digest: str | None) -> None:
    """Print the blob with this digest, or the chosen patch."""
    from kfc_schemas.intake import blobs_in

    async with open_session() as session:
        job = await session.find(job_text)
        if digest:
            named = {blob for record in await session.bus.log.read_all(job.id) for blob in blobs_in(record.event)}
            matches = [blob for blob in named if blob.digest.startswith(digest)]
            if len(matches) != 1:
                raise BadInput(f"{len(matches)} of job {job.id}'s objects have a digest that starts with {digest}")
            data = await session.bus.blobs.get(matches[0])
        else:
            data = (await Result.of(session, job)).unmasked_patch()
    if sys.stdout.isatty():
        say(readable(data))
    else:
        sys.stdout.buffer.write(data)


async def print_log(job_text: str, as_json: bool) -> None:
    from kfc.artifacts import record_as_json

    async with open_session() as session:
        job = await session.find(job_text)
        records = await session.bus.log.read_all(job.id)
    for record in records:
        if as_json:
            say_json(record_as_json(record))
        else:
            say(f"{local_time(record.at)}  {type(record.event).__name__:<22}  {events.describe(record)}".rstrip())


async def replay(job_text: str, request: str | None, file: Path | None, as_json: bool) -> None:
    from kfc.replaying import request_of, trajectory_of

    async with open_session() as session:
        job = await session.find(job_text)
        if request:
            say_json(await request_of(session, job, request))
        elif file:
            file.write_bytes(msgspec.json.format(msgspec.json.encode(trajectory_of(job))) + b"\n")
            note(f"Wrote the trajectory to {file}")
        else:
            if not as_json:
                say("\n".join(events.transcript(job)))
            await show(job.id, as_json)
