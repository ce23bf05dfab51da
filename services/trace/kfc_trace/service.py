"""Offers the `trace` tool. The tree is indexed from then on, while the baseline is measured."""

from functools import cached_property, partial
from typing import TYPE_CHECKING

from kfc_bus.service import Service, Work, Worker
from kfc_bus.tools import describe, run_tool
from kfc_runtime.home import Home
from kfc_schemas.address import Queue
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.events import Reply, Request, ToolCall, ToolsOffered, ToolsRequested
from kfc_schemas.spec import Repair, Task
from kfc_trace.built import Built
from kfc_trace.tool import Trace

if TYPE_CHECKING:
    from kfc_trace.graphs import Graphs

# Calls that wait for an index hold their slots, and must leave some for other jobs' `ToolsRequested`.
_CONCURRENCY = 32


def create(home: Home) -> Service:
    tracer = _Tracer(home)
    return Service("trace", [Worker(Queue.TRACE, tracer.handle, _CONCURRENCY)], close=tracer.close)


class _Tracer:
    def __init__(self, home: Home) -> None:
        self._home = home

    async def handle(self, request: Request, work: Work) -> Reply:
        match request:
            case ToolsRequested():
                if _may_call(work.job.spec.task):
                    self._graphs.prepare(work)
                return ToolsOffered(tools=(describe(Trace.name, Trace.__doc__, Trace.Args),))
            case ToolCall():
                tool = Trace(partial(self._graphs.of, work, request.diff), await Built.by(work))
                return await run_tool([tool], request, work.blobs)
        raise InfrastructureError(f"the trace service cannot serve {type(request).__name__}", retryable=False)

    async def close(self) -> None:
        if "_graphs" in vars(self):
            await self._graphs.close()

    @cached_property
    def _graphs(self) -> "Graphs":
        from kfc_trace.graphs import Graphs

        return Graphs(self._home.cache)


def _may_call(task: Task) -> bool:
    return not (task.traits.has_own_loop or (isinstance(task, Repair) and task.single_shot))
