"""`export`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kfc_schemas.errors import BadInput
from kfcctl.commands import options as opt
from kfcctl.render.terminal import note, say, say_json


class Format(StrEnum):
    artifacts = "artifacts"
    sft = "sft"
    rl = "rl"
    mail = "mail"


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    job: opt.JobId,
    more: Annotated[
        list[str] | None,
        typer.Argument(metavar="[JOB]...", help="For sft and rl, which also take `all` and `bench:NAME` as a JOB."),
    ] = None,
    format: Annotated[
        Format,
        typer.Option(
            help="artifacts: a folder of results, diffs, prompts and logs. mail: a patch for `git am`. "
            "sft, rl: Parquet for training."
        ),
    ] = Format.artifacts,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="PATH", help="Where to write. [default: kfc-JOB]")
    ] = None,
    json: opt.Json = False,
) -> None:
    """Write a job out as files."""
    from kfcctl.running import run

    if format in (Format.sft, Format.rl):
        from kfc_bench.training import parquet

        run(parquet.export(format.value, [job, *(more or ())], output, json))
    if more:
        raise BadInput(f"--format {format.value} takes one job")
    run((_mail if format is Format.mail else _artifacts)(job, output, json))


async def _artifacts(job_text: str, folder: Path | None, as_json: bool) -> None:
    from kfc import artifacts
    from kfc.session import open_session
    from kfcctl.results import Delivery, chosen_patch

    async with open_session() as session:
        job = await session.find(job_text)
        folder = folder or Path(f"kfc-{job.id}")
        Delivery(results=folder).check(job.spec.source.origin, job.spec.target)
        await artifacts.write(session, job, await chosen_patch(session, job), folder)
    if as_json:
        say_json({"job": job.id, "format": "artifacts", "output": str(folder)})
    else:
        say(str(folder))


async def _mail(job_text: str, file: Path | None, as_json: bool) -> None:
    from kfc.mail import wire
    from kfc.mail.exporting import draft_of
    from kfc.session import open_session
    from kfcctl.results import Delivery

    to_stdout = str(file) == "-"
    if to_stdout and as_json:
        raise BadInput("--json and --output - both need standard output")
    async with open_session() as session:
        job = await session.find(job_text)
        file = file or Path(f"kfc-{job.id}.patch")
        if not to_stdout:
            Delivery(output=file).check(job.spec.source.origin, job.spec.target)
        chosen, draft = await draft_of(session, job)
    (sys.stdout.buffer.write if to_stdout else file.write_bytes)(wire.as_bytes(draft.mail))
    reminder = "Nothing was sent. Read the patch, and sign it off yourself if you stand behind it."
    note("\n".join([*draft.cautions, reminder]))
    if as_json:
        outcome = {"verdict": chosen.outcome.verdict, "flags": chosen.flags, "notes": draft.cautions}
        say_json({"job": job.id, "format": "mail", "output": str(file), **outcome})
    elif not to_stdout:
        say(str(file))
