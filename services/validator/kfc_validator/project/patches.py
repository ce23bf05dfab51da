"""A supplied patch, as the changes that it makes to a project."""

from collections.abc import Sequence
from dataclasses import dataclass

from kfc_schemas.project import Findings, ProjectEvidence
from kfc_schemas.values import Blob
from kfc_validator.project.builds import Builds
from kfc_validator.project.review import Review, review
from kfc_validator.project.review.parts import Parts, split
from kfc_workspace import diffs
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
    """Set if it brings tests that may speak for it. Those of a repair from scratch never do."""
    rewritten: frozenset[str] = frozenset()
    """The files of those tests that a model has made other than they were in the earlier patch."""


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
    if reviewed.control is None or not is_comparable or work.job.given_patch is None:
        return Patch(changes, reviewed, evidence, None)
    parts = await in_thread(split, changes, reviewed.control)
    if diff == work.job.given_patch or evidence.diff is None:
        return Patch(changes, reviewed, evidence, parts)
    given, now = [_added(await work.blobs.get(each)) for each in (work.job.given_patch, evidence.diff)]
    return Patch(changes, reviewed, evidence, parts, frozenset(path for path in now if now[path] != given.get(path)))


def _added(diff: bytes) -> dict[str, list[str]]:
    try:
        files = diffs.changes(diff)
    except diffs.PatchDoesNotApply:
        return {}
    return {file.path: [line.value.strip() for hunk in file for line in hunk if line.is_added] for file in files}
