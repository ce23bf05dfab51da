"""What a kernel job's tree can tell its submitter without a build."""

from kfc_bus.service import Work
from kfc_schemas.errors import BadInput
from kfc_schemas.events import BaselineDone
from kfc_schemas.evidence import UNBUILT
from kfc_schemas.spec import Validate
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.ladder import measure_baseline
from kfc_workspace import kbuild, links
from kfc_workspace.mending import apply_mended
from kfc_workspace.threads import in_thread
from kfc_workspace.workspace import PatchDoesNotApply, Workspace


async def screened_baseline(bench: Bench, work: Work) -> BaselineDone:
    """A patch that does not apply costs no build, and a refusal names the links that may be its cause."""
    if await _has_misfit(bench, work):
        # It passes, so that the job goes on to its one submission and ends like any other.
        return BaselineDone(reason="not built, since the patch does not apply", evidence=UNBUILT)
    try:
        return await measure_baseline(bench, work)
    except BadInput as error:
        tree = bench.trees.find(bench.trees.id_of(work.job.spec.source))
        if tree and (broken := await in_thread(lambda: links.out_of_reach(tree.path))):
            raise BadInput(f"{error}; {broken}") from None
        raise


async def _has_misfit(bench: Bench, work: Work) -> bool:
    spec = work.job.spec
    if not isinstance(spec.task, Validate):
        return False
    tree = await bench.tree(work)
    async with bench.storage.scratch() as folder:
        try:
            await apply_mended(Workspace(tree, folder), await work.blobs.get(spec.task.patch), spec.source.origin)
        except PatchDoesNotApply:
            # That it is the wrong tree altogether is bad input, and no verdict on the patch.
            return kbuild.is_kernel({entry.name for entry in tree.path.iterdir()})
    return False
