"""Commands that act on a job that exists."""

from typing import Annotated

import typer

from kfc_schemas.defaults import out_of_range
from kfc_schemas.errors import BadInput
from kfcctl import groups
from kfcctl.commands import options as opt
from kfcctl.render.terminal import answer
from kfcctl.results import Delivery


def register(app: typer.Typer) -> None:
    groups.add(app, cancel)
    groups.add(app, resume, without=("--results-dir", "--detach"))
    groups.add(app, tool)
    groups.add(app, mcp)


async def cancel(job: opt.JobId, json: opt.Json = False) -> None:
    """Stop a job. `resume` can start it again."""
    from kfc import Client

    async with Client() as client:
        handle = await client.job(job)
        cancelled, status = await handle.cancel(), (await handle.state()).status
    text = f"Cancelled job {handle.id}" if cancelled else f"Job {handle.id} has already ended: {status}"
    answer(json, {"job": handle.id, "status": status}, text)


async def resume(job: opt.JobId, delivery: Delivery) -> int:
    """Continue an interrupted, failed or cancelled job. No logged work is done again."""
    from kfcctl import ci, following

    with ci.reporting(delivery):
        return await following.resume(job, delivery)


async def tool(
    job: opt.JobId,
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Leave it out to see the task and tools.")
    ] = None,
    args: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ARGS]...", help="A JSON object, - for one on standard input, or KEY=VALUE pairs."),
    ] = None,
    attempt: Annotated[int, typer.Option(metavar="N", min=1, help="The attempt to act in.")] = 1,
    thought: Annotated[
        str, typer.Option(metavar="TEXT", help="Why; logged as the reply's text.", show_default=False)
    ] = "",
    json: opt.Json = False,
) -> int:
    """Call a tool in the model's seat of a `fix --driver external` job.

    Exits 1 if the tool reports an error, or if a submitted patch is not fixed; 4 if that is fixed but flagged.
    """
    from kfcctl import seat

    return await seat.take(job, name, args or [], attempt, thought, json)


async def mcp(
    wait: Annotated[
        float, typer.Option(metavar="S", min=0.1, help="Return a ticket for a call that takes longer than this.")
    ] = 25,
) -> None:
    """Serve KFC's tools to your own coding agent, over MCP on standard input and output."""
    from kfcctl.mcp import server

    if problem := out_of_range("seconds", wait):
        raise BadInput(f"--wait {problem}")
    await server.serve(wait_seconds=wait)
