"""How alike the bugs are whose lessons memory recalls for each other.

Every pair of the real bugs in `bugs.jsonl.gz` is given to memory's test of likeness. A pair counts as right if the two
real fixes change a file in common.
"""

from collections.abc import Iterable
from itertools import combinations

from benchmarks.figures import Figure, share
from benchmarks.suspect_model import records
from kfc_memory.recall import LEAST_LIKENESS, likeness
from kfc_memory.situation import situation_of_crash


def run() -> Iterable[Figure]:
    known = (bug for bug in records("bugs.jsonl.gz") if bug.get("fix_files"))
    bugs = [(situation_of_crash(bug["title"], bug["report"]), set(bug["fix_files"])) for bug in known]
    alike, linked = [], []
    for (one, files), (other, other_files) in combinations(bugs, 2):
        if likeness(one, other) >= LEAST_LIKENESS:
            alike.append(bool(files & other_files))
        if one.topic == other.topic or set(one.keywords) & set(other.keywords):
            linked.append(bool(files & other_files))
    yield share("Fixed in the same file, of the pairs that memory calls alike", alike)
    yield share("The same, of the pairs with their kind or any place in common", linked)
