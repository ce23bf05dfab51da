"""Ways out of a function that keep a lock or an object which the ways beside them give up.

No neighbour gets to most error paths, so a patch that mends one of several, or adds one, is read for them.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kfc_validator.kernel.flags.flow import Flow, Step
from kfc_validator.kernel.flags.lifetimes import RELEASE
from kfc_validator.kernel.flags.signs import Crash, Sign, balance, changes
from kfc_validator.kernel.flags.source import Call, ChangedFile, calls
from kfc_validator.kernel.flags.statements import spaced

_UNLOCK = re.compile(r"\w*unlock\w*|up_(read|write)|release_sock")
_GIVES_UP = re.compile(f"{_UNLOCK.pattern}|{RELEASE.pattern}")
_CALLED, _MADE = r"\w+ \(", r"\w*(alloc|dup|create|new|asprintf)\w* \("
_TAKERS = (
    (r"unlock.*", "(try_?)?lock.*"),
    (r"^up_.*", "down_.*"),
    ("release_sock", "lock_sock.*"),
    ("put", "(get|hold)"),
)
_ASSIGNED = re.compile(r"(\w+) = ")
_ERROR = re.compile(
    r"- E[A-Z0-9]+\b|\b(ERR_PTR|PTR_ERR|IS_ERR)\b|^if \( (unlikely \( )?(err|error|ret|rc|res|r)( < 0)? \)"
)
_MAX_STEPS = 600


@dataclass(frozen=True)
class Skip:
    release: str
    is_lock: bool
    condition: str
    jump: str


def signs(files: Sequence[ChangedFile], crash: Crash) -> Iterator[Sign]:
    """Only for what the patch has changed the fate of. One release too many is rightly mended by skipping it."""
    excused = {
        True: crash.is_a("unlock balance"),
        False: crash.is_a("use-after-free|double.free|invalid.free|refcount|underflow"),
    }
    _, gained = balance(files, _GIVES_UP)
    for change in (each for each in changes(files) if each.function):
        old, new = skips(change.before), skips(change.after)
        before, after = (Counter(each.release for each in side) for side in (old, new))
        mended = {*(before - after), *(str(site.call) for site in gained if site.change == change)}
        for each in (each for each in new if not excused[each.is_lock]):
            if each.release in mended or (each.release in after - before and each not in old):
                how = f"{'still' if each in old else 'now'} leaves by `{each.jump}` after `{each.condition}`"
                yield Sign("skipped-release", change.where, f"{how} without {each.release}")


def skips(body: str) -> list[Skip]:
    flow = Flow(body)
    if len(flow.steps) > _MAX_STEPS:
        return []
    made = (call for step in flow.steps for call in calls(step.text, _GIVES_UP) if not call.start)
    releases = {(bool(_UNLOCK.fullmatch(call.name)), _subject(call)): call for call in made}
    return [each for call in releases.values() for each in _Held(flow, call).skips()]


def _subject(call: Call) -> str:
    return call.first_argument or call.name


class _Held:
    """What one call gives up, within one function."""

    def __init__(self, flow: Flow, release: Call) -> None:
        self._flow = flow
        self._release = release
        self._is_lock = bool(_UNLOCK.fullmatch(release.name))
        name = re.escape(spaced(_subject(release)))
        self._named = re.compile(rf"(?<![.>] )(?<!\w){name}(?!\w| ->| \.| \[)")
        # What is only looked up belongs to another, unless the lookup takes a reference.
        self._assigned = re.compile(rf"(?<![.>] )(?<!\w){name} = {_CALLED if 'put' in release.name else _MADE}")
        takers = (re.sub(old, new, release.name) for old, new in _TAKERS if re.search(old, release.name))
        self._taker = re.compile(next(takers, "(?!)"))

    def skips(self) -> Iterator[Skip]:
        flow = self._flow
        for start in (at for at, step in enumerate(flow.steps) if self._takes(step)):
            exits = [at for at in flow.exits_after(start) if self._is_held_at(start, at)]
            releasing = [at for at in exits if self._releases(start, at)]
            for at in (at for at in exits if at not in releasing and self._is_odd(start, at, releasing)):
                step = flow.steps[at]
                condition = flow.steps[step.head].statement
                yield Skip(str(self._release), self._is_lock, str(condition), str(step.statement))

    def _takes(self, step: Step) -> bool:
        if any(call.first_argument == self._release.first_argument for call in calls(step.text, self._taker)):
            return True
        return not self._is_lock and bool(self._assigned.search(step.text))

    def _gives_up(self, step: Step) -> bool:
        return any(_subject(call) == _subject(self._release) for call in calls(step.text, _GIVES_UP))

    def _is_held_at(self, start: int, at: int) -> bool:
        """Not where taking it has failed, or it has been taken anew."""
        flow, step = self._flow, self._flow.steps[at]
        if any(map(self._takes, flow.between(start, at))) or (step.text.startswith("goto") and not flow.beyond(at)):
            return False
        results = _ASSIGNED.findall(flow.steps[start].text)
        for place, _ in step.within:
            head = flow.steps[place].text
            is_its_check = place == start or (place == start + 1 and any(f" {name} " in head for name in results))
            if is_its_check or (place > start and not self._is_lock and self._named.search(head)):
                return False
        return True

    def _releases(self, start: int, at: int) -> bool:
        flow = self._flow
        return any(map(self._gives_up, (*flow.between(start, at), flow.steps[at], *flow.beyond(at))))

    def _is_odd(self, start: int, at: int, releasing: Sequence[int]) -> bool:
        """It fails, and another way out shows that the thing is still the function's own there."""
        flow, step = self._flow, self._flow.steps[at]
        if step.encloses(flow.steps[start]):
            return False
        own = [*flow.between(step.head, at), step]
        if any(self._named.search(each.text) for each in (*own, *flow.beyond(at))):
            return False
        if not any(_ERROR.search(each.text) for each in (flow.steps[step.head], *own)):
            return False
        earlier = [each for each in releasing if each < at]
        is_untouched = earlier and not any(self._named.search(each.text) for each in flow.between(earlier[-1], at))
        return len(earlier) < len(releasing) or bool(is_untouched)
