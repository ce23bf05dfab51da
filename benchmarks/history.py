"""How well history search finds a bug's relatives, what that does for localization, and what a large history costs."""

import re
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from benchmarks import history_model, suspect_model
from benchmarks.figures import Figure, share
from benchmarks.history_model import Example
from benchmarks.suspect_model import FOLDS, fold_of
from kfc_crash.suspects import rank
from kfc_history.embedding import Embedder, chosen_model
from kfc_history.likeness import Model
from kfc_history.search import LEAD, Match, find_leads, search
from kfc_history.signatures import Query
from kfc_history.sqlite import SqliteStore
from kfc_history.store import Store
from kfc_planner import suspects
from kfc_planner.plan import MAX_CASES
from kfc_runtime.home import Home
from kfc_schemas.spec import Cutoff

_COPIES = 10
_SAMPLE = 200
_SYMBOLS = re.compile(r"^.*\[inline\]\n|(?<=[0-9a-f]) [\w./-]+\.[chS]:\d+$", re.MULTILINE)


def run() -> Iterable[Figure]:
    bugs = history_model.examples()
    models = [history_model.fit([bug for bug in bugs if fold_of(bug.fix) != fold]) for fold in range(FOLDS)]
    with tempfile.TemporaryDirectory() as folder:
        with SqliteStore(Path(folder, "all.db")) as store:
            store.put([(bug.case, bug.signature) for bug in bugs])
            yield from _relatives(store, bugs, models)
            yield from _localization(store, bugs, models)
        yield from _descriptions(Path(folder, "titles.db"), bugs)
        yield from _large_history(Path(folder, "large.db"), bugs)


def _relatives(store: Store, bugs: list[Example], models: list[Model]) -> Iterator[Figure]:
    """A query is a bug's report alone, and is scored by a model that never saw a bug with its fix."""
    sizes = Counter(bug.case.fixes[0].commit for bug in bugs)
    asked = [bug for bug in bugs if bug.case.fixes[0].commit and sizes[bug.fix] > 1]

    def top_five(bug: Example, report: str) -> list[tuple[Match, bool]]:
        found = search(store, Query.of_text(report), 6, model=models[fold_of(bug.fix)]).matches
        return [(match, match.case.fixes[0].commit == bug.fix) for match in found if match.case.id != bug.case.id][:5]

    lists = [top_five(bug, bug.case.report) for bug in asked]
    hits = [any(right for _, right in each) for each in lists]
    yield share("A bug with the same fix in the first five, cross-validated by fix", hits, 82)
    firsts = [each[0] for each in lists if each]
    yield share(f"The first match has it, at {LEAD} or more", [right for match, right in firsts if match.score >= LEAD])
    yield share(f"The first match has it, below {LEAD}", [right for match, right in firsts if match.score < LEAD])
    bare = [top_five(bug, _SYMBOLS.sub("", bug.case.report)) for bug in asked[::3]]
    yield share("In the first five, for a query without files or lines", [any(r for _, r in each) for each in bare])


def _localization(store: Store, bugs: list[Example], models: list[Model]) -> Iterator[Figure]:
    """History holds no case with the bug's own fix, and none from the day of its report or later."""
    reports = suspect_model.examples()
    alone, helped = [], []
    for fold in range(FOLDS):
        ranker = suspect_model.fit([each for each in reports if fold_of(each.fix) != fold])
        for bug, example in zip(bugs, reports, strict=True):
            if example.fixed_files and fold_of(example.fix) == fold:
                cutoff = Cutoff(before=bug.case.reported_at, excluded_fixes=(bug.case.id,))
                found = find_leads(store, Query.of_reports([example.report]), cutoff, models[fold])
                own = rank(example.report, ranker)
                alone.append([each.file in example.fixed_files for each in own])
                helped.append([each.place in example.fixed_files for each in suspects.rank(own, found[:MAX_CASES])])
    for name, lists in (("without history", alone), ("with earlier history", helped)):
        yield share(f"A fixed file ranked first, {name}", [any(each[:1]) for each in lists])
        yield share(f"A fixed file in the first five, {name}", [any(each[:5]) for each in lists])


def _descriptions(path: Path, bugs: list[Example]) -> Iterator[Figure]:
    """The subject of a bug's fix stands for a description of it. The stored cases lack their fixes."""
    fix_of = {bug.case.id: bug.fix for bug in bugs}
    asked = {bug.fix: bug.case.fixes[0].subject for bug in bugs if bug.case.fixes[0].subject}
    embedder = Embedder(chosen_model(), Home.from_settings().cache / "models")
    with SqliteStore(path) as store:
        cases = [replace(bug.case, fixes=()) for bug in bugs]
        seconds = []
        for part in (cases[: len(cases) // 4], cases[len(cases) // 4 :]):
            start = time.process_time()
            store.add(part)
            seconds.append(time.process_time() - start)
        yield Figure(f"CPU time to import {len(cases)} cases", sum(seconds), "s")
        yield Figure("That, over the time for a quarter of them", sum(seconds) / seconds[0], "x", at_most=5)
        store.embedder, start = embedder, time.process_time()
        store.add([])
        yield Figure("CPU time to embed them", time.process_time() - start, "s")
        for name, store.embedder in (("keywords", None), ("keywords and vectors", embedder)):
            if store.embedder and store.notes:
                return
            found = {fix: search(store, Query.of_text(words), 5).matches for fix, words in list(asked.items())[::2]}
            hits = [any(fix_of[match.case.id] == fix for match in matches) for fix, matches in found.items()]
            yield share(f"A description finds its bug in the first five, by {name}", hits)


def _large_history(path: Path, bugs: list[Example]) -> Iterator[Figure]:
    """Copies of the cases, which makes every keyword ten times as common."""
    seconds = []
    with SqliteStore(path) as store:
        for copy in range(_COPIES):
            entries = [(replace(bug.case, id=f"{copy}-{bug.case.id}"), bug.signature) for bug in bugs]
            start = time.process_time()
            for at in range(0, len(entries), _SAMPLE):
                store.put(entries[at : at + _SAMPLE])
            seconds.append(time.process_time() - start)
        yield Figure(
            "CPU time to store the tenth copy of the cases, over the first", seconds[-1] / seconds[0], "x", at_most=2
        )
        times = []
        for bug in bugs[:_SAMPLE]:
            start = time.process_time()
            search(store, Query.of_text(bug.case.report), 5)
            times.append(1000 * (time.process_time() - start))
        size = f"{store.count()} cases"
    yield Figure(f"CPU time of a query at {size}, median", statistics.median(times), "ms", at_most=100)
    yield Figure(f"CPU time of a query at {size}, 95th percentile", statistics.quantiles(times, n=20)[-1], "ms")
