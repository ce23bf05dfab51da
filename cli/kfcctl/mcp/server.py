"""What `kfcctl mcp` does: the protocol, and keeping each request shorter than a client's patience."""

import asyncio
import contextlib
import contextvars
import itertools
import json
import os
import time
from collections.abc import AsyncIterator
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from pydantic import BaseModel

from kfc import Client
from kfc_bus.tools import describe, parse_arguments
from kfc_bus.worker import failure_of
from kfc_schemas.errors import BadCall, BadInput
from kfc_schemas.values import ToolSpec
from kfc_text.showing import one_line
from kfcctl import exits
from kfcctl.mcp import tools
from kfcctl.mcp.answers import Answer

INSTRUCTIONS = """\
KFC proves a patch by running it. triage, trace and history answer questions about a kernel crash. fix (a kernel) and \
repair (a project's failing tests) start a job with a private copy of the tree: change it with the tools that take \
`job`, not with your own, and call submit for a verdict. reproduce starts one that only finds a reproducer. \
validate judges a patch that you already have. A call that \
takes long returns a ticket and goes on; call wait with it, and do not repeat the call."""

_PROGRESS_SECONDS = 5
_TICKETS_KEPT = 256


class Wait(BaseModel, extra="forbid"):
    ticket: int


_WAIT = describe("wait", "Go on waiting for a call that returned a ticket, and return its result.", Wait)


class Desk:
    """Work runs in tasks of its own, so it outlasts a request that returns early or is cancelled."""

    def __init__(self, wait_seconds: float) -> None:
        self._wait_seconds = wait_seconds
        self._client = Client(on_progress=self._hear)
        self._work: dict[int, asyncio.Task[Answer]] = {}
        self._tickets = itertools.count(1)
        self._news = ""
        self._outside = contextvars.copy_context()
        """Of any request. The protocol's library has a span for each, whose trace would swallow the job's own."""

    async def list_tools(
        self, context: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        own = [_listed(describe(name, kind.__doc__, kind), kind.read_only) for name, kind in tools.OWN.items()]
        of_jobs = [_listed(spec, read_only=False) for spec in tools.OF_JOBS.values()]
        return types.ListToolsResult(tools=[*own, *of_jobs, _listed(_WAIT, read_only=True)])

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            answer = await self._collect(self._ticket_for(params.name, params.arguments or {}), context)
        except BadCall as mistake:
            answer = Answer(str(mistake), error=True)
        except Exception as error:
            answer = Answer(failure_of(error).message, error=True)
        text = answer.text.encode(errors="backslashreplace").decode()
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=text)],
            # Some clients show their model nothing but this.
            structured_content={**answer.facts, "output": text} if answer.facts else None,
            is_error=answer.error,
        )

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with self._client:
            try:
                yield
            finally:
                for task in self._work.values():
                    task.cancel()
                await asyncio.gather(*self._work.values(), return_exceptions=True)

    def _hear(self, line: str) -> None:
        self._news = one_line(line)

    def _ticket_for(self, name: str, arguments: dict[str, Any]) -> int:
        if name == _WAIT.name:
            ticket = parse_arguments(name, Wait, json.dumps(arguments)).ticket
            if ticket not in self._work:
                raise BadInput(f"there is no ticket {ticket}; tickets end with the server, but status finds any job")
            return ticket
        tool = _parsed(name, arguments)
        for old in [number for number, task in self._work.items() if task.done()][:-_TICKETS_KEPT]:
            del self._work[old]
        ticket = next(self._tickets)
        self._work[ticket] = asyncio.create_task(tool.run(self._client), context=self._outside.copy())
        return ticket

    async def _collect(self, ticket: int, context: ServerRequestContext[Any]) -> Answer:
        task, started = self._work[ticket], time.monotonic()
        while (left := started + self._wait_seconds - time.monotonic()) > 0 and not task.done():
            await asyncio.wait([task], timeout=min(left, _PROGRESS_SECONDS))
            if not task.done():
                await context.session.report_progress(time.monotonic() - started, message=self._news or None)
        if task.done():
            return task.result()
        news = f" The latest from a job: {self._news}" if self._news else ""
        return Answer(f"Still running. Call wait with ticket {ticket}.{news}", facts={"ticket": ticket})


def _parsed(name: str, arguments: dict[str, Any]) -> tools.Tool:
    if name in tools.OF_JOBS:
        shared = {key: arguments[key] for key in ("job", "thought") if key in arguments}
        own = {key: value for key, value in arguments.items() if key not in shared}
        if "job" not in shared:
            raise BadCall(f"{name} needs the argument job. The tools fix and repair start one.")
        return parse_arguments(name, tools.JobTool, json.dumps({**shared, "name": name, "arguments": own}))
    if name not in tools.OWN:
        raise BadCall(f"There is no tool named {one_line(name, 80)!r}.")
    return parse_arguments(name, tools.OWN[name], json.dumps(arguments))


def _listed(spec: ToolSpec, read_only: bool) -> types.Tool:
    schema = {key: value for key, value in spec.parameters.items() if key != "description"}
    hints = types.ToolAnnotations(read_only_hint=read_only, destructive_hint=False)
    return types.Tool(name=spec.name, description=spec.description, input_schema=schema, annotations=hints)


async def serve(wait_seconds: float) -> None:
    desk = Desk(wait_seconds)
    server: Server[Any] = Server(
        "kfc",
        version=version("kfc"),
        instructions=INSTRUCTIONS,
        on_list_tools=desk.list_tools,
        on_call_tool=desk.call_tool,
    )

    async def talk() -> None:
        # For as long as this lasts, anything else that is printed goes to standard error.
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    talking = asyncio.create_task(talk())
    try:
        async with desk.opened():
            await asyncio.shield(talking)
    except asyncio.CancelledError:
        # The thread that reads standard input cannot be stopped, and an orderly exit would wait for it.
        os._exit(exits.INTERRUPTED)
