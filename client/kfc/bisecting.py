"""What a bisection needs of a tree before its job starts, and what a later job takes from it."""

from pathlib import Path

from msgspec.structs import replace

from kfc.progress import listener, note
from kfc.session import Session
from kfc_bus.catalog import JobFilter
from kfc_schemas.bisection import Blame
from kfc_schemas.errors import BadInput
from kfc_schemas.events import CrashSubmitted
from kfc_schemas.job import Job
from kfc_schemas.project import ProjectTarget
from kfc_schemas.spec import Bisect, Target
from kfc_schemas.values import Verdict
from kfc_text.showing import listed
from kfc_workspace import remotes
from kfc_workspace.repository import Repository
from kfc_workspace.trees import TreeStore

_RECENT_BISECTIONS = 20


async def checked(store: TreeStore, tree: str, commit: str | None, task: Bisect, target: Target) -> Bisect:
    """With `good` as the id of an ancestor."""
    if isinstance(target, ProjectTarget) and not target.run_baseline:
        raise BadInput("a bisection weighs its runs by the baseline's, so it does not go with --no-baseline")
    if task.own_tests and target.kind == "kernel":
        raise BadInput("--own-tests is for a project")
    repository, bad, good = await _ends(store, tree, commit, task.good)
    shared = await repository.ask("merge-base", good, bad)
    if not shared.ok:
        raise BadInput(
            f"--good {task.good} shares no history with {bad:.12}; a shallow clone needs `git fetch --deepen`"
        )
    if shared.line == bad:
        raise BadInput(f"--good {task.good} is not older than the commit that fails, {bad:.12}")
    if shared.line != good:
        note(
            f"Note: {task.good} is on another branch, so the search starts where the two forked, at {shared.line:.12}."
        )
    if (history := await repository.history(bad)) and history.is_partial:
        wanted = await repository.ask("rev-list", "--objects", "--missing=print", bad, f"^{shared.line}^@", "--")
        if b"\n?" in wanted.output:
            raise BadInput(f"{tree} is a partial clone that lacks old files; run `git fetch --refetch --no-filter`")
    if commit is None:
        await _require_committed(repository, keeps_tests=target.kind == "project" and not task.own_tests)
    return replace(task, good=shared.line)


async def _ends(store: TreeStore, tree: str, commit: str | None, good: str) -> tuple[Repository, str, str]:
    if remotes.is_url(tree):
        if not commit:
            raise BadInput(
                f"{remotes.without_credentials(tree)} is a git URL; name the commit that fails with --commit"
            )
        _, bad = await store.fetch(tree, commit, listener())
        repository, found = await store.fetch(tree, good, listener())
        return repository, bad, found
    folder = Path(tree).expanduser()
    if not (folder.is_dir() and (local := await Repository.around(folder.resolve()))):
        raise BadInput(f"{tree} is not a folder in a git repository, so it has no history to bisect")
    ends = []
    for revision in (commit or "HEAD", good):
        if not (resolved := await local.resolve(revision)):
            raise BadInput(f"{tree} has no commit {revision}")
        ends.append(resolved)
    return local, ends[0], ends[1]


async def _require_committed(repository: Repository, *, keeps_tests: bool) -> None:
    """An uncommitted change may be the cause, and the last commit to touch its file would get the blame."""
    from kfc_validator.bisection.project import is_kept

    if not repository.has_working_files:
        return
    options = ("--name-only", "-z", "--relative", "--no-renames", "--diff-filter=a", "--no-ext-diff", "HEAD", "--")
    changed = await repository.names(*await repository.without_filters(), "diff", *options)
    if edited := [path for path in changed if not (keeps_tests and is_kept(path))]:
        raise BadInput(
            f"a bisection cannot judge uncommitted changes ({listed(edited)}); give --commit HEAD without them"
        )


async def recalled(session: Session, submitted: CrashSubmitted) -> Blame | None:
    """The answer of an earlier bisection of the same failure in the same commit."""
    if submitted.source.commit is None:
        return None
    wanted = JobFilter(verdict=Verdict.BISECTED, target=submitted.target.kind)
    for summary in reversed([each async for each in session.listed(wanted, _RECENT_BISECTIONS)]):
        if (job := await session.bus.log.job(summary.job)) and job.blame and _is_of(job, submitted):
            note(f"Job {job.id} has bisected this failure to {job.blame.commit}.")
            return job.blame
    return None


def _is_of(earlier: Job, submitted: CrashSubmitted) -> bool:
    then, now = earlier.spec, submitted
    if then.source.commit != now.source.commit:
        return False
    if isinstance(now.target, ProjectTarget):
        # A test that has changed since may show another bug.
        return then.source.tree_id == now.source.tree_id and (
            not now.target.test_ids or set(now.target.test_ids) >= set(earlier.project.test_ids or [""])
        )
    same_inputs = (earlier.kernel.repro, earlier.kernel.config) == (now.target.repro, now.target.config)
    return same_inputs and then.source.tree_id == now.source.tree_id and now.title in (None, then.title, earlier.title)
