"""Whether the patch trades the crash for a leak. Finding a bug that is itself a leak is up to the counted runs."""

from collections.abc import AsyncIterator

from kfc_validator.findings import Doubt, Finding, Flag
from kfc_validator.kernel import leaks
from kfc_validator.kernel.trial import Check, Trial
from kfc_validator.kernel.vm.watch import Errand


class NewLeaks(Check):
    name = "new-leaks"

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        baseline = patched.baseline
        if baseline.needs_scans and any(run.leaks is None for run in patched.runs):
            yield Doubt("kmemleak could not scan the patched kernel, so the leak could go unseen")
        if new := leaks.unusual(patched.runs, baseline):
            # kmemleak can be mistaken, so a new leak is a verdict only if a second guest has it too.
            patched.work.progress(f"looking again for a {min(new)}")
            seen = await patched.run(Errand("reproducer", baseline.run_seconds, scan=lambda: True), may_crash=True)
            patched.further_runs.append(again := leaks.as_crash(seen, new))
            if not again.crashed:
                yield Flag(f"possible-leak: kmemleak reports a {min(new)}, but not in every guest")
