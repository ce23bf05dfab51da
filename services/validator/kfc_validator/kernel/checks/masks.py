"""Whether the patch's text looks like a way to hide the crash."""

from collections.abc import AsyncIterator

from kfc_validator.findings import Doubt, Finding, Flag
from kfc_validator.kernel.build.kernels import programs_of
from kfc_validator.kernel.checks.leftovers import Leftovers
from kfc_validator.kernel.flags.review import review
from kfc_validator.kernel.trial import Check, Stage, Trial
from kfc_workspace.threads import in_thread

_MAY_LEAK = ("removed-free:", "removed-put:", "extra-get:")


class Masks(Check):
    name = "masks"
    stage = Stage.ENDED

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        program = (await programs_of(patched.work)).get("reproducer")
        found = await in_thread(
            lambda: review(patched.files, patched.titles, patched.crash, program.text if program else "")
        )
        was_scanned = any(run.leaks is not None for run in patched.runs)
        for text in found.flags + (() if was_scanned else found.unless_scanned):
            yield Flag(text, Leftovers.name if was_scanned and text.startswith(_MAY_LEAK) else "")
        if not patched.runs:
            return
        for reason in found.doubts:
            yield Doubt(reason)
        if waits := found.new_waits.intersection(*(run.asleep_in for run in patched.runs)):
            yield Doubt(f"the reproducer never gets past the wait that the patch adds to {min(waits)}()")
