"""Whether the user's regression program passes."""

from collections.abc import AsyncIterator

from kfc_schemas.values import Verdict
from kfc_text.showing import readable
from kfc_validator.findings import Finding, Refuted
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.trial import Check, Stage, Trial
from kfc_validator.kernel.verdict import detail_of
from kfc_validator.kernel.vm.watch import Errand

_SECONDS = 300


class Regression(Check):
    name = "regression"
    stage = Stage.BOOTED

    async def measure(self, base: Trial) -> None:
        await _run(base)

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        seen = await _run(patched)
        if seen and (problem := problem_of(seen)):
            unpatched = patched.baseline.regression
            also = "; it fails on the unpatched kernel too" if unpatched and not unpatched.passed else ""
            so_far = "the crash is gone" if patched.runs else "the patch builds"
            detail = detail_of(seen) if seen.crashed else readable(seen.output)
            reason = f"{so_far}, but the regression program {problem}{also}"
            yield Refuted(Verdict.REGRESSION, reason, detail, seen.report, seen.title)


async def _run(trial: Trial) -> Observation | None:
    if not trial.work.job.kernel.regression:
        return None
    seen = await trial.run(Errand("regression", _SECONDS, "once"), may_crash=True)
    trial.evidence["regression"] = await seen.stored(trial.work.blobs)
    return seen


def problem_of(seen: Observation) -> str | None:
    if seen.outcome != "clean":
        return f"{'crashes the kernel' if seen.crashed else 'did not run'}: {seen.title}"
    if seen.exit_status is None:
        return "does not end"
    return f"exits with status {seen.exit_status}" if seen.exit_status else None
