"""The `trace` tool."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

from pydantic import BaseModel, Field

from kfc_schemas.errors import BadCall
from kfc_trace import queries, text
from kfc_trace.built import Built
from kfc_trace.graph import Graph
from kfc_trace.paths import GaveUp
from kfc_workspace.threads import in_thread

_MAX_SOURCES = 4
_SOURCE_LINES = 240
_FILES_AT_ONCE = 300
"""Thousands of files call kfree, and a page shows a few. Parts of a fixed size keep each line at its offset."""


@dataclass(frozen=True)
class Trace:
    """Query the call graph of the source tree, with your edits.

    `callers` and `callees` include calls through ops tables and callbacks, marked as possible. `def` shows the source
    of a function, struct, enum, typedef or macro. `path` finds a chain of calls from `symbol` to `to`.
    The graph covers every config and architecture; what the job's kernel leaves out is marked as not built.
    """

    name: ClassVar[str] = "trace"
    graph: Callable[[], AbstractAsyncContextManager[Graph]]
    built: Built | None

    class Args(BaseModel, extra="forbid"):
        query: Literal["callers", "callees", "def", "path"]
        symbol: str = Field(max_length=500, description="A name. Write FILE:NAME to pick one of several definitions.")
        to: str | None = Field(default=None, max_length=500, description="For `path`: the function that it ends in.")
        depth: int = Field(default=1, ge=1, le=4, description="Levels of callers or callees.")
        possible: bool = Field(default=True, description="False leaves out possible calls.")
        limit: int = Field(default=60, ge=1, le=150, description="The most callers or callees to show.")
        offset: int = Field(default=0, ge=0, description="How many to skip, for the next page.")

    async def __call__(self, args: Args) -> str:
        if args.query == "path" and not args.to:
            raise BadCall("`path` needs `to`, the function that the chain ends in.")
        async with self.graph() as graph:
            return await in_thread(partial(_answer, graph, args, self.built))


def _answer(graph: Graph, args: Trace.Args, built: Built | None) -> str:
    def marked(lines: list[str]) -> list[str]:
        return built.marked(lines, graph.view.read) if built else lines

    if args.query == "def":
        return _definitions(graph, args.symbol, marked)
    if args.query == "path":
        return "\n".join(marked(_path(graph, args.symbol, args.to or "", args.possible)))
    if not queries.functions(graph, args.symbol):
        raise _unknown("function", args.symbol)
    files = queries.files_naming(graph, args.symbol) if args.query == "callers" else []
    files.sort(key=lambda file: bool(built and file not in built.files))
    end, lines, has_edges = args.offset + args.limit + 1, list[str](), False
    for start in range(0, len(files) or 1, _FILES_AT_ONCE):
        if len(lines) > end:
            more = f"[{len(files)} files name it; offset={end} goes on]"
            return "\n".join([*marked(lines[args.offset : end]), more])
        part = files[start : start + _FILES_AT_ONCE]
        found = queries.neighbourhood(graph, args.query, args.symbol, args.depth, possible=args.possible, files=part)
        for edges in found.edges.values() if built else ():
            edges.sort(key=lambda edge: bool(built and found.far_end(edge).file not in built.files))
        if any(found.edges.values()):
            lines, has_edges = [*lines, *text.tree_lines(found)], True
    shown = marked((lines or list(text.tree_lines(found)))[args.offset : end])
    if not has_edges:
        shown.append(f"No {args.query} were found. The graph misses names that macros put together; grep finds more.")
    elif len(lines) > end or not shown:
        shown.append(f"[{len(lines)} lines in all; offset={min(end, len(lines))} goes on]")
    return "\n".join(shown)


def _definitions(graph: Graph, symbol: str, marked: Callable[[list[str]], list[str]]) -> str:
    sources = queries.definitions(graph, symbol)
    if not sources:
        raise _unknown("definition of", symbol)
    if len(sources) > _MAX_SOURCES:
        places = marked([text.heading(source.definition) for source in sources])
        return "\n".join([f"{len(sources)} definitions. Ask for FILE:NAME to see one.", *places])
    parts = (text.source_lines(source, _SOURCE_LINES // len(sources)) for source in sources)
    return "\n\n".join("\n".join([*marked([heading]), *lines]) for heading, *lines in parts)


def _path(graph: Graph, start: str, end: str, possible: bool) -> list[str]:
    try:
        found = queries.path(graph, start, end, possible=possible)
    except queries.UnknownFunction as symbol:
        raise _unknown("function", str(symbol)) from None
    except GaveUp:
        return ["The search grew too large before it found a chain. Try two functions that are closer."]
    return list(text.path_lines(*found)) if found else [f"No chain of calls from {start} to {end} was found."]


def _unknown(what: str, symbol: str) -> BadCall:
    return BadCall(f"The tree has no {what} {symbol!r}. A macro may generate it; grep for a part of the name.")
