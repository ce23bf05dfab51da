"""Holding a test's failure against a patch only if it comes again, and never on the unpatched kernel."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Protocol

from kfc_schemas.values import Verdict
from kfc_text.showing import clip, listed, readable
from kfc_validator.findings import Flag, Refuted
from kfc_validator.kernel import verdict
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.own_tests.results import WHOLE, Result, lost, result_of, steady
from kfc_validator.kernel.tasks import all_of, scope
from kfc_validator.kernel.trial import Trial

RERUNS = 2
"""On each kernel. A case that fails half of the time by itself then refutes one patch in 64."""

_CLOSING_SECONDS = 2
_FOLLOW_UP_SECONDS = 45
_ENDINGS = {"crashed": "crashes the kernel", "unfinished": "does not end", "skipped": "skips itself"}


async def in_time(trial: Trial, work: Coroutine[Any, Any, None]) -> None:
    """Ends the work a little before the check is cut off, so that this can still say how far it came."""
    async with scope() as tasks:
        task = tasks.start(work)
        while not task.done() and (seconds := trial.seconds_left - _CLOSING_SECONDS) > 0:
            await asyncio.wait([task], timeout=seconds)
        if task.done():
            task.result()


class Test(Protocol):
    @property
    def name(self) -> str:
        """With its kind, as in `the selftest core/close_range_test`."""

    @property
    def question(self) -> object:
        """All that its result depends on, besides the kernel and the guest."""

    @property
    def command(self) -> str:
        """How to run it by hand."""

    async def run(self, *, patched: bool) -> Observation: ...


class Comparison:
    """Of one test, which has run on the patched kernel. It can be cut off at any time, and `finding` still holds."""

    def __init__(self, trial: Trial, test: Test, seen: Observation) -> None:
        self._trial = trial
        self._test = test
        self._seen = seen
        self.after = result_of(seen)
        self.finding: Refuted | Flag | None = None
        self.is_settled = self.after.is_flawless or self.after.ending == "unstarted"
        if seen.crashed and verdict.is_the_bug(seen, trial.titles, trial.crash):
            reason = f"the reproducer is quiet, but {test.name} gives the same crash: {seen.title}"
            self._refute(Verdict.SAME_CRASH, reason)

    async def settle(self) -> None:
        if self.is_settled:
            return
        test, unpatched = self._test, self._trial.unpatched
        assert unpatched
        if (before := unpatched.recall(test.question, Result)) is None:
            if self.after.ending in ("failed", "crashed"):
                self._trial.allow(_FOLLOW_UP_SECONDS)
            before = result_of(await test.run(patched=False))
            if before.ending == "unstarted":
                return
            unpatched.keep(test.question, before)
        names = lost(before, self.after)
        for _ in range(RERUNS):
            if not names:
                break
            self.finding = Flag(f"failing-test: {self._change(names)}, and there was no time to confirm that")
            self._trial.allow(_FOLLOW_UP_SECONDS)
            # Side by side, so that a busy host slows both.
            old, new = map(result_of, await all_of(test.run(patched=side) for side in (False, True)))
            if old.ending != "unstarted":
                unpatched.keep(test.question, before := steady(before, old))
            names &= lost(before, new) & old.passes
        self.finding, self.is_settled = None, True
        if names:
            self._refute(Verdict.REGRESSION, f"the crash is gone, but {self._change(names)}")

    @property
    def gap(self) -> str | None:
        """Why it is no plain pass."""
        if self.after.is_flawless:
            return None
        if self.after.ending == "unstarted":
            return f"did not start: {self._seen.title}"
        what = _ENDINGS.get(self.after.ending, "fails")
        if passed := len(self.after.passes - {WHOLE}):
            share = f"passes {passed} of {len(self.after.cases)} cases"
            what = share if self.after.ending in ("passed", "failed") else f"{share}, then {what}"
        return f"{what}, {'no worse than' if self.is_settled else 'not compared with'} unpatched"

    def _change(self, names: set[str]) -> str:
        cases = f" in {listed(sorted(names - {WHOLE}))}" if names - {WHOLE} else ""
        now = _ENDINGS.get(self.after.ending, "fails" if self.after.ending == "failed" else "does not")
        title = f": {self._seen.title}" if self._seen.crashed else ""
        return f"{self._test.name} passed{cases} without the patch, and now {now}{title}"

    def _refute(self, outcome: Verdict, reason: str) -> None:
        seen = self._seen
        shown = verdict.report_detail(seen.report) if seen.report else clip(readable(seen.output), verdict.DETAIL_CHARS)
        detail = f"To run it by hand: {self._test.command}\n\n{shown}"
        self.finding, self.is_settled = Refuted(outcome, reason, detail, seen.report, seen.title), True
