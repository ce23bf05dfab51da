"""Ranking the files in and around a report by how likely the fix is to touch them.

The model is a conditional logit over the features below. `python -m benchmarks.suspect_model` fits its weights.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from posixpath import dirname

from kfc_crash.blame import is_helper, trusted
from kfc_crash.functions import DISPATCHERS, Names
from kfc_crash.guilt import is_shared, mentions
from kfc_crash.report import Frame, Report, Suspect

MODEL_FILE = Path(__file__).with_name("suspects.json")
MAX_SUSPECTS = 10

_ROLE_WORDS = Names("""
    add alloc bind check close connect create del destroy disconnect dump exit find fill free get handler init input
    ioctl lock lookup new open parse probe put rcv read recvmsg register release remove rx send sendmsg set setsockopt
    skb start stop super sync tx unregister update validate work write xmit
""")
_RARITIES = (0.4, 0.6, 0.8)

_PLACES = {
    "access": "the crashing stack",
    "alloc": "the stack that allocated the object",
    "free": "the stack that freed the object",
    "origin": "the stack that made the uninitialized value",
    "lock": "a stack that took one of the locks",
    "race": "the other side of the race",
    "interrupt": "the interrupt that was running",
    "other": "another stack of the report",
}


@dataclass(frozen=True)
class Model:
    weights: Mapping[str, float]
    commonness: Mapping[str, float]
    """From 0 to 1, for the files that many reports name. Being on every stack is no reason for suspicion."""
    fixes: Mapping[str, int]
    """For the files that several fixes touched, how many did."""

    @cached_property
    def often_fixed(self) -> dict[str, list[str]]:
        """By folder."""
        folders = defaultdict(list)
        for file in self.fixes:
            folders[dirname(file)].append(file)
        return dict(folders)


@dataclass
class Candidate:
    """A file or, in a report without file names, a function."""

    file: str | None
    frames: dict[str, list[Frame]] = field(default_factory=lambda: defaultdict(list))
    """By the role of their stack."""
    ranks: dict[str, int] = field(default_factory=dict)
    """By role: how many candidates of their own, shared code aside, come before it."""
    is_shared: bool = True
    named_at: int | None = None
    """The line that the report's opening names, such as that of a failed check."""
    holds_lock: bool = False
    is_neighbour: bool = False
    """The report does not name it, but it is in the guilty file's folder."""


@cache
def fitted_model() -> Model:
    return Model(**json.loads(MODEL_FILE.read_text()))


def rank(report: Report, model: Model | None = None) -> tuple[Suspect, ...]:
    model = model or fitted_model()
    found = candidates(report, model)
    odds = [
        math.exp(sum(model.weights.get(name, 0) * value for name, value in row.items()))
        for row in features(report, found, model)
    ]
    total = sum(odds)
    best = sorted(zip(odds, found, strict=True), key=lambda pair: -pair[0])[:MAX_SUSPECTS]
    return tuple(_suspect(candidate, math.floor(odd / total * 1e4) / 1e4) for odd, candidate in best)


def candidates(report: Report, model: Model) -> list[Candidate]:
    found = named_candidates(report)
    files = {each.file for each in found}
    if report.guilty_file and any(frame.file for frame in report.frames):
        neighbours = model.often_fixed.get(dirname(report.guilty_file), ())
        found += [Candidate(file, is_neighbour=True) for file in neighbours if file not in files]
    return found


def named_candidates(report: Report) -> list[Candidate]:
    stacks = [(stack.role, trusted(stack.frames)) for stack in report.stacks]
    by_file = any(frame.file for _, frames in stacks for frame in frames)
    found: dict[str, Candidate] = {}
    for role, frames in stacks:
        own: set[str] = set()
        for frame in frames:
            # In a symbolized report, a frame without a file is assembly, or in a module that was not at hand.
            key = frame.file or (frame.function if frame.module or not by_file else None)
            if key is None:
                continue
            candidate = found.setdefault(key, Candidate(frame.file))
            candidate.frames[role].append(frame)
            candidate.ranks[role] = min(len(own), candidate.ranks.get(role, len(own)))
            if not is_helper(frame.function) and not (frame.file and is_shared(frame.file)):
                candidate.is_shared = False
                own.add(key)
    _add_named(found, report, by_file=by_file)
    return list(found.values())


def _add_named(found: dict[str, Candidate], report: Report, *, by_file: bool) -> None:
    # A failed check names its file even where frames do not, and the check is in the innermost frame.
    innermost = [frame.function for stack in report.stacks[:1] for frame in stack.frames[:1]]
    checker = found.get(innermost[0]) if innermost and not by_file else None
    for file, line in mentions("\n".join(report.facts)):
        if checker and checker.file is None and not checker.is_shared and not is_shared(file):
            checker.file, checker.named_at = file, line
        elif not checker or checker.file != file:
            candidate = found.setdefault(file, Candidate(file, is_shared=is_shared(file)))
            candidate.named_at = candidate.named_at or line
    for text in report.text.split("\n"):
        for file, _ in mentions(text) if "}, at: " in text else ():
            found.setdefault(file, Candidate(file, is_shared=is_shared(file))).holds_lock = True
    for file, _ in mentions(report.text) if by_file or not found else ():
        found.setdefault(file, Candidate(file, is_shared=is_shared(file)))


def features(report: Report, found: list[Candidate], model: Model) -> list[dict[str, float]]:
    commonness = model.commonness
    rare = {id(each): 1 - commonness.get(each.file or "", 0) for each in found}
    folders: Counter[str] = Counter()
    for each in found:
        if each.file and not each.is_shared:
            folders[dirname(each.file)] += rare[id(each)] > 0.7
    rarest = max((rare[id(each)] for each in found if not each.is_shared), default=0)
    own = [each for each in found if not each.is_shared]
    # On each stack, the first file that is rarer than each step.
    firsts = {
        f"first on {role} above {step}": min(on_stack, key=lambda each: each.ranks[role])
        for role in ("access", "alloc", "free", "origin")
        for step in _RARITIES
        if (on_stack := [each for each in own if role in each.ranks and rare[id(each)] > step])
    }
    crashing = [frame for stack in report.stacks[:1] for frame in trusted(stack.frames)]
    innermost = next((frame.file for frame in crashing if frame.file), None)
    handlers = {
        callee.file
        for callee, caller in pairwise(crashing)
        if caller.function in DISPATCHERS and callee.function not in DISPATCHERS
    }
    rows: list[dict[str, float]] = []
    for each in found:
        fixes = math.log(max(model.fixes.get(each.file or "", 1), 1))
        if each.is_neighbour:
            in_fs = (each.file or "").startswith("fs/")
            rows.append({"neighbour": 1, "neighbour's fixes": fixes, "neighbour in fs": in_fs})
            continue
        rarity = rare[id(each)]
        row = _stack_features(report, each, rarity)
        row["rarity"] = rarity
        row["fixes"] = fixes
        row["fixes, for a rare file"] = fixes * rarity
        row |= {name: 1 for name, first in firsts.items() if first is each}
        row["holds a lock"] = each.holds_lock and not each.is_shared
        row["off the stacks"] = not each.ranks
        row["rarity squared"] = rarity**2
        row["rarest"] = not each.is_shared and rarity == rarest
        row["shared"] = each.is_shared
        row["named"] = each.named_at is not None
        row["named and own"] = each.named_at is not None and not each.is_shared
        if each.file:
            folder = dirname(each.file)
            row["guilty"] = each.file == report.guilty_file
            row["beside guilty"] = folder == dirname(report.guilty_file or "")
            row["rare, beside guilty"] = rarity * (row["beside guilty"] and not row["guilty"] and not each.is_shared)
            row["innermost"] = each.file == innermost
            row["rare handler"] = rarity * (each.file in handlers)
            row["only inlined"] = {frame.inline for frames in each.frames.values() for frame in frames} == {True}
            row[f"{report.kind}: rarity"] = rarity / 2
            row[f"in {'/'.join(folder.split('/')[:2])}"] = ("/" in folder) / 2
            row["company"] = math.log1p(folders[folder])
            row["header"] = each.file.endswith(".h")
            row["private header"] = each.file.endswith(".h") and "include/" not in each.file
            row[f"under {each.file.partition('/')[0]}"] = 1
            row[f"file {each.file}"] = each.file in commonness
        rows.append(row)
    return rows


def _stack_features(report: Report, candidate: Candidate, rarity: float) -> dict[str, float]:
    row: dict[str, float] = {}
    functions = {frame.function for frames in candidate.frames.values() for frame in frames}
    row["titled"] = report.function in functions
    row["titled and rare"] = row["titled"] * rarity
    row["functions"] = math.log1p(len(functions))
    # Names tell roles apart: a `probe` or `release` is likelier at fault than a `get` or `put`.
    for frames in list(candidate.frames.values())[:1] if not candidate.is_shared else ():
        row |= {f"word {word}": 0.5 for word in frames[0].function.split("_")[-2:] if word in _ROLE_WORDS}
    row["stacks"] = max(len(candidate.frames) - 1, 0)
    for role, before in candidate.ranks.items():
        nearness = 1 / (1 + before)
        row[f"on {role}"] = 1
        row[f"near {role}"] = nearness
        if not candidate.is_shared:
            row[f"own and near {role}"] = nearness
            row[f"own, rare and near {role}"] = nearness * rarity
            row[f"{report.kind}: own and near {role}"] = nearness
            row[f"depth {role}"] = math.log1p(before)
    return row


def _suspect(candidate: Candidate, score: float) -> Suspect:
    roles = sorted(candidate.ranks, key=lambda role: (role == "other", candidate.ranks[role]))
    frames = candidate.frames[roles[0]] if roles else []
    frame = next((each for each in frames if not is_helper(each.function)), next(iter(frames), None))
    reasons = [] if candidate.named_at is None else ["named by the report"]
    for role in roles[:3]:
        first = candidate.ranks[role] == 0 and not candidate.is_shared
        reasons.append(
            f"{'first' if first else 'further down' if candidate.ranks[role] else 'a helper'} on {_PLACES[role]}"
        )
    if candidate.holds_lock:
        reasons.append("took a lock that is still held")
    if candidate.is_neighbour:
        reasons.append("not in the report, but fixes in the guilty file's folder often land here")
    return Suspect(
        file=candidate.file,
        function=frame.function if frame else "",
        score=score,
        reason="; ".join(reasons) or "mentioned in the report",
        line=(frame and frame.line) or candidate.named_at,
    )
