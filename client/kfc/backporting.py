"""Carrying a fix to other trees: a job for each, and one table over them."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kfc import launch, originals
from kfc.arguments import Kernel, Project, Repair
from kfc.handle import JobHandle, Starter
from kfc.inputs import File, Inputs
from kfc.mail import message
from kfc.mail.past import Past
from kfc.progress import listener, note
from kfc.result import Result
from kfc.session import JOB_ID, Session
from kfc_planner.backport import apply_loosely
from kfc_planner.hunks import Misfit
from kfc_runtime.cache import in_use
from kfc_schemas.backports import Row, table, tests_that_show
from kfc_schemas.earlier import Backport, Fit, Original
from kfc_schemas.errors import BadInput
from kfc_schemas.job import Job
from kfc_schemas.project import ProjectTarget
from kfc_schemas.spec import KernelTarget, Target
from kfc_schemas.values import Source
from kfc_text.showing import one_line
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.project.verdict import SUITE
from kfc_workspace import remotes
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.mending import mended
from kfc_workspace.repository import Repository
from kfc_workspace.threads import scratch_in
from kfc_workspace.trees import Tree, TreeStore
from kfc_workspace.workspace import Workspace

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class Table:
    rows: Sequence[Row]
    results: Mapping[str, Result]
    """By each row's `tree`."""


class _Place(NamedTuple):
    name: str
    tree: str
    commit: str | None


async def submit(
    client: Starter,
    fix: str | File,
    trees: Sequence[str | Path],
    target: Kernel | Project | None = None,
    task: Repair | None = None,
    repository: str | Path | None = None,
    upstream: str | None = None,
) -> Sequence[str]:
    """The jobs, which `turns` takes up. With no trees, `fix` is one of an earlier backport's."""
    session = await client.session()
    origin = await session.find(fix) if isinstance(fix, str) else None
    if not trees:
        if not (origin and isinstance(origin.earlier, Backport)):
            raise BadInput("name the branches or folders to carry the fix to")
        if repository or upstream:
            raise BadInput("a backport goes on as it was started; to change it, name its trees again")
        return origin.earlier.siblings
    repository = str(repository or (origin.spec.source.origin if origin else "."))
    places = [await _place(name, repository) for name in dict.fromkeys(map(str, trees))]
    files, original = await (_from_job(session, origin, target) if origin else _from_patch(fix, target))
    if upstream:
        original = replace(original, upstream=await _commit(upstream, repository))
    ids = tuple(secrets.token_hex(5) for _ in places)
    blank = Backport(original=original, name="", label="", siblings=ids, fit="conflict")
    repair = await launch.sequel(task or Repair(), files, blank)
    await files.store(session.bus.blobs)
    backports = [await _fitted(session, blank, place, files.target) for place in places]
    for job_id, (source, backport) in zip(ids, backports, strict=True):
        await client.start(files.submission(source, replace(repair, earlier=backport)), job_id, held=True)
    return ids


async def turns(client: Starter, jobs: Sequence[str]) -> AsyncIterator[JobHandle]:
    """Takes up each unfinished job when it is asked for, so that one machine builds one tree at a time."""
    for job in await _states(await client.session(), jobs):
        if job.status != "finished" and isinstance(job.earlier, Backport):
            note(f"{one_line(job.earlier.name)}: job {job.id}")
            yield await client.resume(job.id)


async def table_of(session: Session, jobs: Sequence[str]) -> Table:
    states = await _states(session, jobs)
    rows = table(states, session.status)
    results = {job.id: await Result.of(session, job) for job in states}
    return Table(rows, {row.tree: results[row.job] for row in rows})


async def _states(session: Session, jobs: Sequence[str]) -> list[Job]:
    """The submission of the later ones may have been cut short."""
    return [job for job_id in jobs if JOB_ID.fullmatch(job_id) and (job := await session.bus.log.job(job_id))]


async def _place(name: str, repository: str) -> _Place:
    if remotes.is_url(name):
        raise BadInput(f"give the URL {remotes.without_credentials(name)} as --repository, and name its branches")
    is_folder = bool(name) and Path(name).expanduser().is_dir()
    commit = name if remotes.is_url(repository) and not is_folder else await _resolved(name, repository)
    if is_folder and commit:
        raise BadInput(f"{name} is both a folder and a revision; write ./{name} or {name}^0")
    if not (is_folder or commit):
        raise BadInput(f"{name} is neither a folder nor a branch or tag of {repository}")
    return _Place(name, name if is_folder else repository, commit)


async def _resolved(revision: str, repository: str) -> str | None:
    folder = Path(repository).expanduser()
    found = await Repository.around(folder) if folder.is_dir() else None
    return await found.resolve(revision) if found else None


async def _commit(revision: str, repository: str) -> str:
    """A stable tree's repository need not have mainline's commits."""
    if commit := revision if _COMMIT.fullmatch(revision) else await _resolved(revision, repository):
        return commit
    raise BadInput(f"{repository} has no commit {revision}; give --upstream the whole hash")


async def _from_patch(patch: str | File, target: Kernel | Project | None) -> tuple[Inputs, Original]:
    assert not isinstance(patch, str)
    if not (target.repro if isinstance(target, Kernel) else target and target.test_ids):
        raise BadInput("to tell which trees have the bug, give --config and --repro, or a project's --test-id")
    assert target
    files = await asyncio.to_thread(target.read)
    return files, originals.of_patch(files.contents[files.add_patch(patch)], files)


async def _from_job(session: Session, job: Job, target: Kernel | Project | None) -> tuple[Inputs, Original]:
    if not (job.chosen and job.chosen.outcome.verdict.passed):
        raise BadInput(f"job {job.id} has no patch that is shown to work, so there is none to backport")
    files = await originals.inherited(session, job, target)
    original = await originals.of_job(session, job, files)
    files.target, is_same = _for_other_trees(files.target, job)
    return files, original if is_same else replace(original, sighting=None)


def _for_other_trees(target: Target, job: Job) -> tuple[Target, bool]:
    """Makes them look for the very bug that the job saw. Also says whether they do so with its reproducer."""
    if isinstance(target, ProjectTarget):
        shown = tuple(name for name in tests_that_show(job) if name != SUITE)
        if not (test_ids := target.test_ids or shown):
            raise BadInput(f"job {job.id} names no test that shows a bug; give --test-id")
        is_same = {*test_ids} >= {*(job.project.test_ids or shown)}
        return replace(target, test_ids=test_ids, run_baseline=True, failure_output=None), is_same
    assert isinstance(target, KernelTarget)
    seen, policy = job.kernel_baseline, target.policy
    # A report would make a tree without the bug be watched for many times as long as the bug has ever needed.
    policy = replace(policy, baseline_seconds=policy.baseline_seconds or seen.watch_seconds)
    if (seen.runs_needed or 0) > len(seen.runs) or seen.crashes < len(seen.runs):
        policy = replace(policy, baseline_runs=policy.baseline_runs or max(len(seen.runs), seen.runs_needed or 0))
    report = target.report if target.report != job.kernel.report else seen.report or target.report
    return replace(target, report=report, policy=policy, vmcore=None), target.repro == job.kernel.repro


async def _fitted(session: Session, blank: Backport, place: _Place, target: Target) -> tuple[Source, Backport]:
    cache, blobs = session.home.cache, session.bus.blobs
    store, patch = TreeStore(cache), await blobs.get(blank.original.diff)
    async with in_use(cache), scratch_in(cache / "scratch") as scratch:
        source = await store.snapshot(place.tree, place.commit, listener(), patch=patch)
        tree = await store.open(source)
        fit, diff, conflict = await _fit(tree, patch, scratch)
        past = Past(tree.history, scratch / "past") if tree.history else None
        cited = message.of_patch_file(await blobs.get(blank.original.mail)).citations
        causes = [await past.fixes_tag(each) for each in cited if past]
    version = Sources(tree.path).version if target.kind == "kernel" else ()
    plain = re.sub(r"[^\w.-]+", "-", Path(place.name if place.commit else source.origin).name, flags=re.ASCII)
    return source, replace(
        blank,
        name=place.name,
        label=".".join([*map(str, version), "y"]) if version else plain,
        fit=fit,
        start=await blobs.put(diff) if diff else None,
        conflict=one_line(conflict),
        has_cause=any(isinstance(each, str) for each in causes),
    )


async def _fit(tree: Tree, patch: bytes, scratch: Path) -> tuple[Fit, bytes, str]:
    """With the diff to this tree, or else the reason why there is none."""
    try:
        return "clean", (await mended(tree, patch, "", scratch / "strict")).diff, ""
    except PatchDoesNotApply as refusal:
        conflict = str(refusal)
    workspace = Workspace(tree, scratch / "loose")
    try:
        await apply_loosely(patch, workspace)
    except (Misfit, PatchDoesNotApply):
        return "conflict", b"", conflict
    diff = await workspace.diff()
    return ("moved", diff, "") if diff else ("present", b"", "the tree has the fix's changes already")
