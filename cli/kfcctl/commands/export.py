"""`export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kfc_schemas.errors import BadInput
from kfcctl.commands import options as opt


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
    from kfc.mail.exporting import export_mail
    from kfcctl import exporting
    from kfcctl.running import run

    if format in (Format.sft, Format.rl):
        from kfc_bench.training import parquet

        run(parquet.export(format.value, [job, *(more or ())], output, json))
    if more:
        raise BadInput(f"--format {format.value} takes one job")
    writers = {Format.artifacts: exporting.export_artifacts, Format.mail: export_mail}
    run(writers[format](job, output, json))
