"""`export`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kfc_schemas.errors import BadInput
from kfcctl import groups
from kfcctl.commands import options as opt
from kfcctl.render.terminal import answer, note
from kfcctl.results import Delivery, check_writable

if TYPE_CHECKING:
    from kfc.session import Session
    from kfc_schemas.job import Job


def register(app: typer.Typer) -> None:
    groups.add(app, export)


async def export(
    job: opt.JobId,
    more: Annotated[
        list[str] | None,
        typer.Argument(metavar="[JOB]...", help="For sft and rl, which also take `all` and `bench:NAME` as a JOB."),
    ] = None,
    format: Annotated[
        Literal["artifacts", "sft", "rl", "mail"],
        typer.Option(
            help="artifacts: a folder of results, diffs, prompts and logs. mail: a patch for `git am`. "
            "sft, rl: Parquet for training."
        ),
    ] = "artifacts",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="PATH", help="Where to write. [default: kfc-JOB]")
    ] = None,
    json: opt.Json = False,
) -> None:
    """Write a job out as files."""
    from kfc.session import open_session

    is_for_training = format in ("sft", "rl")
    if more and not is_for_training:
        raise BadInput(f"--format {format} takes one job")
    is_printed = format == "mail" and str(output) == "-"
    if is_printed and json:
        raise BadInput("--json and --output - both need standard output")
    async with open_session() as session:
        if is_for_training:
            output = output or Path(f"kfc-{format}.parquet")
            details = await _write_table(session, format, [job, *(more or ())], output)
        else:
            found = await session.find(job)
            output = output or Path(f"kfc-{found.id}.patch" if format == "mail" else f"kfc-{found.id}")
            details = await (_write_mail if format == "mail" else _write_artifacts)(session, found, output)
    if not is_printed:
        answer(json, {"format": format, "output": str(output), **details}, str(output))


async def _write_table(session: "Session", format: str, names: list[str], file: Path) -> dict[str, object]:
    from kfc_bench.training import parquet
    from kfc_schemas.wording import counted

    check_writable(file)
    rows, left_out = await parquet.write(session, format, names, file)
    note(f"Wrote {counted(rows, 'row')}" + (f"; left out: {parquet.reasons(left_out)}" if left_out else ""))
    return {"rows": rows, "left_out": left_out}


async def _write_artifacts(session: "Session", job: "Job", folder: Path) -> dict[str, object]:
    from kfc import artifacts

    Delivery(results=folder).check(job.spec.source.origin, job.spec.target)
    await artifacts.write(session, job, await session.patch_of(job), folder)
    return {"job": job.id}


async def _write_mail(session: "Session", job: "Job", file: Path) -> dict[str, object]:
    from kfc.mail.exporting import draft_of

    if str(file) != "-":
        Delivery(output=file).check(job.spec.source.origin, job.spec.target)
    draft = await draft_of(session, job)
    (sys.stdout.buffer.write if str(file) == "-" else file.write_bytes)(draft.data)
    reminder = "Nothing was sent. Read the patch, and sign it off yourself if you stand behind it."
    note("\n".join([*draft.cautions, reminder]))
    assert job.chosen
    return {"job": job.id, "verdict": job.chosen.outcome.verdict, "flags": job.chosen.flags, "notes": draft.cautions}
