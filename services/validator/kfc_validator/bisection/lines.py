"""From a graph of commits to a line of weighed points. Pure."""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from kfc_schemas.bisection import Point

MAX_POINTS = 500
"""An event holds them. The bisection asks again for the commits within one."""

_ANY_COMMIT = 0.05
"""The weight that all commits share alike, beside suspects whose scores add up to at most 1."""
_FUNCTION_OVER_FILE = 8

Parents = Mapping[str, Sequence[str]]


class Touches(NamedTuple):
    """The commits that touch one suspect."""

    score: float
    in_file: Collection[str]
    in_function: Collection[str] = ()


def weights(commits: Collection[str], suspects: Iterable[Touches]) -> dict[str, float]:
    """Each suspect's score is shared among its commits. They add up to 1."""
    found = dict.fromkeys(commits, _ANY_COMMIT / len(commits))
    for score, in_file, in_function in suspects:
        shares = {each: _FUNCTION_OVER_FILE if each in in_function else 1 for each in in_file if each in found}
        whole = max(sum(shares.values()), _FUNCTION_OVER_FILE)
        for commit, share in shares.items():
            found[commit] += score * share / whole
    total = sum(found.values())
    return {commit: weight / total for commit, weight in found.items()}


def points(parents: Parents, bad: str, weighed: Mapping[str, float]) -> tuple[str | None, tuple[Point, ...]]:
    """The base, unless the line starts at a root, and the points. `parents` has an entry for each commit in question.

    The line follows first parents, as they are likeliest to build. That of a merge alone follows what it has merged.
    """
    chain = _first_parents(parents, bad)
    if len(chain) == 1 and (merged := next((each for each in parents[bad] if each in parents), None)):
        chain = [*_first_parents(parents, merged), bad]
    taken: set[str] = set()
    line = []
    for commit in chain:
        new, waiting = [], [commit]
        while waiting:
            if (each := waiting.pop()) in parents and each not in taken:
                taken.add(each)
                new.append(each)
                waiting += parents[each]
        line.append(Point(commit, len(new), sum(weighed[each] for each in new)))
    rounded = (Point(each.commit, each.count, float(f"{each.weight:.3g}")) for each in _thinned(line))
    return next(iter(parents[chain[0]]), None), tuple(rounded)


def _first_parents(parents: Parents, commit: str | None) -> list[str]:
    chain = []
    while commit is not None and commit in parents:
        chain.append(commit)
        commit = next(iter(parents[commit]), None)
    return chain[::-1]


def _thinned(line: Sequence[Point]) -> Sequence[Point]:
    """The heaviest points stay apart."""
    if len(line) <= MAX_POINTS:
        return line
    usual = Counter(point.weight for point in line).most_common(1)[0][0]
    heavy = heapq.nlargest(MAX_POINTS // 4, range(len(line)), key=lambda at: line[at].weight)
    kept = {at - back for at in heavy if line[at].weight > usual for back in (0, 1)}
    kept.update(range(len(line) - 1, 0, -math.ceil(2 * len(line) / MAX_POINTS)))
    thinned, count, weight = [], 0, 0.0
    for at, point in enumerate(line):
        count, weight = count + point.count, weight + point.weight
        if at in kept:
            thinned.append(Point(point.commit, count, weight))
            count, weight = 0, 0.0
    return thinned
