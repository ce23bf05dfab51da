"""A patch that touches the tests must do as well against the tests as they were."""

from collections.abc import AsyncIterator

from kfc_schemas.values import Verdict
from kfc_validator.findings import Doubt, Finding
from kfc_validator.project.judging import Overruled, Passing


async def check(patch: Passing) -> AsyncIterator[Finding]:
    if patch.has_own_tests:
        return
    if not patch.code:
        yield Doubt("the patch changes only the tests or how they run, so their passing shows nothing")
    elif list(patch.code) != list(patch.changes):
        control = await patch.judge.result_of(patch.code, "the patched code with the original tests", "original tests")
        if control.verdict not in (Verdict.PLAUSIBLE, patch.result.verdict):
            verdict = control.verdict if control.verdict in (Verdict.NOISEFIX, Verdict.CLEANFIX) else Verdict.INVALID
            yield Overruled(verdict, f"with the tests as they were before the patch: {control.reason}", result=control)
