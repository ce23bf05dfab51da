"""What the `kfcctl trace` commands print: text, JSON or DOT."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from kfc_text.showing import readable
from kfc_trace.graph import Edge
from kfc_trace.indexed import Indexed
from kfc_trace.paths import MAX_EDGES
from kfc_trace.queries import Neighbourhood, Source
from kfc_trace.text import file_name, path_lines, source_lines, tree_lines
from kfc_trace.units import Definition, Kind
from kfcctl.render.terminal import answer, note, say, say_json

Form = Literal["text", "json", "dot"]
Result = dict[str, Any]

_SKIPPED_SHOWN = 5


def note_omissions(indexed: Indexed, tree: Path) -> None:
    for file, reason in list(indexed.skipped.items())[:_SKIPPED_SHOWN]:
        note(f"Left out {file_name(file)}: {reason}")
    if len(indexed.skipped) > _SKIPPED_SHOWN:
        note(f"Left out {len(indexed.skipped)} in all; `kfcctl trace index --json` lists them.")
    if not indexed.files:
        note(f"{tree} holds no C source.")


def print_index(indexed: Indexed, *, as_json: bool) -> None:
    skipped = [{"file": file_name(file), "reason": why} for file, why in indexed.skipped.items()]
    facts = {"results": [], "files": indexed.files, "parsed": indexed.parsed, "skipped": skipped}
    answer(as_json, facts, f"Indexed {indexed.files} files, of which {indexed.parsed} had to be parsed.")


def print_neighbours(found: Neighbourhood, symbol: str, depth: int, form: Form) -> None:
    edges = [edge for edges in found.edges.values() for edge in edges]
    if not found.roots:
        note(f"The tree has no function {symbol}.")
    elif not edges:
        note(f"No {found.direction} of {symbol} were found.")
    elif depth > 1 and len(edges) > MAX_EDGES:
        note(f"The last level is incomplete: the search stops after {MAX_EDGES} calls.")
    if form == "json":
        say_json({"results": [_neighbour(found, near, edge) for near in found.edges for edge in found.edges[near]]})
    elif form == "dot":
        say(_dot(found.roots, edges))
    elif found.roots:
        say("\n".join(tree_lines(found)))


def print_path(found: tuple[Definition, list[Edge]] | None, form: Form) -> None:
    if form == "json":
        say_json({"results": _steps(*found) if found else []})
    elif form == "dot":
        say(_dot([found[0]], found[1]) if found else _dot([], []))
    elif found:
        say("\n".join(path_lines(*found)))


def print_definitions(sources: list[Source], symbol: str, *, as_json: bool) -> None:
    if not sources:
        note(f"The tree has no definition of {symbol}.")
    texts = ["\n\n".join("\n".join(source_lines(source)) for source in sources)] if sources else []
    answer(as_json, {"results": [_defined(*source) for source in sources]}, *texts)


def _neighbour(found: Neighbourhood, near: Definition, edge: Edge) -> Result:
    """A caller is placed at its call, a callee at its definition."""
    reached = _reached(found.far_end(edge), edge, at_call=found.direction == "callers")
    return reached | {"depth": found.depths[near], "of": None if near.kind == Kind.UNDEFINED else _place(near)}


def _steps(start: Definition, edges: Sequence[Edge]) -> list[Result]:
    first = {**_place(start), "kind": start.kind, "possible": False, "edge": None, "via": None, "call": None}
    return [first, *(_reached(edge.callee, edge, at_call=False) for edge in edges)]


def _defined(node: Definition, text: str) -> Result:
    return _place(node) | {"kind": node.kind, "first_line": node.first, "last_line": node.last, "source": text}


def _dot(roots: Sequence[Definition], edges: Sequence[Edge]) -> str:
    nodes = dict.fromkeys([*roots, *(node for edge in edges for node in (edge.caller, edge.callee))])
    numbers = {node: number for number, node in enumerate(nodes)}
    lines = []
    for node, number in numbers.items():
        escaped = file_name(node.file).replace("\\", "\\\\").replace('"', '\\"')
        place = "" if node.kind == Kind.UNDEFINED else f"\\n{escaped}:{node.line}"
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
