"""How well `kfcctl triage` agrees with labelled reports, and what a large log costs it."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.figures import Figure, share
from benchmarks.suspect_model import FOLDS, Example, examples, fit, fold_of, records
from kfc_crash.parser import parse
from kfc_crash.report import Report
from kfc_crash.suspects import candidates, rank
from tests.crash.logs import BOOT, KASAN, stamped
from tests.support.kfcctl import PROGRAM

_HELD_OUT_FROM = "2024"
_YEARS = ("2021", "2022", "2023")
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def run() -> Iterable[Figure]:
    yield from _large_log()
    yield from _labelled_reports()
    yield from _syzbot_bugs()


def _labelled_reports() -> Iterator[Figure]:
    """The rules were mended with these cases in view, so new reports score lower."""
    found = [(case, next(iter(parse(case["log"])), None)) for case in records("reports.jsonl.gz")]
    titled = [(case, report) for case, report in found if "title" in case]
    intact = [_has_title(case, report) for case, report in titled if not case["corrupted"]]
    marked = [bool(report and report.corrupted) == bool(case["corrupted"]) for case, report in titled]
    guilty = [
        bool(report and report.guilty_file == case["guilty_file"]) for case, report in found if "title" not in case
    ]
    yield share("Right title, intact cases", intact, 95)
    yield share("Right about corruption", marked)
    yield share("Right guilty file", guilty, 90)


def _has_title(case: dict[str, Any], report: Report | None) -> bool:
    """A case with no title has no crash."""
    return (report.title if report else None) in (case["title"], *(case["alt_titles"] or ()))


def _syzbot_bugs() -> Iterator[Figure]:
    bugs = examples()
    # syzbot adds the tree that failed to boot before a title, and the number of a recurrence after it.
    titles = (re.sub(r"^\S+ (?:boot|test) error: | \(\d+\)$", "", bug["title"]) for bug in records("bugs.jsonl.gz"))
    same = [title in bug.report.titles for title, bug in zip(titles, bugs, strict=True)]
    yield share("Has the title that syzbot gave at the time", same)
    yield from _suspects(bugs)
    guilty = [bug.report.guilty_file in bug.fixed_files for bug in bugs if bug.fixed_files]
    yield share("For comparison: the guilty file is a fixed file", guilty)


def _suspects(bugs: list[Example]) -> Iterator[Figure]:
    """The features were chosen on the earlier bugs. A fix counts as of the last report that it closed."""
    dates = {bug.fix: bug.reported_at for bug in sorted(bugs, key=lambda bug: bug.reported_at)}

    def between(start: str, end: str) -> list[Example]:
        return [bug for bug in bugs if bug.fixed_files and start <= dates[bug.fix] < end]

    early = between("", _HELD_OUT_FROM)
    folds = [[bug for bug in early if fold_of(bug.fix) == fold] for fold in range(FOLDS)]
    splits = {
        "cross-validated by fix": [
            ([bug for other in folds if other is not fold for bug in other], fold) for fold in folds
        ],
        "fitted on the years before": [(between("", year), between(year, f"{int(year) + 1}")) for year in _YEARS],
        f"held out, from {_HELD_OUT_FROM} on": [(early, between(_HELD_OUT_FROM, "9999"))],
    }
    for name, pairs in splits.items():
        fitted = [(fit(training), tested) for training, tested in pairs]
        hits = [
            [s.file in bug.fixed_files for s in rank(bug.report, weights)]
            for weights, tested in fitted
            for bug in tested
        ]
        yield share(f"A fixed file ranked first, {name}", [any(each[:1]) for each in hits], 62)
        yield share(f"A fixed file in the first five, {name}", [any(each[:5]) for each in hits], 85)
    reachable = [any(each.file in bug.fixed_files for each, _ in candidates(bug.report)) for bug in between("", "9999")]
    yield share("A fixed file is among the candidates", reachable)


def _large_log() -> Iterator[Figure]:
    (small, _), (large, memory) = _cost(megabytes=10), _cost(megabytes=100)
    yield Figure("CPU time for a 100 MB log", large, "s")
    yield Figure("CPU time for a 100 MB log, over that for 10 MB", large / small, "x", at_most=12)
    yield Figure("Peak memory for a 100 MB log", memory, "MB", at_most=300)


def _cost(megabytes: int) -> tuple[float, float]:
    """The log has a crash every 100 kB or so."""
    block = stamped(BOOT * 100 + KASAN).encode()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with log.open("wb") as file:
            file.writelines(block for _ in range(megabytes * 10**6 // len(block)))
        # A child's peak memory starts at its parent's, so a small process stands between and does the measuring.
        command = [sys.executable, "-c", _MEASURE, PROGRAM, "triage", log, "--json"]
        seconds, kibibytes = subprocess.run(command, capture_output=True, check=True).stdout.split()
    return float(seconds), int(kibibytes) * 1024 / 10**6
