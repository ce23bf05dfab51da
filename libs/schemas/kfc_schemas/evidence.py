"""What the validator saw."""

from typing import ClassVar, Literal

from kfc_schemas.project import ProjectBaseline, ProjectEvidence
from kfc_schemas.values import Blob, Claim, Value
from kfc_schemas.wording import local_time

RunOutcome = Literal["clean", "crash", "hang", "did-not-run"]
Scope = Literal["cut", "widened", "whole"]
"""How much of the user's config a kernel has."""


class Run(Value, frozen=True, kw_only=True):
    """One program, run in one fresh guest."""

    outcome: RunOutcome
    seconds: float
    """Of the time that the guest was given, from the program's start to the crash, or to the end of the watch."""
    title: str | None = None
    """The crash or hang, or why the program did not run."""
    exit_status: int | None = None
    """Of the program's first exit; None if it never exited."""
    console: Blob | None = None
    output: Blob | None = None
    """The start of what the program printed."""
    leaks: tuple[str, ...] | None = None
    """Titles of what kmemleak found afterwards. None if it did not scan."""

    @property
    def crashed(self) -> bool:
        return self.outcome in ("crash", "hang")

    @property
    def passed(self) -> bool:
        """For a regression program."""
        return self.outcome == "clean" and self.exit_status == 0


class Measure(Value, frozen=True, kw_only=True):
    """What a check noted of the unpatched kernel, in a form of its own."""

    check: str
    data: Blob


class SuspectFunction(Value, frozen=True, kw_only=True):
    file: str | None
    function: str
    score: float
    reason: str
    line: int | None = None


class Reuse(Value, frozen=True, kw_only=True):
    """The job that measured a baseline, and when, in seconds since 1970."""

    job: str
    at: float

    def __str__(self) -> str:
        return f"reused from job {self.job} of {local_time(self.at)}"


class KernelBaseline(Value, frozen=True, kw_only=True, tag="kernel", tag_field="kind"):
    runs: tuple[Run, ...]
    run_seconds: float
    """How long each patched run is watched."""
    runs_needed: int | None
    """Clean patched runs that give p < 0.05; None when nothing crashed."""
    accelerator: str
    build_id: str
    build_cached: bool
    reported_title: str | None = None
    """The title of the user's report, which may not be the crash that occurs."""
    shows_reported: bool = True
    """False if no run had the reported bug, under any title. No patch is then `fixed`."""
    alt_titles: tuple[str, ...] = ()
    report: Blob | None = None
    added_options: tuple[str, ...] = ()
    """Config lines that the guest needed and the user's config lacked."""
    dropped_options: tuple[str, ...] = ()
    """Config lines that the user asked for and this tree or compiler cannot give."""
    unbuilt: tuple[str, ...] = ()
    """The C files of a backport's fix that this tree has, and this config does not build."""
    modules_built_in: int = 0
    """How many `=m` options were built as `=y`."""
    boot_seconds: float = 0.0
    boot_warnings: tuple[str, ...] = ()
    """Titles of the warnings that the unpatched kernel prints while it boots."""
    watch_seconds: float = 0.0
    """How long each unpatched run was given to crash."""
    regression: Run | None = None
    dump: tuple[Blob, ...] = ()
    """The crashed guest's memory: the pieces of a flattened kdump file."""
    usual_leaks: tuple[str, ...] | None = None
    """Titles of the unpatched kernel's leaks that are not the bug. None if kmemleak cannot scan it."""
    needs_scans: bool = False
    """The bug shows only in a scan for leaks, so every patched run ends with one."""
    traces: tuple[Run, ...] = ()
    """Further runs, whose consoles hold the results of the reproducer's system calls."""
    arch: str = "x86-64"
    compiler: str = "gcc"
    scope: Scope = "whole"
    config: Blob | None = None
    """The `.config` of the kernel that gave this evidence."""
    sources: Blob | None = None
    """The paths that its build read, one a line. Only for a job with the `trace` tool."""
    files: int = 0
    """How many C files that config builds, by its Makefiles."""
    whole_files: int = 0
    """The same for the user's whole config."""
    build_seconds: float = 0.0
    """Zero for a build from the cache."""
    discarded: tuple[str, ...] = ()
    """The kernels that were tried before this one, and why each was given up."""
    measures: tuple[Measure, ...] = ()
    suspects: tuple[SuspectFunction, ...] = ()
    """Best first, by the report, the source, its history and what ran. Only for a job that makes attempts."""
    executed: Blob | None = None
    """What the reproducer ran and an idle guest does not, as the JSON of `kfc_crash.execution.Execution`."""
    reused: Reuse | None = None

    kind: ClassVar[Literal["kernel"]] = "kernel"
    failure_output: ClassVar[None] = None

    @property
    def was_built(self) -> bool:
        return bool(self.build_id)

    @property
    def crashes(self) -> int:
        return sum(run.crashed for run in self.runs)


UNBUILT = KernelBaseline(runs=(), run_seconds=0, runs_needed=None, accelerator="", build_id="", build_cached=False)


class KernelEvidence(Value, frozen=True, kw_only=True, tag="kernel", tag_field="kind"):
    runs: tuple[Run, ...] = ()
    run_seconds: float | None = None
    p_value: float | None = None
    regression: Run | None = None
    title: str | None = None
    """The crash on the patched kernel, if there was one."""
    build_log: Blob | None = None
    boot_console: Blob | None = None
    report: Blob | None = None
    build_seconds: float = 0.0
    boot_seconds: float = 0.0
    checks: tuple[Run, ...] = ()
    """Runs that the statistics do not count: those that trace system calls or confirm a leak."""
    baseline: KernelBaseline | None = None
    """Set when the patch needed another kernel than the job's baseline has. The runs are then compared with this."""
    diff: Blob | None = None
    """The patch as it was applied, in git's form."""
    normalisations: tuple[str, ...] = ()
    claims: tuple[Claim, ...] = ()

    kind: ClassVar[Literal["kernel"]] = "kernel"
    failure_output: ClassVar[None] = None
    failure_change: ClassVar[None] = None
    findings: ClassVar[None] = None

    @property
    def clean_runs(self) -> int:
        return sum(run.outcome == "clean" for run in self.runs)


Baseline = KernelBaseline | ProjectBaseline
Evidence = KernelEvidence | ProjectEvidence
