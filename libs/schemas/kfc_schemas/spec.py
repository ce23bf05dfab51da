"""What a job is asked to do."""

from typing import ClassVar, Literal

from kfc_schemas.background import Background
from kfc_schemas.drivers import DRIVERS, Driver, Traits
from kfc_schemas.earlier import Earlier
from kfc_schemas.project import ProjectTarget
from kfc_schemas.values import Blob, Depth, Value
from kfc_schemas.wire import Effort, ModelProtocol


class GuestImage(Value, frozen=True, kw_only=True):
    """A user's disk image, in place of the built-in guest. The key stays on disk; only its path is logged."""

    path: str
    key_path: str
    user: str = "root"
    root_device: str | None = None
    """For the kernel's `root=`; found from the image when None."""


class Vmcore(Value, frozen=True, kw_only=True):
    """A user's dump of the crash, and the kernel that it is of. Both stay on disk; only their paths are logged."""

    path: str
    vmlinux_path: str


class RunPolicy(Value, frozen=True, kw_only=True):
    """How often and how long the reproducer runs. None leaves the choice to the validator."""

    baseline_runs: int | None = None
    baseline_seconds: float | None = None
    """How long one unpatched run may take to crash."""
    fresh_baseline: bool = False
    """Measure it even if an earlier job has measured the same."""
    runs: int | None = None
    """Exactly this many patched runs. Too few for the statistics give `inconclusive`."""
    max_runs: int = 60
    run_seconds: float | None = None
    effort: Depth = "usual"


class SyzPrograms(Value, frozen=True, kw_only=True):
    """The user's builds of syzkaller's programs."""

    execprog: Blob
    executor: Blob


class KernelTarget(Value, frozen=True, kw_only=True, tag="kernel", tag_field="kind"):
    config: Blob
    repro: Blob | None = None
    """Without one, `report` is all that is known of the crash, and no patch can be proven."""
    report: Blob | None = None
    background: Background | None = None
    vmcore: Vmcore | None = None
    regression: Blob | None = None
    image: GuestImage | None = None
    policy: RunPolicy = RunPolicy()
    memory_mib: int | None = None
    cpus: int | None = None
    kernel_args: str = ""
    compiler: str | None = None
    """Such as `gcc-10` or `clang`. The nearest version that is installed builds the kernel; None follows the config."""
    build_image: str | None = None
    """A container image whose tools build the kernel, in place of the validator's own."""
    syz: SyzPrograms | None = None
    """Set when `repro` is a syz program, not C."""
    full_config: bool = False
    """Build all of a large config, without trying a cut one first."""

    kind: ClassVar[Literal["kernel"]] = "kernel"
    fault: ClassVar = "crash"
    """What a person calls the thing that is to be fixed."""
    failure_output: ClassVar[None] = None

    @property
    def effort(self) -> str:
        return self.policy.effort


Target = KernelTarget | ProjectTarget
"""Both answer the same questions. One that has no meaning for a kind is None there, and is not stored."""


class Limits(Value, frozen=True, kw_only=True):
    steps: int = 40
    """Model replies per attempt."""
    rounds: int = 4
    """Submitted patches per attempt."""
    seconds: float = 3600
    """Working time per attempt: model, tools and validation. Waiting and downtime do not count."""
    tokens: int = 5_000_000
    """For the whole job, as is `dollars`."""
    dollars: float = 10.0
    context_tokens: int = 100_000
    """The conversation is compacted when it grows past this."""
    command_seconds: float = 120
    experiments: int = 3
    """Per attempt: runs of the reproducer on the model's own build."""


class ChallengeBudget(Value, frozen=True, kw_only=True):
    """For one patch, within the job's caps."""

    steps: int
    programs: int
    seconds: float
    dollars: float


class Price(Value, frozen=True, kw_only=True):
    """Dollars per million tokens."""

    input: float
    output: float
    cached: float | None = None
    """For input that is read from the provider's cache. None is the rate of `input`, as for `cache_write`."""
    cache_write: float | None = None


class Aids(Value, frozen=True, kw_only=True):
    """Services that a repair can do without."""

    trace: bool = False
    planner: bool = False
    memory: bool = False
    seconds: float = 60
    """How long one of them may take to answer."""
    model_seconds: float = 240
    """The same, for an answer that a model writes."""
    tool_seconds: float = 900
    """The same, for a tool call. The first one may have to index the tree."""
    memory_scope: str = ""
    """Jobs share lessons only within one scope, so that a benchmark neither feeds on other work nor leaks into it."""


class Cutoff(Value, frozen=True, kw_only=True):
    """What history, memory and git must keep from a job."""

    before: str | None = None
    """An ISO 8601 date. Nothing from this day or later is shown."""
    excluded_fixes: tuple[str, ...] = ()
    """Commit hashes, whole or abbreviated, or ids of history cases."""


class Reporter(Value, frozen=True, kw_only=True):
    """Who reported the bug, for the patch mail. What is not known is empty."""

    address: str = ""
    url: str = ""
    repository: str = ""
    """The git URL of the tree that it was found in."""


class Bisect(Value, frozen=True, kw_only=True, tag="bisect", tag_field="kind"):
    """Find the commit that brought the bug in."""

    good: str
    """The id of an ancestor of the source's commit that is thought to be without the bug."""
    max_builds: int = 40
    own_tests: bool = False
    """Run each commit's version of a project's tests, and not the source's."""

    traits: ClassVar = Traits()


class Repair(Value, frozen=True, kw_only=True, tag="repair", tag_field="kind"):
    """Find a patch."""

    driver: Driver = "model"
    """`history` tries known fixes and nothing else."""
    model: str | None = None
    """None leaves it to the agent service's KFC_MODEL."""
    reasoning_effort: Effort | None = None
    """None leaves it to the agent service's KFC_REASONING_EFFORT, and else to the model."""
    protocol: ModelProtocol = "chat"
    """The one to try first. An endpoint that needs the other gets it."""
    price: Price | None = None
    tool_mode: Literal["auto", "native", "text"] = "auto"
    endpoint_checked: bool = False
    """The submitter has just reached the endpoint that the agent will use."""
    trajectory: Blob | None = None
    """A JSON `Trajectory`, for the replay driver."""
    attempts: int = 1
    all_attempts: bool = False
    limits: Limits = Limits()
    aids: Aids = Aids()
    review: bool = False
    """Have each unflagged patch that passes judged in a fresh context. The replay driver gives recorded reviews."""
    challenge: bool = False
    """Have a fresh context try to break each unflagged patch that passes, with programs that run on both sides."""
    head_start: bool = False
    """Given a kernel's report, let the model read the source while the baseline is measured."""
    bisect: Bisect | None = None
    """To be done before the first attempt."""
    single_shot: bool = False
    """The model gets excerpts of the source and no tools, and its reply is the patch."""
    reproduce: bool = False
    """For a kernel crash that has no reproducer, have the model search for one first."""
    earlier: Earlier | None = None
    """Set if the patch is to be made from another."""

    @property
    def traits(self) -> Traits:
        return DRIVERS[self.driver]


class Reproduce(Repair, frozen=True, kw_only=True, tag="reproduce"):
    """Only the start of a repair: find a reproducer. What concerns patches has no effect."""


class Validate(Value, frozen=True, kw_only=True, tag="validate", tag_field="kind"):
    """Judge the given patch."""

    patch: Blob

    traits: ClassVar = Traits()


Task = Bisect | Repair | Reproduce | Validate


def bisect_in(task: Task) -> Bisect | None:
    """What it asks of a bisection, for its own sake or for a repair's."""
    return task if isinstance(task, Bisect) else task.bisect if isinstance(task, Repair) else None
