"""Choosing the source that a model with no tools is shown. Only the failure guides it, never the real fix."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kfc_crash.definitions import Tree
from kfc_crash.parser import parse
from kfc_schemas.job import Job

CHARS = 80_000
LINES_AROUND = 150
_WHOLE_FILE_LINES = 800
_MAX_FILE_BYTES = 2 << 20
_SOURCE = re.compile(r".*\.(c|cc|cpp|cxx|h|hh|hpp|inl|py|rs|go|java|[jt]s|rb|cs)")
_WORD = re.compile(r"[A-Za-z_]\w{2,}")


@dataclass(frozen=True)
class Excerpt:
    file: str
    lines: range
    """From 0."""
    text: str


def choose(job: Job, root: Path) -> list[Excerpt]:
    """The likeliest first, as many as fit."""
    detail = job.baseline.detail if job.baseline else ""
    places = {"kernel": _suspects, "project": _related}[job.spec.target.kind](job, detail, root)
    chosen: list[Excerpt] = []
    room = CHARS
    for file, line in places:
        if any(each.file == file and line in each.lines for each in chosen):
            continue
        if (excerpt := _around(root, file, line)).text and len(excerpt.text) <= room:
            chosen.append(excerpt)
            room -= len(excerpt.text)
    return chosen


def _suspects(_job: Job, crash: str, root: Path) -> Iterator[tuple[str, int]]:
    for report in Tree(root).resolve(parse(crash)[:1]):
        for suspect in report.suspects:
            if suspect.file:
                defined = re.compile(rf"(\w.*\W)?{re.escape(suspect.function)}\(.*[^;]$")
                found = (at for at, line in enumerate(_lines(root, suspect.file)) if defined.match(line))
                yield suspect.file, suspect.line - 1 if suspect.line else next(found, 0)


def _related(job: Job, failure: str, root: Path) -> Iterator[tuple[str, int]]:
    """The places that the failure names, then the files that share the rarest words with those and the failure."""
    named = [(place.file, place.line - 1) for place in job.project_baseline.locations[:3]]
    yield from named
    nearby = (line for file, at in named for line in _lines(root, file)[max(at - 20, 0) : at + 5])
    wanted = set(_WORD.findall(" ".join([failure, *job.project.test_ids, *nearby])))
    files = sorted(str(path.relative_to(root)) for path in root.rglob("*") if _SOURCE.fullmatch(path.name))
    shared = {file: wanted.intersection(_WORD.findall(" ".join([file, *_lines(root, file)]))) for file in files}
    counts = Counter(word for words in shared.values() for word in words)

    def weight(words: set[str]) -> float:
        return math.fsum(math.log1p(len(files) / counts[word]) for word in words)

    for file in sorted(files, key=lambda file: -weight(shared[file]))[:50]:
        weights = [weight(shared[file].intersection(_WORD.findall(line))) for line in _lines(root, file)]
        yield file, weights.index(max(weights)) if weights else 0


def _around(root: Path, file: str, line: int) -> Excerpt:
    lines = _lines(root, file)
    shown = range(len(lines))
    if len(lines) > _WHOLE_FILE_LINES:
        shown = shown[max(line - LINES_AROUND, 0) : line + LINES_AROUND]
    return Excerpt(file, shown, "\n".join(lines[shown.start : shown.stop]))


def _lines(root: Path, file: str) -> list[str]:
    """A report or a link may name a file outside the tree."""
    path = (root / file).resolve()
    if not (path.is_relative_to(root.resolve()) and path.is_file()) or path.stat().st_size > _MAX_FILE_BYTES:
        return []
    return path.read_text(encoding="utf-8", errors="backslashreplace").removesuffix("\n").split("\n")
