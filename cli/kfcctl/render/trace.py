"""Call graph answers as JSON and DOT."""

import os
from collections.abc import Sequence
from typing import Any

from kfc_text.showing import readable
from kfc_trace.graph import Edge
from kfc_trace.queries import Neighbourhood, Source
from kfc_trace.text import file_name
from kfc_trace.units import Definition, Kind

Result = dict[str, Any]


def neighbour_results(found: Neighbourhood) -> list[Result]:
    """A caller is placed at its call, a callee at its definition."""
    return [
        {
            **_reached(found.far_end(edge), edge, at_call=found.direction == "callers"),
            "depth": found.depths[near],
            "of": None if near.kind == Kind.UNDEFINED else _place(near),
        }
        for near, edges in found.edges.items()
        for edge in edges
    ]


def path_results(start: Definition, edges: Sequence[Edge]) -> list[Result]:
    first = {**_place(start), "kind": start.kind, "possible": False, "edge": None, "via": None, "call": None}
    return [first, *(_reached(edge.callee, edge, at_call=False) for edge in edges)]


def definition_result(source: Source) -> Result:
    found = source.definition
    return {
        **_place(found),
        "kind": found.kind,
        "first_line": found.first,
        "last_line": found.last,
        "source": source.text,
    }


def dot(roots: Sequence[Definition], edges: Sequence[Edge]) -> str:
    nodes = dict.fromkeys([*roots, *(node for edge in edges for node in (edge.caller, edge.callee))])
    numbers = {node: number for number, node in enumerate(nodes)}
    lines = []
    for node, number in numbers.items():
        place = "" if node.kind == Kind.UNDEFINED else f"\\n{_escaped(file_name(node.file))}:{node.line}"
        lines.append(f'n{number} [label="{node.name}{place}"{", style=bold" if node in roots else ""}];')
    for edge in edges:
        style = f' [style=dashed, label="{edge.via}"]' if edge.possible else ""
        lines.append(f"n{numbers[edge.caller]} -> n{numbers[edge.callee]}{style};")
    return "\n  ".join(["digraph calls {", "rankdir=LR;", "node [shape=box];", *dict.fromkeys(lines)]) + "\n}"


def _reached(node: Definition, edge: Edge, *, at_call: bool) -> Result:
    call = {"file": _place(edge.caller)["file"], "line": edge.line}
    return {
        **_place(node),
        **(call if at_call or node.kind == Kind.UNDEFINED else {}),
        "kind": node.kind,
        "possible": edge.possible,
        "edge": edge.link,
        "via": edge.via or None,
        "call": call,
    }


def _place(node: Definition) -> Result:
    return {"function": node.name, "file": readable(os.fsencode(node.file)), "line": node.line}


def _escaped(label: str) -> str:
    return label.replace("\\", "\\\\").replace('"', '\\"')
