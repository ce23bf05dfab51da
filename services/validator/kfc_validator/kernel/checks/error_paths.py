"""Whether the patched code copes when an allocation fails."""

from collections.abc import AsyncIterator

from kfc_schemas.values import Claim
from kfc_schemas.wording import counted
from kfc_validator.findings import Finding
from kfc_validator.kernel.checks.neighbourhood import CannotVary, Neighbourhood
from kfc_validator.kernel.neighbours import plans
from kfc_validator.kernel.neighbours.search import Search
from kfc_validator.kernel.neighbours.variants import failing
from kfc_validator.kernel.trial import Check, Stage, Trial

_MAX_PER_CALL = 60
_SEARCH = 0.6


class ErrorPaths(Check):
    name = "error-paths"
    stage = Stage.FURTHER

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        try:
            if patched.build.base.config.options.get("FAULT_INJECTION_DEBUG_FS") != "y":
                raise CannotVary("this kernel has no fault injection")
            near = await Neighbourhood.of(patched)
        except CannotVary as problem:
            yield Claim(self.name, False, f"what happens when an allocation fails, since {problem}")
            return
        search = patched.shared.get(Search)
        waits = search.waits() if isinstance(search, Search) else {}
        variants = sorted(failing(near.survey, _MAX_PER_CALL), key=lambda each: waits.get(each.changes[0].site, 0))
        batch = await near.batch(variants, _SEARCH * patched.seconds_left, plans.FAULTS)
        async for finding in near.follow(self.name, batch.leads, plans.FAULTS):
            yield finding
        ran = [(each.changes[0].site, batch.runs[each.key]) for each in variants if each.key in batch.runs]
        failed, finished = sum(run.has_failed for _, run in ran), {site for site, run in ran if not run.has_failed}
        if failed:
            harm = "" if batch.leads else ", without harm"
            yield Claim(
                self.name, True, f"{counted(failed, 'allocation')} of the reproducer's calls failed in turn{harm}"
            )
        if left := [call for call in near.survey.calls if call.site not in finished]:
            yield Claim(self.name, False, f"the failure of every allocation in {counted(len(left), 'call')}")
