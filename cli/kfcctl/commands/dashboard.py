"""The command that shows jobs in a browser."""

import contextlib
from typing import Annotated

import typer

from kfcctl import groups
from kfcctl.render.terminal import say


def register(app: typer.Typer) -> None:
    groups.add(app, dashboard)


async def dashboard(
    host: Annotated[str, typer.Option(help="Any address but loopback needs KFC_DASHBOARD_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8080,
) -> None:
    """Serve a live, read-only web page of the jobs, and print its URL."""
    import asyncio

    from kfc.session import open_session
    from kfc_dashboard import server
    from kfc_dashboard.app import Sources, create_app
    from kfc_dashboard.guard import DashboardSettings, new_token
    from kfcctl.render.events import describe

    chosen = DashboardSettings.load().token
    token = chosen or new_token()
    with server.listen(host, port, chosen) as listener:
        async with open_session() as session:
            with session.catalog() as catalog:
                # On a machine that is new to a long log, the first visitor would wait for this.
                await catalog.page()
                app = create_app(Sources(session.bus, catalog, session.status, describe), token)
                # A token that the user chose lasts, and a deployment's output goes to its logs.
                say(server.url_of(listener) + ("" if chosen else f"?token={token}"))
                # A signal is how a server is meant to end.
                with contextlib.suppress(asyncio.CancelledError):
                    await server.serve(app, listener)
