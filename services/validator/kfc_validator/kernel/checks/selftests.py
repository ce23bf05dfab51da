"""Whether the selftests that run the changed code do as well as without the patch."""

import contextlib
import hashlib
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from kfc_schemas.values import Claim
from kfc_schemas.wording import counted
from kfc_text.showing import listed
from kfc_validator.findings import Finding, Refuted
from kfc_validator.kernel.build import kernels
from kfc_validator.kernel.build.make import cores
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.own_tests import ranking, selftests, subject
from kfc_validator.kernel.own_tests.comparing import Comparison, in_time
from kfc_validator.kernel.own_tests.selftests import DoesNotBuild, Selftest
from kfc_validator.kernel.tasks import all_of
from kfc_validator.kernel.trial import Check, Stage, Trial
from kfc_validator.kernel.vm import built_in
from kfc_validator.kernel.vm.probes import Probes
from kfc_validator.kernel.vm.watch import Errand
from kfc_workspace.threads import in_thread

_TEST_SECONDS = {"usual": 25, "thorough": 120}
_MAX_MISSES = {"usual": 6, "thorough": 16}
"""Tests that turn out not to run the changed code. Those that rank lower are no likelier to."""


class Selftests(Check):
    name = "selftests"
    stage = Stage.FURTHER
    share = 0.65

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        store = selftests.Selftests(patched.bench.storage, patched.build.base.tree, patched.arch)
        session = _Session(patched, store, await store.running(await _scores(patched)))
        with contextlib.suppress(_Refutation):
            await in_time(patched, session.run())
        findings = [each.finding for each in session.compared.values() if each.finding]
        for finding in findings:
            yield finding
        if not any(isinstance(finding, Refuted) for finding in findings):
            for shown, text in session.account():
                yield Claim(self.name, shown, text)


async def _scores(trial: Trial) -> dict[str, float]:
    base, reproducer = trial.build.base, (await kernels.programs_of(trial.work)).get("reproducer")
    text = reproducer.text if reproducer and reproducer.kind != "binary" else ""
    terms = await in_thread(partial(subject.terms, trial.files, trial.crash, text))
    paths = [file.path for file in trial.files]
    return await in_thread(partial(ranking.ranked, Sources(base.tree.path), base.config.options, paths, terms))


class _Refutation(Exception):
    """Ends the other tests."""


@dataclass(frozen=True)
class _Packed:
    trial: Trial
    test: Selftest
    errand: Errand

    @property
    def name(self) -> str:
        return f"the selftest {self.test.path}"

    @property
    def question(self) -> object:
        digests = [hashlib.sha256(data).hexdigest() for data in self.errand.files.values()]
        return digests, self.errand.seconds, sorted(built_in.tools())

    @property
    def command(self) -> str:
        return f"make -C {ranking.ROOT}/{self.test.folder}, and there, as root in a guest: ./{self.test.name}"

    async def run(self, *, patched: bool) -> Observation:
        return await (self.trial.run(self.errand, may_crash=True) if patched else self.trial.run_unpatched(self.errand))


@dataclass
class _Session:
    trial: Trial
    store: selftests.Selftests
    waiting: list[Selftest]
    compared: dict[str, Comparison] = field(default_factory=dict)
    reaching: set[str] = field(default_factory=set)
    missing: set[str] = field(default_factory=set)
    """Those that were watched, and never entered a changed function."""
    unrun: dict[str, str] = field(default_factory=dict)

    async def run(self) -> None:
        await all_of(self._work() for _ in range(cores()))
        # Most that did not end are only slow, and would use up the time of the others.
        await all_of(map(self._settle, self.compared.values()))

    async def _work(self) -> None:
        while self.waiting and self._is_worth_going_on:
            test = self.waiting.pop(0)
            self.unrun[test.path] = "out of time"
            try:
                await self._try(test)
            except DoesNotBuild as error:
                self.unrun[test.path] = f"does not build: {error}"

    @property
    def _effort(self) -> str:
        return self.trial.work.job.kernel.policy.effort

    @property
    def _is_worth_going_on(self) -> bool:
        return len(self.missing) < _MAX_MISSES[self._effort]

    async def _try(self, test: Selftest) -> None:
        self.trial.work.progress(f"checking further: the selftest {test.path}")
        files = {"selftest": test.launcher, "tests.tar": await self.store.packed(test)}
        packed = _Packed(self.trial, test, Errand("selftest", _TEST_SECONDS[self._effort], "test", files=files))
        reach = await self.trial.reach()
        changed = frozenset[int]().union(*reach.functions.values())
        probes = Probes([changed])
        seen = await self.trial.run(replace(packed.errand, probes=probes if changed else None), may_crash=True)
        del self.unrun[test.path]
        comparison = Comparison(self.trial, packed, seen)
        if probes.hit:
            self.reaching.add(test.path)
        elif probes.were_set and comparison.after.ending != "unstarted":
            self.missing.add(test.path)
            if reach.holders and not seen.crashed:
                return
        self.compared[test.path] = comparison
        if comparison.after.ending != "unfinished":
            await self._settle(comparison)

    async def _settle(self, comparison: Comparison) -> None:
        await comparison.settle()
        if isinstance(comparison.finding, Refuted):
            raise _Refutation

    def account(self) -> Iterator[tuple[bool, str]]:
        """What was shown, and what was not."""
        told = {path: each for path, each in self.compared.items() if path not in self.missing}
        good = {path: each for path, each in told.items() if each.is_settled and each.after.passes}
        for paths, which in ((good.keys() & self.reaching, "run"), (good.keys() - self.reaching, "may run")):
            if paths:
                gaps = [(path, each.gap) for path, each in good.items() if path in paths]
                yield True, f"selftests that {which} the changed code pass: {_listed(gaps)}"
        gaps = [*((path, each.gap) for path, each in told.items() if path not in good), *self.unrun.items()]
        gaps += [(test.path, "out of time") for test in self.waiting if self._is_worth_going_on]
        if gaps:
            yield False, f"selftests that gave no answer: {_listed(gaps)}"
        if not self.reaching and (self.missing or not (good or gaps)):
            tried = f"; {counted(len(self.missing), 'likely one')} did not" if self.missing else ""
            yield False, f"no selftest was found that runs the changed code{tried}"


def _listed(tests: Sequence[tuple[str, str | None]]) -> str:
    return listed([f"{path} ({gap})" if gap else path for path, gap in tests], 4)
