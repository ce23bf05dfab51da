"""The shortest chain of calls between two functions."""

from collections.abc import Iterator

from kfc_trace.graph import Edge, Graph, namesakes
from kfc_trace.units import Definition

MAX_EDGES = 300_000
# A chain of plain calls wins over one with possible edges, unless it is longer by more than this.
_DETOUR = 3

_Trail = dict[Definition, Edge | None]


class GaveUp(Exception):
    """The search met `MAX_EDGES` edges."""


def best_path(graph: Graph, starts: list[Definition], ends: list[Definition], *, possible: bool) -> list[Edge] | None:
    """Empty if a start is an end."""
    try:
        certain = _search(graph, starts, ends, None, possible=False)
    except GaveUp:
        if not possible:
            raise
        certain = None
    if not possible or (certain is not None and len(certain) <= _DETOUR + 1):
        return certain
    try:
        return _search(graph, starts, ends, len(certain) - _DETOUR - 1 if certain else None, possible=True) or certain
    except GaveUp:
        if certain is None:
            raise
        return certain


def _search(
    graph: Graph, starts: list[Definition], ends: list[Definition], longest: int | None, *, possible: bool
) -> list[Edge] | None:
    """Breadth first from both ends, always from the one with the smaller frontier."""
    trails: tuple[_Trail, _Trail] = (dict.fromkeys(starts), dict.fromkeys(ends))
    if not trails[0].keys().isdisjoint(ends):
        return []
    frontiers = [starts, ends]
    budget, length = MAX_EDGES, 0
    while all(frontiers) and length != longest:
        length += 1
        side = int(len(frontiers[1]) < len(frontiers[0]))
        reached = []
        for edge in _edges(graph, frontiers[side], backward=bool(side), possible=possible):
            budget -= 1
            if not budget:
                raise GaveUp
            node = edge.caller if side else edge.callee
            if node not in trails[side]:
                trails[side][node] = edge
                reached.append(node)
                if node in trails[1 - side]:
                    return _joined(node, *trails)
        frontiers[side] = reached
    return None


def _edges(graph: Graph, frontier: list[Definition], *, backward: bool, possible: bool) -> Iterator[Edge]:
    if backward:
        return (edge for nodes in namesakes(frontier) for edge in graph.callers(nodes, possible=possible))
    return (edge for node in frontier for edge in graph.callees(node, possible=possible))


def _joined(middle: Definition, forward: _Trail, backward: _Trail) -> list[Edge]:
    path: list[Edge] = []
    while edge := forward[path[0].caller if path else middle]:
        path.insert(0, edge)
    while edge := backward[path[-1].callee if path else middle]:
        path.append(edge)
    return path
