"""Ranking the files in and around a report by how likely the fix is to touch them.

The model is a conditional logit over the features below. `python -m benchmarks.suspect_model` fits its weights.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from posixpath import basename, dirname, join

from kfc_crash import atlas
from kfc_crash.functions import DISPATCHERS
from kfc_crash.guilt import is_shared, mentions
from kfc_crash.report import Report, Suspect
from kfc_crash.sightings import Sighting, is_machinery, is_own, most_telling, sightings

MODEL_FILE = Path(__file__).with_name("suspects.json")
MAX_SUSPECTS = 10

Weights = Mapping[str, float]

_NEAR_FOLDERS = 2
_NEIGHBOURS = 12
_AREAS = ("arch", "block", "drivers", "fs", "include", "kernel", "lib", "mm", "net", "security", "sound")
_WORD = re.compile(r"[a-z0-9]+")


@dataclass
class Candidate:
    """A file or, in a report without file names, a function."""

    file: str | None
    seen: list[Sighting] = field(default_factory=list)
    named_at: int | None = None
    """The line that the report's opening names, such as that of a failed check."""
    lock_lines: list[str] = field(default_factory=list)
    """The report's lines on locks that were taken here."""
    beside: str | None = None
    """For one that the report does not name, the file in its folder that it does."""

    @property
    def is_own(self) -> bool:
        if self.seen:
            return any(is_own(each.frame.function, each.frame.file) for each in self.seen)
        return not is_shared(self.file or "")

    @property
    def depths(self) -> dict[str, int]:
        """By the role of a stack, how many other candidates come before it there."""
        deepest_first = sorted(self.seen, key=lambda each: -each.keys_before)
        return {each.role.name: each.keys_before for each in deepest_first}

    @property
    def particularity(self) -> float:
        return atlas.particularity(self.file) if self.file else 0.7


@cache
def fitted_weights() -> Weights:
    weights: Weights = json.loads(MODEL_FILE.read_text())
    return weights


def rank(report: Report, weights: Weights | None = None) -> tuple[Suspect, ...]:
    weights = weights or fitted_weights()
    described = candidates(report)
    odds = [math.exp(sum(weights.get(name, 0) * value for name, value in row.items())) for _, row in described]
    total = sum(odds)
    best = sorted(zip(odds, described, strict=True), key=lambda pair: -pair[0])[:MAX_SUSPECTS]
    return tuple(_suspect(candidate, math.floor(odd / total * 1e4) / 1e4) for odd, (candidate, _) in best)


def candidates(report: Report) -> list[tuple[Candidate, dict[str, float]]]:
    """Each with its features."""
    named = _named(report)
    words = set(_WORD.findall(" ".join(report.facts).lower()))
    found = [(each, _on_stacks(report, each) | _of_file(report, each.file, words)) for each in named]
    if not any(frame.file for frame in report.frames):
        return found
    files = {each.file for each in named}
    for nearest, share in _near_folders(named):
        folder = atlas.folder_of(nearest)
        for file in (join(dirname(nearest), name) for name in list(folder.files)[:_NEIGHBOURS]):
            if file not in files and not is_machinery("", file):
                row = {
                    "unnamed": 1,
                    "unnamed: its folder's share": share,
                    "unnamed: its folder's users": math.log1p(folder.users) / 5,
                    "unnamed: size": _size(file),
                }
                found.append((Candidate(file, beside=nearest), row))
    return found


def _named(report: Report) -> list[Candidate]:
    found: dict[str, Candidate] = {}
    for each in sightings(report):
        found.setdefault(each.key, Candidate(each.frame.file)).seen.append(each)
    by_file = any(each.file for each in found.values())
    # A failed check names its file even where frames do not, and the check is in the innermost frame.
    innermost = [frame.function for stack in report.stacks[:1] for frame in stack.frames[:1]]
    checker = found.get(innermost[0]) if innermost and not by_file else None
    for file, line in mentions("\n".join(fact for fact in report.facts if "}, at: " not in fact)):
        if checker and checker.file is None and checker.is_own and not is_shared(file):
            checker.file, checker.named_at = file, line
        elif not checker or checker.file != file:
            candidate = found.setdefault(file, Candidate(file))
            candidate.named_at = candidate.named_at or line
    for text in report.text.split("\n"):
        for file, _ in mentions(text) if "}, at: " in text else ():
            found.setdefault(file, Candidate(file)).lock_lines.append(text)
    for file, _ in mentions(report.text) if by_file or not found else ():
        if not (by_file and is_shared(file)):
            found.setdefault(file, Candidate(file))
    return [each for each in found.values() if not is_machinery("", each.file)]


def _near_folders(named: list[Candidate]) -> list[tuple[str, float]]:
    """The folders that the report is most about, each as its most telling file and its share of the report."""
    folders: dict[str, dict[str, float]] = defaultdict(dict)
    for each in named:
        if each.file and each.is_own:
            nearness = sum(seen.role.weight / (1 + seen.keys_before) for seen in most_telling(each.seen))
            nearness += (bool(each.lock_lines) + (each.named_at is not None)) / 2
            folders[dirname(each.file)][each.file] = nearness * (0.1 + each.particularity) ** 2
    total = sum(sum(files.values()) for files in folders.values()) or 1
    shares = [(max(files, key=files.__getitem__), sum(files.values()) / total) for files in folders.values()]
    return sorted(shares, key=lambda pair: -pair[1])[:_NEAR_FOLDERS]


def _on_stacks(report: Report, candidate: Candidate) -> dict[str, float]:
    functions = {each.frame.function for each in candidate.seen}
    own = candidate.is_own
    row: dict[str, float] = {
        "shared": not own,
        "particular": candidate.particularity,
        "off the stacks": not candidate.seen,
        "titled": report.function in functions,
        "named": own and candidate.named_at is not None,
        "only inlined": {each.frame.inline for each in candidate.seen} == {True},
        "dispatches": sum(function in DISPATCHERS for function in functions) / max(len(functions), 1),
    }
    for role, before in candidate.depths.items():
        row[f"on {role}"] = 1
        if own:
            row[f"depth on {role}"] = math.log1p(before)
            row[f"particular and near on {role}"] = candidate.particularity / (1 + before)
    return row


def _of_file(report: Report, file: str | None, words: set[str]) -> dict[str, float]:
    if file is None:
        return {}
    folder, area = atlas.folder_of(file), file.partition("/")[0]
    name = set(_WORD.findall(basename(file))[:-1]) - set(file.split("/"))
    return {
        "size": _size(file),
        "exports": math.log1p(atlas.file_at(file).exports) / 3,
        "its folder's size": math.log1p(folder.size) / 4,
        "its folder's users": math.log1p(folder.users) / 5,
        "guilty": file == report.guilty_file,
        "beside the guilty file": dirname(file) == dirname(report.guilty_file or ""),
        "its name is among the facts": not name.isdisjoint(words),
        f"under {area}": area in _AREAS,
    }


def _size(file: str) -> float:
    return math.log(atlas.file_at(file).hundreds_of_lines / 10 + 0.05) if file.endswith(".c") else 0


def _suspect(candidate: Candidate, score: float) -> Suspect:
    """A reason is about the function that is shown, unless it says otherwise."""
    telling = most_telling(candidate.seen)
    frame = telling[0].frame if telling else None
    function = frame.function if frame else ""
    own = most_telling(each for each in candidate.seen if each.frame.function == function)
    reasons = [each.reason for each in own[:3]]
    others = [each for each in telling if each.role.weight >= 0.5 and each.role not in {seen.role for seen in own}]
    reasons += [f"in the same file, {each.frame.function} is {each.reason}" for each in others[:2]]
    if candidate.named_at not in (None, frame and frame.line):
        reasons.insert(0, f"the report names line {candidate.named_at} of the file")
    if candidate.lock_lines:
        is_taker = function and any(re.search(rf"at: {re.escape(function)}\b", text) for text in candidate.lock_lines)
        reasons.append(f"{'takes' if is_taker else 'the file takes'} a lock that the report lists")
    if candidate.beside:
        reasons.append(f"on no stack, but in the folder of {candidate.beside}")
    return Suspect(
        file=candidate.file,
        function=function,
        score=score,
        reason="; ".join(reasons) or "mentioned in the report",
        line=(frame and frame.line) or candidate.named_at,
    )
