"""Answers as plain text, for a terminal or a model."""

import os
from collections.abc import Iterator
from functools import lru_cache

from kfc_text.showing import readable
from kfc_trace.graph import Edge, Link
from kfc_trace.queries import Neighbourhood, Source
from kfc_trace.units import Definition, Kind


@lru_cache(maxsize=1 << 10)
def file_name(path: str) -> str:
    """On one line, whatever its bytes."""
    return readable(os.fsencode(path)).replace("\n", "\\n").replace("\r", "\\r")


def heading(node: Definition, line: int | None = None) -> str:
    if node.kind == Kind.UNDEFINED:
        return f"{node.name}  (not defined in the tree)"
    kind = "" if node.kind == Kind.FUNCTION else f"  ({node.kind})"
    return f"{node.name}  {file_name(node.file)}:{line or node.line}{kind}"


def mark(edge: Edge) -> str:
    if not edge.possible:
        return ""
    way = "through" if edge.link is Link.OPS else "callback of" if edge.via else "address taken"
    return f"  [possible: {way} {edge.via}".rstrip() + "]"


def tree_lines(found: Neighbourhood) -> Iterator[str]:
    """A function's own branches are drawn once, at the level where it was first reached."""
    drawn = set(found.roots)
    for root in sorted(found.roots, key=lambda root: -len(found.edges.get(root, ()))):
        if root.kind == Kind.UNDEFINED and len(found.roots) > 1 and not found.edges.get(root):
            continue
        yield heading(root)
        pending = _branches(found, root, "")
        while pending:
            edge, rivals, indent, last = pending.pop()
            node = found.far_end(edge)
            label = heading(node, edge.line if found.direction == "callers" else None) + mark(edge)
            label += f"  (or {rivals} more of that name)" if rivals else ""
            expands = node not in drawn and found.depths.get(node) == len(indent) // 3 + 2
            repeated = not expands and found.edges.get(node)
            yield f"{indent}{'└─' if last else '├─'} {label}{'  …' if repeated else ''}"
            if expands:
                drawn.add(node)
                pending += _branches(found, node, indent + ("   " if last else "│  "))


def path_lines(start: Definition, edges: list[Edge]) -> Iterator[str]:
    yield heading(start)
    for edge in edges:
        yield f"→ {heading(edge.callee)}  from line {edge.line}{mark(edge)}"


def source_lines(source: Source, limit: int | None = None) -> Iterator[str]:
    """With a limit, the part that is shown holds the definition's own line."""
    definition, lines = source.definition, source.text.split("\n")
    yield heading(definition)
    shown = limit or len(lines)
    start = max(definition.line - definition.first - shown // 2, 0) if len(lines) > shown else 0
    for number, line in enumerate(lines[start : start + shown], definition.first + start):
        yield f"{number:>6}  {line}".rstrip()
    if len(lines) > shown:
        yield f"[... it runs from line {definition.first} to {definition.last} ...]"


def _branches(found: Neighbourhood, node: Definition, indent: str) -> list[tuple[Edge, int, str, bool]]:
    """Last first, each with its number of rivals. A callee is listed once, however often it is called or defined."""
    edges = found.edges.get(node, [])
    if found.direction == "callers":
        return [(edge, 0, indent, index == 0) for index, edge in enumerate(reversed(edges))]
    groups: dict[object, dict[Definition, Edge]] = {}
    for edge in edges:
        groups.setdefault(edge.callee if edge.possible else edge.callee.name, {}).setdefault(edge.callee, edge)
    return [
        (next(iter(group.values())), len(group) - 1, indent, index == 0)
        for index, group in enumerate(reversed(groups.values()))
    ]
