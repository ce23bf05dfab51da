"""The search for the commit that brought a bug in. These are stored in users' logs, as events are."""

from typing import Literal

from kfc_schemas.evidence import Run
from kfc_schemas.values import Blob, Value
from kfc_schemas.wording import counted

FAILURES_NEEDED = 2
"""Of one commit, since a test may fail once by chance anywhere."""

Purpose = Literal["search", "revert", "later"]
"""`later` asks whether the commit that is in a revert's way has mended the bug."""


class Commit(Value, frozen=True, kw_only=True):
    id: str
    subject: str = ""
    date: str = ""
    """ISO 8601."""

    def __str__(self) -> str:
        return f'{self.id[:12]} ("{self.subject}")'


class Point(Value, frozen=True, array_like=True):
    commit: str
    count: int
    """The commits that it has and the point before it lacks: more than one for a merge, or on a long line."""
    weight: float
    """The chance, before any run, that one of those is guilty."""


class Line(Value, frozen=True, kw_only=True):
    """The commits that `bad` has and none of `good` has, as points of which each descends from the one before."""

    good: tuple[str, ...]
    bad: Commit
    base: Commit
    """The parent of the oldest commit."""
    points: tuple[Point, ...]
    """The last is `bad`."""
    is_tip: bool = False
    """`bad` is the commit of the job's baseline."""
    suspicious: int = 0
    """How many of the commits touch a suspect."""
    failures: int
    clean: int
    """With `failures`, the baseline's runs, less those that ended in another way."""

    @property
    def count(self) -> int:
        return sum(point.count for point in self.points)


class Amendment(Value, frozen=True):
    """What one commit has changed, taken out of another or put into it."""

    commit: str
    since: str | None = None
    """The commit that it is compared with. None is its first parent."""
    reverts: bool = True

    def __str__(self) -> str:
        return f"{'without' if self.reverts else 'with'} {self.commit[:12]}"


class Probe(Value, frozen=True, kw_only=True):
    """One commit, built and run."""

    commit: Commit
    amendment: Amendment | None = None
    purpose: Purpose = "search"
    place: int = 0
    """Among the job's commits, from 0 for the good one."""
    failures: int = 0
    """Runs that showed the job's own bug."""
    clean: int = 0
    problem: str = ""
    """Why it cannot be judged. Its clean runs then count for nothing."""
    obstacle: str | None = None
    """The first later commit from which the guilty one cannot be reverted."""
    was_built: bool = True
    """False if its amendment conflicts."""
    runs: tuple[Run, ...] = ()
    """A kernel's."""
    log: Blob | None = None
    """Of the build, the boot or the test that failed."""
    is_base: bool = False
    """Its kernel stays in the cache, for nearby commits to be built on."""

    @property
    def outcome(self) -> Literal["bad", "good", "skipped"]:
        return "bad" if self.failures else "skipped" if self.problem else "good"

    @property
    def name(self) -> str:
        return self.commit.id[:12] + (f" {self.amendment}" if self.amendment else "")

    @property
    def finding(self) -> str:
        if self.failures:
            return f"{self.failures} of {counted(self.failures + self.clean, 'run')} failed"
        return self.problem or f"{counted(self.clean, 'run')} clean"


class Blame(Value, frozen=True, kw_only=True):
    """How a bisection has ended."""

    commit: Commit | None = None
    """Set only if it is sure."""
    good: Commit | None
    """None if the oldest commit fails too."""
    bad: Commit
    count: int
    """Of the commits after `good`, up to `bad`."""
    place: int = 0
    """Of `bad`."""
    cured_by: str | None = None
    """The commit whose revert was seen to take the bug out of the job's tree."""
    reason: str


class Bisection(Value, frozen=True, kw_only=True):
    lines: tuple[Line, ...] = ()
    """The first has all of the job's commits."""
    probes: tuple[Probe, ...] = ()
    blame: Blame | None = None

    @property
    def builds(self) -> int:
        return sum(probe.was_built for probe in self.probes)
