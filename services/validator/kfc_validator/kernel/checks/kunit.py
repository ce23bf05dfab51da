"""Whether the KUnit suites that call the changed code do as well as without the patch."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from kfc_schemas.values import Claim
from kfc_text.showing import listed
from kfc_validator.findings import Finding
from kfc_validator.kernel import verdict
from kfc_validator.kernel.build.patched import patched as layers_over
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.own_tests import kunit
from kfc_validator.kernel.own_tests.comparing import Comparison, in_time
from kfc_validator.kernel.own_tests.selftests import DoesNotBuild
from kfc_validator.kernel.trial import Check, Stage, Trial
from kfc_workspace.threads import in_thread


class KUnit(Check):
    name = "KUnit"
    stage = Stage.FURTHER

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        base = patched.build.base
        suites = await in_thread(partial(kunit.suites_for, Sources(base.tree.path), base.config.options, patched.files))
        if not suites:
            return
        gap = "ran out of time"
        async with AsyncExitStack() as stack:
            test = _Kernels(patched, suites, stack)
            try:
                await in_time(patched, test.compare())
            except DoesNotBuild as error:
                gap = f"does not build: {error}"
        if (comparison := test.comparison) is None:
            yield Claim(self.name, False, f"{test.name} {gap}")
        elif comparison.finding:
            yield comparison.finding
        else:
            shown = comparison.is_settled and bool(comparison.after.passes)
            yield Claim(self.name, shown, f"{test.name} {comparison.gap or 'passes'}")


class _Kernels:
    """One with the suites for each side, built when it is first asked. They last as long as `stack`."""

    def __init__(self, trial: Trial, suites: Sequence[kunit.Suite], stack: AsyncExitStack) -> None:
        self._trial = trial
        self._suites = suites
        self._stack = stack
        self._images: dict[bool, Path] = {}
        self.comparison: Comparison | None = None
        self.name = f"KUnit's {listed([suite.path for suite in suites], 4)}"
        self.question = sorted({name for suite in suites for name in suite.options})
        self.command = f"boot a kernel with {' '.join(f'CONFIG_{name}=y' for name in ('KUNIT', *self.question))}"

    async def compare(self) -> None:
        self.comparison = Comparison(self._trial, self, await self.run(patched=True))
        await self.comparison.settle()

    async def run(self, *, patched: bool) -> Observation:
        trial, keep = self._trial, self._stack.enter_async_context
        storage = trial.bench.storage
        if patched not in self._images:
            build = trial.build if patched else await keep(layers_over(storage, trial.build.base))
            folder = (await keep(storage.scratch())).resolve()
            self._images[patched] = await kunit.image_with(self._suites, build, trial.files if patched else (), folder)
        async with storage.scratch() as folder:
            return await kunit.booted(
                trial.guests.setup, self._images[patched], folder, verdict.boot_seconds(trial.baseline)
            )
