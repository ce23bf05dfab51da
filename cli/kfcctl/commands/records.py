"""Commands that read the log. They start no workers."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from kfc_schemas.errors import BadInput
from kfcctl import groups
from kfcctl.commands import options as opt
from kfcctl.results import Delivery, check_writable


def register(app: typer.Typer) -> None:
    for command in (jobs, watch, show, log, replay):
        groups.add(app, command)


async def jobs(
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the newest N.")] = None,
    json: opt.Json = False,
    state: Annotated[
        Literal["running", "interrupted", "finished", "failed", "cancelled"] | None,
        typer.Option(help="Only jobs in this state."),
    ] = None,
    verdict: Annotated[str | None, typer.Option(metavar="NAME", help="Only jobs with this verdict.")] = None,
    target: Annotated[Literal["kernel", "project"] | None, typer.Option(help="Only this kind of job.")] = None,
    title: Annotated[
        str, typer.Option(metavar="TEXT", help="Only titles with all these words, in any case.", show_default=False)
    ] = "",
) -> None:
    """List jobs, oldest first."""
    from kfc_bus.catalog import JobFilter
    from kfc_schemas.values import Verdict
    from kfcctl import reading

    if verdict is not None and verdict not in list(Verdict):
        raise BadInput(f"there is no verdict {verdict}; there are {', '.join(Verdict)}")
    await reading.list_jobs(limit, json, JobFilter(status=state, verdict=verdict, target=target, text=title))


async def watch(job: opt.JobId, json: opt.Json = False) -> int:
    """Follow a job to its end, and exit as it does."""
    from kfcctl import following

    return await following.see_through(lambda client: client.job(job), Delivery(json=json), only_looks=True)


async def show(
    job: opt.JobId,
    patch: Annotated[bool, typer.Option("--patch", help="Print only the patch, byte for byte.")] = False,
    blob: Annotated[
        str | None,
        typer.Option(metavar="DIGEST", help="Print a console, build log or diff that the job's events name."),
    ] = None,
    json: opt.Json = False,
) -> None:
    """Print a job's patch, evidence and verdict."""
    from kfcctl import reading

    await (reading.show_bytes(job, blob) if patch or blob else reading.show(job, json))


async def log(job: opt.JobId, json: opt.Json = False) -> None:
    """Print a job's events."""
    from kfcctl import reading

    await reading.print_log(job, json)


async def replay(
    job: opt.JobId,
    request: Annotated[
        str | None,
        typer.Option(
            metavar="ATTEMPT.STEP", help="Print that model request, review.ATTEMPT.ROUND or challenge.NUMBER.STEP."
        ),
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the replies for `fix --driver replay --trajectory`.")
    ] = None,
    rerun: Annotated[
        bool, typer.Option("--rerun", help="Give the recorded replies to a new job, with real tools and guests.")
    ] = False,
    json: opt.Json = False,
) -> int | None:
    """Play a job back from its log. No model is called."""
    from kfcctl import reading

    if sum(map(bool, (request, save, rerun))) > 1:
        raise BadInput("give only one of --request, --save and --rerun")
    if rerun:
        from kfc import replaying
        from kfcctl import following

        return await following.see_through(lambda client: replaying.rerun(client, job), Delivery(json=json))
    if save:
        check_writable(save)
    await reading.replay(job, request, save, json)
    return None
