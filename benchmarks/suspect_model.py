"""Fits the weights that rank suspects: `python -m benchmarks.suspect_model` rewrites libs/crash's suspects.json."""

import gzip
import json
import math
import os
from collections import Counter
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize, sparse

from benchmarks.figures import Unavailable
from kfc_crash.parser import parse
from kfc_crash.report import Report
from kfc_crash.suspects import MODEL_FILE, Model, candidates, features, named_candidates

FOLDS = 5

_PENALTY = 0.3
_MIN_FIXES = 2
_MIN_BUGS = 8
"""A file that fewer bugs name counts as rare, and gets no weight of its own."""


@dataclass(frozen=True)
class Example:
    report: Report
    fix: str
    """Equal for bugs that share a fix."""
    fixed_files: frozenset[str]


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
        )
        for bug in records("bugs.jsonl.gz")
    ]


def fit(training: list[Example]) -> Model:
    """Maximize the likelihood that the file picked is one of those fixed."""
    touched = {(example.fix, file) for example in training for file in example.fixed_files}
    fixes = Counter(file for _, file in touched)
    commonness = _commonness(training)
    repeats = Counter(example.fix for example in training if example.fixed_files)
    rows: list[dict[str, float]] = []
    fixed: list[bool] = []
    starts, shares = [], []
    for example in training:
        if not example.fixed_files:
            continue
        # A bug must not learn from the count of its own fix.
        known = Model({}, commonness, _repeated(fixes - Counter(example.fixed_files)))
        found = candidates(example.report, known)
        if any(each.file in example.fixed_files for each in found):
            starts.append(len(rows))
            shares.append(repeats[example.fix] ** -0.5)
            rows += features(example.report, found, known)
            fixed += [each.file in example.fixed_files for each in found]
    columns = {name: index for index, name in enumerate(sorted({n for row in rows for n in row if row[n]}))}
    cells = [(float(value), at, columns[name]) for at, row in enumerate(rows) for name, value in row.items() if value]
    values, row_numbers, column_numbers = zip(*cells, strict=True)
    matrix = sparse.csr_array((values, (row_numbers, column_numbers)), shape=(len(rows), len(columns)))
    is_fixed, share = np.array(fixed), np.array(shares)
    bug_of = np.repeat(np.arange(len(starts)), np.diff([*starts, len(rows)]))

    def loss(weights: Any) -> tuple[float, Any]:
        odds = np.exp(matrix @ weights)
        total, right = np.add.reduceat(odds, starts), np.add.reduceat(odds * is_fixed, starts)
        slope = share[bug_of] * odds * (1 / total[bug_of] - is_fixed / right[bug_of])
        return share @ np.log(total / right) + _PENALTY * weights @ weights, matrix.T @ slope + 2 * _PENALTY * weights

    best = optimize.minimize(loss, np.zeros(len(columns)), jac=True, method="L-BFGS-B").x
    weights = {name: round(float(best[at]), 2) for name, at in columns.items() if abs(best[at]) >= 0.03}
    return Model(weights, commonness, _repeated(fixes))


def _repeated(fixes: Counter[str]) -> dict[str, int]:
    return {file: count for file, count in sorted(fixes.items()) if count >= _MIN_FIXES}


def _commonness(training: list[Example]) -> dict[str, float]:
    named = {(example.fix, each.file) for example in training for each in named_candidates(example.report)}
    counts = Counter(file for _, file in named if file)
    top = math.log(max(counts.values()) / (_MIN_BUGS - 1))
    return {
        file: round(math.log(count / (_MIN_BUGS - 1)) / top, 2)
        for file, count in sorted(counts.items())
        if count >= _MIN_BUGS
    }


if __name__ == "__main__":
    MODEL_FILE.write_text(json.dumps(asdict(fit(examples())), indent=0) + "\n")
