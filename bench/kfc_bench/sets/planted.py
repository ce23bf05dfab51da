"""KFC's own suite of planted bugs."""

import hashlib
from functools import partial

from kfc.inputs import KernelFiles
from kfc.progress import listener
from kfc_bench import machine
from kfc_bench import planted as suite
from kfc_bench.demo import lab
from kfc_bench.sets.common import Listed, Listing, require_out_of_sight, snapshot, stored
from kfc_bus.service import Blobs
from kfc_runtime.home import Home
from kfc_schemas.bench import BenchBug
from kfc_schemas.spec import Cutoff


def listing() -> Listing:
    require_out_of_sight(suite.CONFIG)
    return {bug.name: Listed(partial(_fetch, bug), partial(_check, bug)) for bug in suite.bugs()}


def _check(bug: suite.Bug) -> str | None:
    if problem := lab.REQUIREMENT.problem():
        return f"{problem}; run: sudo apt-get install {lab.REQUIREMENT.package}"
    return machine.kernel_obstacle(title=bug.title, config=suite.CONFIG.read_bytes(), reproducer=bug.repro.read_bytes())


async def _fetch(bug: suite.Bug, blobs: Blobs) -> BenchBug:
    tree = await suite.prepare(Home.from_settings(), listener())
    files = KernelFiles(
        suite.CONFIG, bug.repro, None, bug.regression, policy=bug.policy, cpus=bug.cpus, kernel_args=bug.kernel_args
    )
    files.title = bug.title
    diff = bug.patch(tree, "fix")
    # The fix is in no history. Any cut-off keeps a job from the web, which has the code as it was before the planting.
    files.cutoff = Cutoff(excluded_fixes=(f"planted-{hashlib.sha256(diff).hexdigest()[:16]}",))
    return await stored(blobs, await snapshot(tree), files, bug.kind, diff, bug.cause)
