"""Giving a patch that has stopped the crash to the further checks, within their budget.

A further check has `stage = Stage.FURTHER` and a `share`. It is cut off when `trial.seconds_left` is used up, and what
it has yielded by then counts. It yields a `Claim` for what it has shown or left open, beside any other finding.

To run a program on both kernels:

    program = examine("test program", source)
    errand = Errand("test", seconds, "once")
    after = await trial.run(errand, program, may_crash=True)
    before = await trial.run_unpatched(errand, program)

The unpatched kernel is booted when it is first needed, so look at the patched one first. `trial.unpatched.recall` and
`keep` cache what was learned of it, for all patches and jobs with this kernel, guest and reproducer.
"""

import asyncio
import time
from contextlib import AsyncExitStack

from kfc_schemas.errors import InfrastructureError
from kfc_schemas.values import Claim
from kfc_validator.findings import Doubt, Finding, Refuted
from kfc_validator.kernel import checks, verdict
from kfc_validator.kernel.trial import Check, Stage, Trial
from kfc_validator.kernel.unpatched import Unpatched

SECONDS = {"quick": 0, "usual": 180, "thorough": 900}
_OVERTIME = 90
"""Only for following up what looks like a fault."""


async def findings(trial: Trial) -> list[Finding]:
    """They end with the first check that keeps the patch from passing."""
    further = [check for check in checks.CHECKS if check.stage is Stage.FURTHER]
    if not (seconds := SECONDS[trial.work.job.kernel.policy.effort]):
        return [Claim("all", False, "anything beyond the reproducer, as --quick leaves out the further checks")]
    end = time.monotonic() + seconds
    found: list[Finding] = []
    if seconds > SECONDS["usual"]:
        found.append(Claim("all", True, f"with --thorough, the further checks had up to {seconds // 60} minutes"))
    async with AsyncExitStack() as stack:
        patience = verdict.boot_seconds(trial.baseline)
        trial.unpatched = Unpatched(
            trial.bench.storage, trial.work, trial.build.base, trial.guests.setup, patience, stack
        )
        for check in further:
            trial.work.progress(f"checking further: {check.name}")
            trial.deadline = time.monotonic() + check.share * (end - time.monotonic())
            found += await _ask(check, trial, end + _OVERTIME)
            if any(isinstance(each, Refuted | Doubt) for each in found):
                break
    return found


async def _ask(check: Check, trial: Trial, latest: float) -> list[Finding]:
    """What it has found before it is cut off still counts."""
    found: list[Finding] = []

    def allow(seconds: float) -> None:
        trial.deadline = max(trial.deadline, min(time.monotonic() + seconds, latest))
        timeout.reschedule(asyncio.get_running_loop().time() + trial.seconds_left)

    trial.allow = allow
    try:
        async with asyncio.timeout(trial.seconds_left) as timeout:
            async for finding in check.judge(trial, None):
                found.append(finding)
    except TimeoutError:
        found.append(Claim(check.name, False, f"the check of {check.name} ran out of time; --thorough gives it more"))
    except InfrastructureError as error:
        found.append(Claim(check.name, False, f"the check of {check.name} could not be finished: {error}"))
    return found
