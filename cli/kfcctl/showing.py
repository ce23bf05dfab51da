"""What `dashboard` does."""

import asyncio
import contextlib

from kfc.session import open_session
from kfc_dashboard import server
from kfc_dashboard.app import Sources, create_app
from kfc_dashboard.guard import DashboardSettings, new_token
from kfcctl.render.events import describe
from kfcctl.render.terminal import say


async def dashboard(host: str, port: int) -> None:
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
