"""Commands that hand over what a job has found."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kfc_schemas.errors import BadInput
from kfcctl import groups
from kfcctl.commands import options as opt
from kfcctl.render.terminal import answer, note
from kfcctl.results import check_writable

if TYPE_CHECKING:
    from kfc.session import Session
    from kfc_schemas.job import Job

_SUFFIXES = {"mail": ".patch", "junit": ".xml", "markdown": ".md"}


def register(app: typer.Typer) -> None:
    groups.add(app, apply)
    groups.add(app, export)


async def apply(
    job: opt.JobId,
    commit: Annotated[bool, typer.Option("--commit", help="Also commit it, and nothing else.")] = False,
    flagged: Annotated[bool, typer.Option("--flagged", help="Even if it is flagged: you have reviewed it.")] = False,
    merge: Annotated[bool, typer.Option("--merge", help="Even if the tree has moved on since it was judged.")] = False,
    json: opt.Json = False,
) -> None:
    """Apply a job's patch to its tree, if it passed. All files change or none."""
    from kfc.result import Result
    from kfc.session import open_session

    async with open_session() as session:
        result = await Result.of(session, await session.find(job))
        made = await result.commit(flagged=flagged, merge=merge) if commit else None
        changed = bool(made) if commit else await result.apply(flagged=flagged, merge=merge)
    tree = result.state.spec.source.origin
    done = f"Committed the patch in {tree} as {made:.12}" if made else f"Applied the patch to {tree}"
    facts = {"job": result.job, "tree": tree, "changed": changed, "commit": made}
    answer(json, facts, done if changed else f"{tree} already has the patch, and is unchanged")


async def export(
    job: opt.JobId,
    more: Annotated[
        list[str] | None,
        typer.Argument(metavar="[JOB]...", help="For sft and rl, which also take `all` and `bench:NAME` as a JOB."),
    ] = None,
    format: Annotated[
        Literal["artifacts", "mail", "junit", "markdown", "sft", "rl"] | None,
        typer.Option(
            help="artifacts: a folder of results, diffs, prompts and logs. mail: a patch for `git am`. "
            "junit, markdown: reports for CI. sft, rl: Parquet for training. "
            "[default: by the output's .patch, .xml or .md, else artifacts]"
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="PATH", help="Where to write. [default: kfc-JOB]")
    ] = None,
    json: opt.Json = False,
) -> None:
    """Write a job out as files."""
    from kfc.session import open_session

    implied = next((name for name, end in _SUFFIXES.items() if output and output.suffix == end), "artifacts")
    kind = str(format or implied)
    is_for_training = kind in ("sft", "rl")
    if more and not is_for_training:
        raise BadInput(f"--format {kind} takes one job")
    is_printed = kind in _SUFFIXES and str(output) == "-"
    if is_printed and json:
        raise BadInput("--json and --output - both need standard output")
    async with open_session() as session:
        if is_for_training:
            output = output or Path(f"kfc-{kind}.parquet")
            details = await _write_table(session, kind, [job, *(more or ())], output)
        else:
            found = await session.find(job)
            output = output or Path(f"kfc-{found.id}{_SUFFIXES.get(kind, '')}")
            if kind == "artifacts":
                details = await _write_artifacts(session, found, output)
            elif kind == "mail":
                details = await _write_mail(session, found, output)
            else:
                details = await _write_report(session, found, kind, output)
    if not is_printed:
        answer(json, {"format": kind, "output": str(output), **details}, str(output))


async def _write_table(session: "Session", format: str, names: list[str], file: Path) -> dict[str, object]:
    from kfc_bench.training import parquet
    from kfc_schemas.wording import counted

    check_writable(file)
    rows, left_out = await parquet.write(session, format, names, file)
    note(f"Wrote {counted(rows, 'row')}" + (f"; left out: {parquet.reasons(left_out)}" if left_out else ""))
    return {"rows": rows, "left_out": left_out}


async def _write_artifacts(session: "Session", job: "Job", folder: Path) -> dict[str, object]:
    from kfc import artifacts

    artifacts.check_folder(folder)
    if folder.resolve().is_relative_to(job.spec.source.origin) and job.spec.target.kind == "project":
        artifacts.set_apart(folder)
    await artifacts.write(session, job, await session.patch_of(job), folder)
    return {"job": job.id}


async def _write_report(session: "Session", job: "Job", kind: str, file: Path) -> dict[str, object]:
    from kfc.result import Result

    result = await Result.of(session, job)
    _put((result.junit() if kind == "junit" else result.markdown()).encode(), file)
    return {"job": job.id, "verdict": result.verdict, "flags": result.flags}


def _put(data: bytes, file: Path) -> None:
    if str(file) == "-":
        sys.stdout.buffer.write(data)
    else:
        check_writable(file)
        file.write_bytes(data)


async def _write_mail(session: "Session", job: "Job", file: Path) -> dict[str, object]:
    from kfc.mail.exporting import draft_of

    draft = await draft_of(session, job)
    _put(draft.data, file)
    reminder = "Nothing was sent. Read the patch, and sign it off yourself if you stand behind it."
    note("\n".join([*draft.cautions, reminder]))
    assert job.chosen
    return {"job": job.id, "verdict": job.chosen.outcome.verdict, "flags": job.chosen.flags, "notes": draft.cautions}
