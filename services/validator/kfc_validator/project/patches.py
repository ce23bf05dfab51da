"""A supplied patch, as the changes that it makes to a project."""

from collections.abc import Sequence
from dataclasses import dataclass

from kfc_schemas.project import Findings, ProjectEvidence
from kfc_schemas.spec import Validate
from kfc_schemas.values import Blob
from kfc_validator.project.builds import Builds
from kfc_validator.project.review import Review, review
from kfc_validator.project.review.parts import Parts, split
from kfc_workspace.mending import apply_mended
from kfc_workspace.scan import Change
from kfc_workspace.threads import in_thread
from kfc_workspace.workspace import Workspace


@dataclass(frozen=True)
class Patch:
    changes: Sequence[Change]
    review: Review
    evidence: ProjectEvidence
    parts: Parts | None
    """Set if it brings tests that may speak for it. Those of a repair never do."""


async def read(builds: Builds, diff: Blob, targets: Sequence[str], before: Findings) -> Patch:
    """Raises `PatchDoesNotApply` or `DiffTooLarge`."""
    plan, work = builds.course.plan, builds.course.work
    async with builds.storage.scratch() as folder:
        workspace = Workspace(builds.tree, folder)
        actions = await apply_mended(workspace, await work.blobs.get(diff), work.job.spec.source.origin)
        changes = await workspace.changes()
        evidence = ProjectEvidence(diff=await work.blobs.put(await workspace.diff()), normalisations=actions)
    results = before.suite.tests if before.suite else ()
    reviewed = await in_thread(review, changes, plan, builds.makes, builds.tree.path, targets, results)
    # Only a suite that has run to its end can tell which tests are new.
    is_comparable = before.suite and before.suite.state in ("passed", "failed", "empty")
    if reviewed.control is None or not is_comparable or not isinstance(work.job.spec.task, Validate):
        return Patch(changes, reviewed, evidence, None)
    return Patch(changes, reviewed, evidence, await in_thread(split, changes, reviewed.control))
