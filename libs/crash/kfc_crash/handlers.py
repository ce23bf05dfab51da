"""Finding the functions that write, free, lock, get or put what a report's lines use, or call one that does."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from posixpath import join
from typing import NamedTuple

from kfc_crash.handling import Act, Thing, acts_of, calls_of, used_at
from kfc_crash.sightings import Sighting, is_machinery, is_own
from kfc_text.c import Function, functions_in

Key = tuple[str, str]
"""A file and a function."""

_MAX_FILE_BYTES = 2 << 20
_MAX_CALLERS = 2
_KINDS = {"member": 1.0, "global": 1.0, "result": 0.7, "struct": 0.5}
_PER_STEP = 0.75
_THROUGH_A_CALL = 0.4


class Handling(NamedTuple):
    weight: float
    key: Key
    words: str
    line: int


class _Use(NamedTuple):
    weight: float
    function: str
    line: int | None


class Handlers:
    """It reads only the files that it is pointed to, so it needs no index."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._functions = lru_cache(256)(self._read)
        self._acts = lru_cache(1 << 14)(lambda function: list(acts_of(function)))

    def files_in(self, folder: str) -> list[str]:
        place = self._within(folder)
        return sorted(join(folder, each.name) for each in place.glob("*.[ch]")) if place else []

    def find(self, seen: Sequence[Sighting], files: Sequence[str], presence: Callable[[Key], float]) -> list[Handling]:
        """`presence` says how likely a function is to have run."""
        uses = self._uses(seen)
        functions = {
            (file, name): function
            for file in (files if uses else ())
            for name, function in self._functions(file).items()
            if not is_machinery(name, file)
        }
        acts = [(key, act) for key, function in functions.items() for act in self._acts_on(function, uses)]
        # What many functions do says little about each.
        crowd: dict[tuple[Thing, bool], float] = defaultdict(float)
        for key, act in acts:
            crowd[act.thing, act.is_on_a_part] += presence(key)
        found, passed_on = [], []
        for key, act in acts:
            use = uses[act.thing]
            found.append(
                Handling(
                    use.weight / math.sqrt(max(crowd[act.thing, act.is_on_a_part], 1)), key, _told(act, use), act.line
                )
            )
            passed_on += found[-1:] if act.thing.kind != "result" and not act.is_on_a_part else []
        # A stack's frames call each other anyway.
        stacked = {(each.frame.file, each.frame.function) for each in seen}
        return [*found, *(each for each in _callers(passed_on, functions) if each.key not in stacked)]

    def _uses(self, seen: Sequence[Sighting]) -> dict[Thing, _Use]:
        """What each stack's innermost line uses, and its callers' for as long as it comes from a parameter."""
        uses: dict[Thing, _Use] = {}
        own = [each for each in seen if each.role.weight >= 0.5 and is_own(each.frame.function, each.frame.file)]
        for role in dict.fromkeys(each.role for each in own):
            for depth, frame in enumerate([each.frame for each in own if each.role == role][: 1 + _MAX_CALLERS]):
                if not (function := self._functions(frame.file or "").get(frame.function)):
                    continue
                found = used_at(function, frame.line)
                line = frame.line if found.is_of_the_line else None
                for thing, steps in found.things.items():
                    use = _Use(role.weight * _KINDS[thing.kind] * _PER_STEP ** (steps + depth), frame.function, line)
                    uses[thing] = max(uses.get(thing, use), use, key=lambda each: each.weight)
                if not found.needs_caller:
                    break
        # It is no news that one frame calls the next.
        called = {Thing("result", each.frame.function) for each in seen}
        return {thing: use for thing, use in uses.items() if thing not in called}

    def _acts_on(self, function: Function, uses: Mapping[Thing, _Use]) -> list[Act]:
        """One for each thing. To free or put a whole object is rarer than to touch a part, so that is the one."""
        acts = [Act(Thing("result", function.name), function.first)]
        code = function.head + function.body
        if any(thing.name in code for thing in uses if thing.kind != "result"):
            acts += sorted(self._acts(function), key=lambda act: act.is_on_a_part)
        found = {act.thing: act for act in reversed(acts) if act.thing in uses}.values()
        # That a function touches what it uses itself is no news.
        return [act for act in found if act.is_on_the_object or uses[act.thing].function != function.name]

    def _read(self, file: str) -> dict[str, Function]:
        path = self._within(file)
        try:
            is_source = path and path.is_file() and path.stat().st_size <= _MAX_FILE_BYTES
            found = functions_in(path.read_text("utf-8", "replace")) if path and is_source else []
        except OSError:
            return {}
        return {each.name: each for each in reversed(found)}

    def _within(self, name: str) -> Path | None:
        """A report or a link may name a place outside the tree."""
        try:
            path = (self._root / name).resolve()
        except (OSError, ValueError, RuntimeError):
            return None
        return path if path.is_relative_to(self._root) else None


def _callers(handlings: Sequence[Handling], functions: Mapping[Key, Function]) -> Iterator[Handling]:
    best = {each.key[1]: each for each in sorted(handlings)}
    calls = [
        (key, best[name], line)
        for key, function in functions.items()
        for name, line in calls_of(function, best).items()
        # A file's own function hides another of that name.
        if name != key[1] and (key[0] == best[name].key[0] or (key[0], name) not in functions)
    ]
    crowd = Counter(callee for _, callee, _ in calls)
    for key, callee, line in calls:
        weight = callee.weight * _THROUGH_A_CALL / math.sqrt(crowd[callee])
        yield Handling(weight, key, f"calls {callee.key[1]}, which {callee.words}", line)


def _told(act: Act, use: _Use) -> str:
    where = f" for line {use.line}" if use.line else ""
    if act.thing.kind == "result":
        return f"{use.function} calls it{where}"
    return f"{act} ({use.function} uses {'one' if act.thing.kind == 'struct' else 'it'}{where})"
