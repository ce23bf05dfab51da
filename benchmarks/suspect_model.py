"""Fits the weights that rank suspects: `python -m benchmarks.suspect_model` rewrites libs/crash's suspects.json."""

import gzip
import json
import os
from collections import Counter
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import PoissonRegressor

from benchmarks.figures import Unavailable
from kfc_crash.parser import parse
from kfc_crash.report import Report
from kfc_crash.suspects import MODEL_FILE, Weights, candidates

FOLDS = 5

_PENALTY = 2
_UNPENALIZED = 10
"""A feature this large needs so small a weight that the penalty does not hold it back."""


@dataclass(frozen=True)
class Example:
    report: Report
    fix: str
    """Equal for bugs that share a fix."""
    fixed_files: frozenset[str]
    reported_at: str


def records(name: str) -> list[dict[str, Any]]:
    path = Path(os.environ.get("KFC_BENCH_DATA", Path(__file__).parents[2] / "shared" / "data")) / name
    if not path.is_file():
        raise Unavailable(f"set KFC_BENCH_DATA to a folder that holds {name}")
    with gzip.open(path) as file:
        return [json.loads(line) for line in file]


def fold_of(fix: str) -> int:
    """For cross-validation, in which the bugs of one fix must stay together."""
    return sha256(fix.encode()).digest()[0] % FOLDS


def examples() -> list[Example]:
    """A bug in which the parser finds nothing stays in, and counts as a miss."""
    return [
        Example(
            next(iter(parse(bug["report"])), Report(title="", kind="", text="")),
            bug.get("fix_commit") or bug.get("fix_subject") or bug["id"],
            frozenset(bug.get("fix_files") or ()),
            bug.get("reported_at") or "",
        )
        for bug in records("bugs.jsonl.gz")
    ]


def fit(training: list[Example]) -> Weights:
    """A conditional logit, which is a Poisson regression with an intercept for each bug."""
    repeats = Counter(example.fix for example in training)
    rows, fixed, shares = [], [], []
    for number, example in enumerate(training):
        found = candidates(example.report) if example.fixed_files else []
        if any(hits := [each.file in example.fixed_files for each, _ in found]):
            rows += [{**row, f"bug {number}": _UNPENALIZED} for _, row in found]
            fixed += [hit / sum(hits) for hit in hits]
            # One fix under many titles must not outweigh the others.
            shares += [repeats[example.fix] ** -0.5] * len(found)
    columns = DictVectorizer()
    model = PoissonRegressor(alpha=_PENALTY / sum(shares), max_iter=2000, tol=1e-6)
    model.fit(columns.fit_transform(rows), fixed, sample_weight=shares)
    weights = zip(columns.feature_names_, model.coef_.round(2).tolist(), strict=True)
    return {name: weight for name, weight in weights if weight and not name.startswith("bug ")}


if __name__ == "__main__":
    MODEL_FILE.write_text(json.dumps(fit(examples()), indent=0) + "\n")
