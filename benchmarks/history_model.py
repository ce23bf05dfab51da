"""Fits how history search weighs terms: `python -m benchmarks.history_model` rewrites libs/history's likeness.json."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.suspect_model import records
from kfc_history.cases import Case, Fix
from kfc_history.likeness import MODEL_FILE, Model
from kfc_history.signatures import INLINED, PROSE, Signature, signature_of

_MIN_FIXES = 8
"""A term that the bugs of fewer fixes have counts as rare, and is left out of the table."""
_PLACES = frozenset({"file", "folder", "line", "suspect", INLINED})
"""The groups that a report lacks unless it is symbolized. The others are the same either way."""
_SHORTLIST = 40
_FIRST_WEIGHT = 0.5
_STEPS = (1.8, 1.4, 1.4)
_WORTHWHILE = 0.001


@dataclass(frozen=True)
class Example:
    case: Case
    signature: Signature
    fix: str
    """Equal for bugs that share a fix."""


def examples() -> list[Example]:
    cases = map(_case, records("bugs.jsonl.gz"))
    return [Example(case, signature_of(case), case.fixes[0].commit or case.fixes[0].subject) for case in cases]


def _case(bug: dict[str, Any]) -> Case:
    fix = {name: bug.get(f"fix_{name}") or "" for name in ("commit", "subject", "message", "diff")}
    known = {name: bug.get(name) or "" for name in ("id", "report", "title", "reported_at", "fixed_at")}
    return Case(**known, fixes=(Fix(**fix, files=tuple(bug.get("fix_files") or ())),))  # type: ignore[arg-type]


def fit(training: list[Example]) -> Model:
    groups = sorted({group for example in training for group in example.signature} - {PROSE})
    model = _counted(training, groups)
    parts = _matrices(training, groups, model)
    bare = {group: part for group, part in parts.items() if group not in _PLACES}
    return replace(model, weights=_climb(_Ranking(training, parts)), bare_weights=_climb(_Ranking(training, bare)))


def _climb(ranking: "_Ranking") -> dict[str, float]:
    """Change one group's weight at a time, for as long as that moves bugs with the same fix up each other's lists."""
    weights = dict.fromkeys(ranking.groups, _FIRST_WEIGHT)
    best = ranking.merit(weights)
    for step, group in product(_STEPS, ranking.groups):
        start = best
        for factor in (step, 1 / step):
            while (merit := ranking.merit(tried := weights | {group: weights[group] * factor})) > best + _WORTHWHILE:
                weights, best = tried, merit
            if best > start:
                break
    return {group: round(weight, 2) for group, weight in weights.items()}


def _counted(training: list[Example], groups: list[str]) -> Model:
    had = {(each.fix, term) for each in training for group in groups for term in each.signature.get(group, ())}
    fixes = len({example.fix for example in training})
    counts = sorted(Counter(term for _, term in had).items())
    shares = {term: round(count / fixes, 4) for term, count in counts if count >= _MIN_FIXES}
    return Model({}, {}, shares, round(_MIN_FIXES / 2 / fixes, 5))


def _matrices(training: list[Example], groups: list[str], model: Model) -> dict[str, Any]:
    """For each group, a row per bug and a column per term."""
    columns: dict[str, int] = {}
    cells = {}
    for group in groups:
        terms = [example.signature.get(group, {}) for example in training]
        cells[group] = (
            [strength * model.rarities.get(term, 1) for each in terms for term, strength in each.items()],
            [columns.setdefault(term, len(columns)) for each in terms for term in each],
            np.cumsum([0, *map(len, terms)]),
        )
    shape = len(training), len(columns)
    matrices = {group: sparse.csr_array(found, shape=shape, dtype="f4") for group, found in cells.items()}
    for matrix in matrices.values():
        matrix.eliminate_zeros()
        matrix.sort_indices()
    return matrices


class _Ranking:
    """The cosines between each bug and its likeliest matches. Their parts are made once, so trying weights is quick."""

    def __init__(self, training: list[Example], parts: dict[str, Any]) -> None:
        self.groups = list(parts)
        _, fixes, sizes = np.unique([example.fix for example in training], return_inverse=True, return_counts=True)
        queries = np.flatnonzero(sizes[fixes] > 1)
        whole: Any = sum(parts.values())
        rough = (whole[queries] @ whole.T).toarray() / np.sqrt(whole.multiply(whole).sum(1) + 1e-9)
        rough[np.arange(len(queries)), queries] = -1
        self._listed = np.argpartition(-rough, _SHORTLIST)[:, :_SHORTLIST]
        self._right = fixes[queries, None] == fixes[self._listed]
        ours = {group: part[queries.repeat(_SHORTLIST)] for group, part in parts.items()}
        theirs = {group: part[self._listed.ravel()] for group, part in parts.items()}
        used = {group: set(part.indices.tolist()) for group, part in parts.items()}
        self._pairs = [(a, b) for a, b in product(parts, parts) if not used[a].isdisjoint(used[b])]
        self._dots = np.array([ours[a].multiply(theirs[b]).sum(1) for a, b in self._pairs])
        self._squares = np.array([parts[a].multiply(parts[b]).sum(1) for a, b in self._pairs])

    def merit(self, weights: dict[str, float]) -> float:
        factors = np.array([weights[a] * weights[b] for a, b in self._pairs], "f4")
        lengths = np.sqrt(np.einsum("i,ij", factors, self._squares) + 1e-9)
        scores = np.einsum("i,ij", factors, self._dots).reshape(self._listed.shape) / lengths[self._listed]
        ahead = (scores > (scores * self._right).max(1, keepdims=True)).sum(1)
        return float(np.mean(self._right.any(1) / (1 + ahead / 4)))


if __name__ == "__main__":
    MODEL_FILE.write_text(json.dumps(asdict(fit(examples())), indent=0) + "\n")
