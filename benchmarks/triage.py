"""How well `kfcctl triage` agrees with labelled reports, and how long it takes against an earlier commit."""

import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import reference
from benchmarks.figures import Figure, share
from benchmarks.suspect_model import FOLDS, Example, examples, fit, fold_of, records
from kfc_crash.parser import parse
from kfc_crash.report import Report
from kfc_crash.suspects import candidates, rank
from tests.crash.logs import BOOT, KASAN, SYMBOLIZED, stamped
from tests.support.kfcctl import PROGRAM, Kfcctl

_HELD_OUT_FROM = "2024"
_YEARS = ("2021", "2022", "2023")
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_LOG_BYTES = 100 * 10**6
_MESSAGES = (
    "usb 1-{}: new high-speed USB device number {} using xhci_hcd",
    'audit: type=1400 audit({1}.123:{0}): apparmor="DENIED" operation="open" name="/proc/{0}/stat" comm="foo"',
    "EXT4-fs (loop{}): mounted filesystem {:x} r/w without journal. Quota mode: none.",
    "[UFW BLOCK] IN=eth0 OUT= SRC=192.0.2.{} DST=192.0.2.1 LEN=40 TOS=0x00 PREC=0x00 TTL=243 ID={} PROTO=TCP",
    "br0: port {}(veth{:x}) entered forwarding state",
)


def run() -> Iterable[Figure]:
    yield from _speed()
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


def _speed() -> Iterator[Figure]:
    with reference.programs() as programs, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        kfcctls = {side: Kfcctl(folder / side, program=program) for side, program in programs._asdict().items()}
        log = folder / "log"

        def seconds(pieces: Iterable[str], repeats: int) -> dict[str, float]:
            with log.open("w", encoding="utf-8") as file:
                file.writelines(pieces)
            return reference.cpu_seconds(kfcctls, "triage", log, repeats=repeats)

        for kind, report in (("raw", KASAN), ("symbolized", SYMBOLIZED)):
            taken = seconds([stamped(report)], 15)
            yield Figure(f"One {kind} report, start to end", taken["now"], "s")
            yield Figure(f"  that over {reference.COMMIT}'s", taken["now"] / taken["then"], "x", at_most=0.5)
        for kind, lines in (("ten crashes", _ordinary_log()), ("a crash every 90 kB", _crowded_log())):
            taken = seconds(lines, 1)
            yield Figure(f"A 100 MB log with {kind}", taken["now"], "s")
            yield Figure(f"  speed-up over {reference.COMMIT}", taken["then"] / taken["now"], "x", at_least=5)
        # A child's peak memory starts at its parent's, so a small process stands between and does the measuring.
        command = [sys.executable, "-c", _MEASURE, PROGRAM, "triage", log, "--json"]
        kibibytes = int(subprocess.run(command, capture_output=True, check=True).stdout)
        yield Figure("Peak memory for that log", kibibytes * 1024 / 10**6, "MB", at_most=300)


def _ordinary_log() -> Iterator[str]:
    """A busy server's messages, no two of them alike."""
    draw = random.Random(0)
    for _ in range(10):
        yield stamped(BOOT + KASAN)
        size = 0
        while size < _LOG_BYTES // 10:
            message = draw.choice(_MESSAGES).format(draw.randrange(256), draw.getrandbits(28))
            yield (line := f"[{size / 100:12.6f}] {message}\n")
            size += len(line)


def _crowded_log() -> list[str]:
    """Half of the lines between its crashes look like headers."""
    block = stamped(BOOT * 100 + KASAN)
    return [block] * (_LOG_BYTES // len(block))
