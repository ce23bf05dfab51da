"""Commands that act on a job that exists."""

from typing import Annotated

import typer

from kfcctl.commands import options as opt


def register(app: typer.Typer) -> None:
    for command in (cancel, resume, tool, mcp):
        app.command()(command)


def cancel(job: opt.JobId, json: opt.Json = False) -> None:
    """Stop a job. `resume` can start it again."""
    from kfc import launch
    from kfcctl.running import run

    run(launch.cancel(job, json))


def resume(
    job: opt.JobId,
    output: opt.Output = None,
    apply: opt.Apply = False,
    apply_flagged: opt.ApplyFlagged = False,
    json: opt.Json = False,
) -> None:
    """Continue an interrupted, failed or cancelled job. No logged work is done again."""
    from kfc import launch
    from kfcctl.results import Delivery
    from kfcctl.running import run

    run(launch.resume(job, Delivery(json=json, output=output, apply=apply, apply_flagged=apply_flagged)))


def tool(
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
) -> None:
    """Call a tool in the model's seat of a `fix --driver external` job.

    Exits 1 if the tool reports an error, or if a submitted patch is not fixed; 4 if that is fixed but flagged.
    """
    from kfc import seat
    from kfcctl.running import run

    run(seat.call(job, name, args or [], attempt, thought, json) if name else seat.print_brief(job, attempt, json))


def mcp(
    wait: Annotated[
        float, typer.Option(metavar="S", min=0.1, help="Return a ticket for a call that takes longer than this.")
    ] = 25,
) -> None:
    """Serve KFC's tools to your own coding agent, over MCP on standard input and output."""
    from kfcctl.commands.repairing import given
    from kfcctl.mcp import server
    from kfcctl.running import run

    run(server.serve(**given(wait_seconds=wait)))
