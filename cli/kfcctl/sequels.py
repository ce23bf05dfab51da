"""Following a backport or a revision, and writing its mails."""

import asyncio
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from kfc import Client, Kernel, Project, Repair, Result, artifacts, backporting, revising
from kfc.inputs import Contents, File
from kfc.mail.exporting import draft_of
from kfc.progress import reporting_to
from kfc.reports import backports
from kfc.session import JOB_ID
from kfc_schemas.earlier import Revision
from kfc_schemas.errors import BadInput
from kfc_schemas.sizes import MAX_FILE_BYTES
from kfcctl import exits
from kfcctl.failures import error_fields
from kfcctl.following import show_events
from kfcctl.render.live import LiveView
from kfcctl.render.terminal import answer, note
from kfcctl.results import exit_status
from kfcctl.targets import EffortOptions, KernelOptions, ProjectOptions, target_of

_UNSENT = "Nothing was sent. Read each mail, and sign it off yourself if you stand behind it."
_WORST_FIRST = (exits.INFRASTRUCTURE, exits.BAD_INPUT, exits.OTHER_VERDICT, exits.FLAGGED, exits.DONE)


async def backport(
    fix: str,
    trees: Sequence[str],
    kernel: KernelOptions,
    project: ProjectOptions,
    task: Repair,
    repository: str | None,
    upstream: str | None,
    folder: Path | None,
    as_json: bool,
) -> int:
    artifacts.check_folder(folder or Path())
    async with Client() as client:
        given, target = await fix_and_target(client, fix, kernel, project)
        with LiveView() as view, reporting_to(view.progress):
            jobs = await backporting.submit(client, given, trees, target, task, repository, upstream)
            try:
                async for job in backporting.turns(client, jobs):
                    state = await job.state()
                    await show_events(job, view, state.first_seq if trees else state.last_seq)
                    await job.stop()
            except asyncio.CancelledError:
                note(f"Nothing is lost; continue with: kfcctl backport {jobs[0]}")
                raise
        table = await backporting.table_of(await client.session(), jobs)
        mails: dict[str, str] = {}
        for row in (row for row in table.rows if row.is_fixed):
            stem = re.sub(r"[^\w.-]+", "-", Path(row.tree).name).strip(".-")[-80:] or row.job
            is_taken = any(Path(each).stem == stem for each in mails.values())
            file = _made(folder, jobs[0]) / f"{stem}{f'-{row.job}' if is_taken else ''}.patch"
            mails[row.tree] = await _write_mail(client, table.results[row.tree], file, f"{row.tree}: ")
    if mails:
        note(_UNSENT)
    statuses = [
        exits.DONE if row.fix == "not needed" else exit_status(table.results[row.tree].state) for row in table.rows
    ]
    status = min(statuses, key=_WORST_FIRST.index)
    failed = [f"{tree}: {each.reason}" for tree, each in table.results.items() if each.status == "failed"]
    rows = [{**msgspec.to_builtins(row), "mail": mails.get(row.tree)} for row in table.rows]
    answer(as_json, {"trees": rows} | error_fields(status, "; ".join(failed)), backports.as_text(table.rows, mails))
    return status


async def fix_and_target(
    client: Client, fix: str, kernel: KernelOptions, project: ProjectOptions
) -> tuple[str | File, Kernel | Project]:
    """A job says which kind of target the options are for."""
    if fix == "-" or not JOB_ID.fullmatch(fix) or Path(fix).is_file():
        return _file(Path(fix)), target_of("", kernel, project, is_kernel=False)
    job = await (await client.job(fix)).state()
    return job.id, target_of("", kernel, project, is_kernel=job.spec.target.kind == "kernel")


async def revise(
    job_text: str,
    review: Sequence[Path],
    effort: EffortOptions,
    task: Repair,
    in_reply_to: str | None,
    folder: Path | None,
    as_json: bool,
) -> int:
    artifacts.check_folder(folder or Path())
    async with Client() as client:
        before = await (await client.job(job_text)).state()
        if not (review or isinstance(before.earlier, Revision)):
            raise BadInput("give --review a thread, a mail or a file of comments")
        with LiveView() as view, reporting_to(view.progress):
            if review:
                target = (Kernel if before.spec.target.kind == "kernel" else Project)(**vars(effort))
                job = await revising.submit(client, before.id, list(map(_file, review)), target, task, in_reply_to)
            else:
                job = await client.resume(before.id)
            try:
                await show_events(job, view, 0 if review else before.last_seq)
            except asyncio.CancelledError:
                note(f"Nothing is lost; continue with: kfcctl revise {job.id}")
                raise
        await job.stop()
        result = await job.result()
        mail, replies = None, []
        if result.patch and isinstance(revision := result.state.earlier, Revision):
            folder = _made(folder, job.id)
            mail = await _write_mail(client, result, folder / f"v{revision.version}.patch")
            for number, draft in (await result.replies()).items():
                (file := folder / f"v{revision.version - 1}-reply-{number}.eml").write_bytes(draft)
                replies.append(str(file))
            note(_UNSENT)
    files = [*(f"{'Mail':<11} {each}" for each in filter(None, [mail])), *(f"{'Reply':<11} {each}" for each in replies)]
    answer(as_json, result.as_json() | {"mail": mail, "replies": replies}, result.text(), *files)
    return exit_status(result.state)


def _file(path: Path) -> File:
    return Contents.named("-", sys.stdin.buffer.read(MAX_FILE_BYTES + 1)) if path == Path("-") else path


def _made(folder: Path | None, job: str) -> Path:
    """The default may lie within the project."""
    place = folder or Path(f"kfc-{job}")
    if not (folder or place.exists()):
        artifacts.set_apart(place)
    place.mkdir(parents=True, exist_ok=True)
    return place


async def _write_mail(client: Client, result: Result, file: Path, heading: str = "") -> str:
    draft = await draft_of(await client.session(), result.state)
    file.write_bytes(draft.data)
    for caution in draft.cautions:
        note(heading + caution)
    return str(file)
