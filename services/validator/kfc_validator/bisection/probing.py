"""A bisection's requests, for kernels and projects alike."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Protocol

from kfc_bus.service import Work
from kfc_crash.report import Suspect
from kfc_schemas.bisection import FAILURES_NEEDED, Line, Probe
from kfc_schemas.errors import BadInput
from kfc_schemas.events import CommitsListed, CommitsRequested, ProbeDone, ProbeRequested, Reply
from kfc_schemas.evidence import Run
from kfc_text.showing import one_line
from kfc_validator.bisection import lines
from kfc_validator.kernel.bench import Bench
from kfc_workspace.commits import Commits
from kfc_workspace.threads import in_thread
from kfc_workspace.workspace import DiffTooLarge, PatchDoesNotApply

_MAX_ODD_RUNS = 3


@dataclass
class Count:
    """Of one commit's runs, in the order of their starts: those that fail end sooner, and would else be favoured."""

    wanted: int
    failures: int = 0
    clean: int = 0
    odd: list[str] = field(default_factory=list)
    """What the other runs did. It may be the bug in another form, so such a commit is never called clean."""
    ignored: int = 0
    """Runs that ended in one of the baseline's other crashes."""
    runs: list[Run] = field(default_factory=list)
    log: bytes = b""
    is_base: bool = False

    @property
    def is_enough(self) -> bool:
        is_stuck = len(self.odd) >= _MAX_ODD_RUNS and not (self.clean or self.failures)
        # A single failure would take another build to settle.
        return (
            self.failures >= FAILURES_NEEDED or is_stuck or self.done >= (self.most if self.failures else self.wanted)
        )

    @property
    def done(self) -> int:
        return self.failures + self.clean + len(self.odd) + self.ignored

    @property
    def most(self) -> int:
        return 2 * self.wanted

    def __str__(self) -> str:
        return f"{self.failures} failed and {self.clean} of {self.wanted} clean"


class Subject(Protocol):
    """A kind of target."""

    async def suspects(self) -> Sequence[Suspect]: ...

    async def baseline_runs(self) -> tuple[int, int]:
        """Those that showed the bug, and those that were clean."""
        ...

    def keeps(self, path: str) -> bool:
        """Whether the job's own version of this file stands in for each commit's."""
        ...

    async def run(self, commits: Commits, request: ProbeRequested, tree: str, count: Count) -> None:
        """`tree` names the files in git."""
        ...


async def serve(bench: Bench, subject: Subject, request: CommitsRequested | ProbeRequested, work: Work) -> Reply:
    async with _commits(bench, work) as commits:
        if isinstance(request, CommitsRequested):
            return CommitsListed(line=await _line(commits, subject, request, work))
        return ProbeDone(probe=await _probe(commits, subject, request, work))


@asynccontextmanager
async def _commits(bench: Bench, work: Work) -> AsyncIterator[Commits]:
    tree = await bench.tree(work)
    if tree.history is None or tree.history.commit != work.job.spec.source.commit:
        raise BadInput(f"the validator cannot read the git history of {work.job.spec.source.origin}")
    async with bench.storage.scratch() as folder:
        yield Commits(tree.history, folder / "git")


async def _line(commits: Commits, subject: Subject, request: CommitsRequested, work: Work) -> Line:
    work.progress("listing the commits, and those that touch a suspect")
    parents = await commits.between(request.good, request.bad)
    if not parents:
        raise BadInput(f"there is no commit after {request.good[0]:.12} and up to {request.bad:.12}")
    suspects = [each for each in await subject.suspects() if each.file]
    changes = await commits.touching(request.good, request.bad, {each.file or "" for each in suspects})
    touches = []
    for suspect in suspects:
        words = changes.get(suspect.file or "", {})
        touches.append(lines.Touches(suspect.score, words, {each for each in words if suspect.function in words[each]}))
    base, points = await in_thread(lambda: lines.points(parents, request.bad, lines.weights(parents, touches)))
    failures, clean = await subject.baseline_runs()
    return Line(
        good=request.good,
        bad=await commits.described(request.bad),
        base=await commits.described(base or request.good[-1]),
        points=points,
        is_tip=request.bad == commits.history.commit,
        suspicious=len({commit for each in touches for commit in each.in_file}),
        failures=failures,
        clean=clean,
    )


async def _probe(commits: Commits, subject: Subject, request: ProbeRequested, work: Work) -> Probe:
    count, obstacle, tree = Count(request.runs), None, request.commit
    if request.amendment:
        work.progress(f"checking out {request.commit:.12} {request.amendment}")
        tree = await commits.amended(request.commit, request.amendment, subject.keeps) or ""
    if tree:
        try:
            await subject.run(commits, request, tree, count)
        except (PatchDoesNotApply, DiffTooLarge) as refusal:
            count.odd.append(f"cannot be checked out: {refusal}")
    else:
        count.odd.append("has a conflict")
    if request.amendment and request.purpose == "revert" and (count.failures or count.odd):
        obstacle = await commits.obstacle(request.commit, request.amendment, subject.keeps)
    return Probe(
        commit=await commits.described(request.commit),
        amendment=request.amendment,
        purpose=request.purpose,
        place=request.place,
        failures=count.failures,
        clean=count.clean,
        problem=one_line(count.odd[0], 300) if count.odd and not count.failures else "",
        obstacle=obstacle,
        was_built=bool(tree),
        runs=tuple(count.runs),
        log=await work.blobs.put(count.log) if count.log else None,
        is_base=count.is_base,
    )
