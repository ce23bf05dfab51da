"""What a kernel job's tree can tell its submitter without a build."""

from kfc_bus.service import Handler, Work
from kfc_runtime.home import Home
from kfc_schemas.errors import BadInput
from kfc_schemas.events import BaselineDone, BaselineRequested, PatchSubmitted, Reply, Request, ValidationDone
from kfc_schemas.evidence import KernelBaseline, KernelEvidence
from kfc_schemas.spec import KernelTarget, Validate
from kfc_schemas.values import Blob, Verdict
from kfc_text.showing import one_line
from kfc_validator.storage import Storage
from kfc_workspace import kbuild, links
from kfc_workspace.mending import apply_mended
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import TreeStore
from kfc_workspace.workspace import PatchDoesNotApply, Workspace

_UNBUILT = KernelBaseline(runs=(), run_seconds=0, runs_needed=None, accelerator="", build_id="", build_cached=False)


def screened(home: Home, storage: Storage, judge: Handler) -> Handler:
    """`judge`, but a patch that does not apply costs no build, and a refusal names the links that may be its cause."""
    trees = TreeStore(home.cache)

    async def handle(request: Request, work: Work) -> Reply:
        spec = work.job.spec
        if not isinstance(spec.target, KernelTarget):
            return await judge(request, work)
        if isinstance(spec.task, Validate) and (misfit := await _misfit(trees, storage, spec.task.patch, work)):
            return _turned_down(request, misfit)
        try:
            return await judge(request, work)
        except BadInput as error:
            tree = trees.find(trees.id_of(spec.source)) if isinstance(request, BaselineRequested) else None
            if tree and (broken := await in_thread(lambda: links.out_of_reach(tree.path))):
                raise BadInput(f"{error}; {broken}") from None
            raise

    return handle


async def _misfit(trees: TreeStore, storage: Storage, patch: Blob, work: Work) -> str | None:
    tree = await trees.open(work.job.spec.source, work.blobs)
    # That it is the wrong tree altogether is bad input, and no verdict on the patch.
    if not kbuild.is_kernel({entry.name for entry in tree.path.iterdir()}):
        return None
    async with storage.scratch() as folder:
        try:
            await apply_mended(Workspace(tree, folder), await work.blobs.get(patch), work.job.spec.source.origin)
        except PatchDoesNotApply as refusal:
            return str(refusal)
    return None


def _turned_down(request: Request, misfit: str) -> Reply:
    """The baseline passes, so that the job goes on to its one submission and ends like any other."""
    if not isinstance(request, PatchSubmitted):
        return BaselineDone(reason="not built, since the patch does not apply", evidence=_UNBUILT)
    return ValidationDone(
        attempt=request.attempt,
        round=request.round,
        verdict=Verdict.DOES_NOT_APPLY,
        reason=f"the patch does not apply: {one_line(misfit)}",
        detail=misfit,
        evidence=KernelEvidence(),
    )
