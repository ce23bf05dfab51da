"""The command that shows jobs in a browser."""

from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    app.command()(dashboard)


def dashboard(
    host: Annotated[str, typer.Option(help="Any address but loopback needs KFC_DASHBOARD_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8080,
) -> None:
    """Serve a live, read-only web page of the jobs, and print its URL."""
    from kfcctl import showing
    from kfcctl.running import run

    run(showing.dashboard(host, port))
