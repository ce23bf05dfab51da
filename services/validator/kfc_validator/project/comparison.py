"""Running a challenger's script on the project with and without a patch."""

from functools import partial

from kfc_bus.service import Work
from kfc_runtime.home import Home
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.events import ComparisonDone, ComparisonRequested
from kfc_validator.comparing import Outcome, by_status, compared
from kfc_validator.project.builds import Builds
from kfc_validator.project.trial import Course, Trial
from kfc_workspace.mending import apply_mended
from kfc_workspace.rooms import SHELL
from kfc_workspace.trees import TreeStore
from kfc_workspace.workspace import Workspace

SECONDS = 120


async def compare(home: Home, request: ComparisonRequested, work: Work) -> ComparisonDone:
    baseline, source = work.job.project_baseline, work.job.spec.source
    assert baseline.plan and baseline.environment
    tree = await TreeStore(home.cache).open(source, work.blobs)
    builds = Builds(home, tree, baseline.environment, Course(work, baseline.plan, baseline.contract is not None))
    async with builds.storage.scratch() as folder:
        workspace = Workspace(tree, folder)
        await apply_mended(workspace, await work.blobs.get(request.diff), source.origin)
        changes = await workspace.changes()

    async def run(built: Trial) -> Outcome:
        if built.failure:
            return Outcome("failed", "has no build to run on", built.failure.cause)
        async with built.anew() as trial:
            finished = await trial.room.run([*SHELL, request.program], timeout=work.job.project.test_seconds or SECONDS)
        return by_status(None if finished.timed_out else finished.status, finished.text)

    async with (
        builds.trial((), "the unpatched project") as before,
        builds.trial(changes, "the patched project") as after,
    ):
        if after.failure:
            raise InfrastructureError(f"the patched project did not build again: {after.failure.cause}")
        return await compared(request, work, partial(run, before), partial(run, after))
