"""The questions that the command and the tool ask."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import replace

from kfc_text.c import without_comments
from kfc_trace import conventions, paths, preprocess
from kfc_trace.graph import Edge, Graph, namesakes, undefined
from kfc_trace.units import Definition, Key, Kind
from kfc_trace.visibility import likeliest_first

Direction = Literal["callers", "callees"]

_TAG = re.compile(r"(struct|union|enum)\s+(.*)")


class UnknownFunction(Exception):
    """Its message is the symbol."""


@dataclass
class Neighbourhood:
    direction: Direction
    roots: list[Definition]
    edges: dict[Definition, list[Edge]] = field(default_factory=dict)
    """For each function that was followed, nearest first."""
    depths: dict[Definition, int] = field(default_factory=dict)

    def far_end(self, edge: Edge) -> Definition:
        return edge.caller if self.direction == "callers" else edge.callee


class Source(NamedTuple):
    definition: Definition
    text: str


class _Symbol(NamedTuple):
    """As in `fs/pipe.c:pipe_read`, `pipe_read+0x1f/0x40` or `struct file`."""

    names: list[str]
    file: str
    tag: str | None

    @classmethod
    def parse(cls, text: str) -> "_Symbol":
        # A frame may end in its own `file:line`.
        file, _, name = re.sub(r"\s+\S+:\d+.*", "", text.strip()).rpartition(":")
        tag = _TAG.fullmatch(name)
        names = [each for each in conventions.spellings(tag[2] if tag else name) if each.isidentifier()]
        return cls(names, file.removeprefix("./"), tag[1] if tag else None)

    def admits(self, definition: Definition) -> bool:
        in_file = not self.file or f"/{definition.file}".endswith(f"/{self.file}")
        return in_file and self.tag in (None, definition.kind)


def functions(graph: Graph, text: str) -> list[Definition]:
    """What a symbol may mean as a node. A function that is only called counts too."""
    symbol = _Symbol.parse(text)
    for name in symbol.names:
        if found := list(filter(symbol.admits, graph.names.callables(name))):
            # Some callers may mean none of them, as when each is static.
            hidden = all(each.static and each.file.endswith(".c") for each in found) and not symbol.file
            return [*found, undefined(name)] if hidden and _is_called(graph, name) else found
    return [undefined(name) for name in symbol.names if not symbol.file and _is_called(graph, name)][:1]


def files_naming(graph: Graph, symbol: str) -> list[str]:
    """Those that call the function, or take its address."""
    return [file for root in functions(graph, symbol)[:1] for file in graph.view.files_with(Key.USES, root.name)]


def neighbourhood(
    graph: Graph, direction: Direction, symbol: str, depth: int, *, possible: bool, files: list[str] | None = None
) -> Neighbourhood:
    """Past the first level it stops following once it has `paths.MAX_EDGES` edges.

    With `files`, the first level of callers is taken from those alone.
    """
    found = Neighbourhood(direction, functions(graph, symbol))
    frontier, size = found.roots, 0
    for level in range(1, depth + 1):
        reached: dict[Definition, None] = {}
        for nodes in namesakes(frontier):
            if size > paths.MAX_EDGES:
                return found
            found.edges.update((node, []) for node in nodes)
            found.depths.update(dict.fromkeys(nodes, level))
            for edge in _edges(graph, direction, nodes, possible, files if level == 1 else None):
                found.edges[edge.callee if direction == "callers" else edge.caller].append(edge)
                reached[found.far_end(edge)] = None
                size += 1
        frontier = [node for node in reached if node not in found.edges]
        if not frontier:
            break
    return found


def path(graph: Graph, start: str, end: str, *, possible: bool) -> tuple[Definition, list[Edge]] | None:
    """The first function, and the calls from it. Raises `UnknownFunction` and `GaveUp`."""
    starts, ends = functions(graph, start), functions(graph, end)
    if not (starts and ends):
        raise UnknownFunction(end if starts else start)
    edges = paths.best_path(graph, starts, ends, possible=possible)
    if edges is None:
        return None
    return edges[0].caller if edges else next(each for each in starts if each in ends), edges


def definitions(graph: Graph, text: str) -> list[Source]:
    symbol = _Symbol.parse(text)
    for key in (Key.DEFINES_MACRO, Key.REGISTER_HEADER):
        for name in symbol.names:
            found = {(each.file, each.line): each for each in _macros(graph, key, name, symbol)}
            found |= {(each.file, each.line): each for each in reversed(graph.names.definitions(name))}
            if admitted := list(filter(symbol.admits, found.values())):
                return [_source(graph, each) for each in sorted(admitted, key=likeliest_first)]
    return []


def _is_called(graph: Graph, name: str) -> bool:
    return any(graph.callers([undefined(name)], possible=False))


def _edges(
    graph: Graph, direction: Direction, nodes: list[Definition], possible: bool, files: list[str] | None
) -> list[Edge]:
    """Plain calls come first and those through an unknown type last. An edge that is found in two ways counts once."""
    if direction == "callers":
        edges = list(graph.callers(nodes, possible=possible, files=files))
        edges.sort(key=lambda edge: (edge.possible, edge.via.startswith("."), edge.caller.file, edge.line))
    else:
        edges = [edge for node in nodes for edge in graph.callees(node, possible=possible)]
        edges.sort(key=lambda edge: (edge.possible, edge.via.startswith(".")))
    distinct: dict[tuple[Definition, Definition, int], Edge] = {}
    for edge in edges:
        distinct.setdefault((edge.caller, edge.callee, edge.line), edge)
    return list(distinct.values())


def _macros(graph: Graph, key: Key, name: str, symbol: _Symbol) -> Iterator[Definition]:
    """Constants are too many to keep their lines, so their files are read again."""
    for file in graph.view.files_with(key, name if key is Key.DEFINES_MACRO else ""):
        macro = Definition(name, Kind.MACRO, file, 0, 0, 0, static=True)
        if symbol.admits(macro):
            text = preprocess.narrow_text(graph.view.read(file))
            for first, last in preprocess.find_macro(text, name) if name in text else ():
                yield replace(macro, line=first, first=first, last=last)


def _source(graph: Graph, definition: Definition) -> Source:
    lines = preprocess.source_text(graph.view.read(definition.file)).split("\n", definition.last)
    text = "\n".join(lines[definition.first - 1 : definition.last])
    if definition.kind in (Kind.ENUMERATOR, Kind.TYPEDEF):
        # The index has only the first line of the declaration.
        code = without_comments(f"{text}\n")
        if mentions := list(re.finditer(rf"\b{definition.name}\b", code)):
            at = mentions[-1 if definition.kind == Kind.TYPEDEF else 0].start()
            definition = replace(definition, line=preprocess.Lines(code, definition.first, soft=True).at(at))
    return Source(definition, text)
