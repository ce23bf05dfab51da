"""A project with failing tests, and what the validator saw of it."""

import re
from typing import ClassVar, Literal

from msgspec import field

from kfc_schemas.values import Blob, Claim, Depth, Value

Backend = Literal["local", "current", "image", "container"]

Standing = Literal["passed", "failed", "skipped", "missing", "unverified"]
"""What a run showed of one target."""

Without = Literal["passed", "failed", "skipped", "missing", "unbuilt"]
"""What a patch's own test did without the patch's other changes. `unbuilt`: it did not compile or load."""

TIMED_OUT = "stopped at the time limit"

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Step(Value, frozen=True, kw_only=True):
    """One command, run with no shell. `{test_id}` and `{reports}` are filled in within `argv` and `env`."""

    argv: tuple[str, ...]
    cwd: str = "."
    """Relative to the project."""
    env: dict[str, str] = field(default_factory=dict)
    evidence_pattern: str | None = None
    """A regular expression that the output matches only if tests ran."""
    failure_pattern: str | None = None
    """A regular expression that the output matches only if a test failed."""
    selector: str | None = None
    """The filter syntax that a test id is translated to; None passes it as it is. See `systems.for_test`."""
    report_files: tuple[str, ...] = ()
    """Globs, relative to the project, of reports that the tool cannot be told to write to `{reports}`."""


class Plan(Value, frozen=True, kw_only=True):
    """How a project is built and tested."""

    system: str
    setup: tuple[Step, ...] = ()
    build: tuple[Step, ...] = ()
    target_test: tuple[Step, ...] = ()
    """Run once for each test id."""
    regression_test: tuple[Step, ...] = ()
    executables: tuple[str, ...] = ()
    """The programs that the steps need."""


class EnvironmentChoice(Value, frozen=True, kw_only=True):
    """Where the user wants commands to run."""

    backend: Backend | Literal["auto"] = "local"
    image: str | None = None
    container: str | None = None


class Environment(Value, frozen=True, kw_only=True):
    """Where commands run. It is settled with the baseline, and holds for validation and for the model alike."""

    backend: Backend
    image: str | None = None
    container: str | None = None
    """This and `image` are ids, which cannot be moved as a name can."""
    variables: dict[str, str] = field(default_factory=dict)
    """In these, /src stands for the project."""
    toolchains: tuple[str, ...] = ()
    """Paths of the host that commands can read."""
    caches: tuple[str, ...] = ()
    """The same, for folders that tools insist on writing to. What they write is thrown away."""
    masked: tuple[str, ...] = ()
    """Paths within those that appear empty."""
    project: str | None = None
    """The user's own folder, if it is on this machine."""
    dependencies: tuple[str, ...] = ()
    """Installed packages in that folder that the snapshot lacks, such as `node_modules`."""
    digest: str = ""


class ProjectTarget(Value, frozen=True, kw_only=True, tag="project", tag_field="kind"):
    test_ids: tuple[str, ...] = ()
    """With none, the targets are the tests that fail on the baseline."""
    failure_output: Blob | None = None
    run_baseline: bool = True
    environment: EnvironmentChoice = EnvironmentChoice()
    jobs: int | None = None
    command_seconds: float | None = None
    """The limit on each build or test command. None leaves it to the validator."""
    test_seconds: float | None = None
    """The limit on each test command, in place of `command_seconds`."""
    variables: dict[str, str] = field(default_factory=dict)
    """Set for every command."""
    effort: Depth = "usual"

    kind: ClassVar[Literal["project"]] = "project"
    fault: ClassVar = "failure"
    repro: ClassVar[None] = None
    report: ClassVar[None] = None
    background: ClassVar[None] = None
    image: ClassVar[None] = None
    vmcore: ClassVar[None] = None


class CommandRun(Value, frozen=True, kw_only=True):
    stage: Literal["setup", "build", "target", "regression"]
    argv: tuple[str, ...]
    cwd: str
    status: int
    timed_out: bool
    seconds: float
    output: Blob
    purpose: str = ""
    """Why it ran, if it was not part of the first pass."""


class Tally(Value, frozen=True, kw_only=True):
    """What test commands showed."""

    state: Literal["passed", "failed", "broken", "empty", "unverified"]
    """`broken`: a crash, a timeout, or an exit status that the results do not explain. `empty`: no test ran.
    `unverified`: exit status 0, and no evidence."""
    note: str = ""
    tests: dict[str, Literal["passed", "failed", "skipped"]] = field(default_factory=dict)
    """Some runners name no test, or only those that failed."""
    passed: int = 0
    skipped: int = 0
    subtests: dict[str, dict[str, Literal["passed", "failed", "skipped"]]] = field(default_factory=dict)
    """What each failed test says of its own parts, where the runner does not count those as tests."""
    crashed: bool = False
    """The command, or a program that it ran, was killed by a signal."""

    @property
    def hung(self) -> bool:
        return self.note == TIMED_OUT


class Findings(Value, frozen=True, kw_only=True):
    """One pass over the targets and the regression suite."""

    targets: dict[str, Tally] = field(default_factory=dict)
    suite: Tally | None = None
    runs: int = 1
    """How often the targets ran. For each, `targets` holds a run that failed, if any did."""
    failures: dict[str, int] = field(default_factory=dict)
    """In how many of those runs each target failed."""
    needs_suite: bool = False
    """A target fails only among the other tests, so each run was of the whole suite."""


class Location(Value, frozen=True, kw_only=True):
    file: str
    line: int


class Guide(Value, frozen=True, kw_only=True):
    """What the project tells those who change it, as in its `AGENTS.md`."""

    path: str
    text: str
    """Clipped."""


class ProjectBaseline(Value, frozen=True, kw_only=True, tag="project", tag_field="kind"):
    plan: Plan | None = None
    plan_digest: str = ""
    contract: str | None = None
    """The file that the plan came from; None if it was discovered."""
    environment: Environment | None = None
    reproduced: bool = False
    """False when the failure was only observed by the caller."""
    targets: dict[str, Standing] = field(default_factory=dict)
    """For a job without test ids, only the first hundred."""
    other_failures: int = 0
    findings: Blob | None = None
    """`Findings` as JSON. None if no test ran."""
    failure_output: Blob | None = None
    locations: tuple[Location, ...] = ()
    """The places in the project that the failure names, likeliest first."""
    commands: tuple[CommandRun, ...] = ()
    build_cached: bool = False
    guide: Guide | None = None

    kind: ClassVar[Literal["project"]] = "project"
    report: ClassVar[None] = None

    @property
    def was_built(self) -> bool:
        return bool(self.commands)


class NewTest(Value, frozen=True, kw_only=True):
    """A test that a patch brings. It shows a fix if it was `failed` or `unbuilt` before, and is `passed` after."""

    name: str
    before: Without
    after: Standing


class FileCoverage(Value, frozen=True, kw_only=True):
    path: str
    tool: str = ""
    lines: int = 0
    """The changed lines that could run."""
    ran: int = 0
    missed: tuple[int, ...] = ()
    """The first of those that did not, by their numbers in the patched file."""
    is_partial: bool = False
    """Not every test was measured, so those may have run after all."""
    unmeasured: str = ""
    """Why nothing is known of the file, if so."""


class ProjectEvidence(Value, frozen=True, kw_only=True, tag="project", tag_field="kind"):
    diff: Blob | None = None
    """The patch as it was applied, in git's form."""
    normalisations: tuple[str, ...] = ()
    """What was done to the supplied text to get there."""
    targets: dict[str, Standing] = field(default_factory=dict)
    regressions: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    """Tests that were not counted as regressions, since they fail without the patch too. These three hold at most a
    hundred each."""
    tests_passed: int = 0
    """In the regression suite."""
    findings: Blob | None = None
    failure_output: Blob | None = None
    commands: tuple[CommandRun, ...] = ()
    base_reused: bool = False
    failure_change: str | None = None
    """Set if a target still fails, but in another way, as in `a signal before, a plain failure now`."""
    still_failing: tuple[str, ...] = ()
    """Tests that fail with the patch and are no regression, whether they are targets or not."""
    new_tests: tuple[NewTest, ...] = ()
    changed_tests: tuple[str, ...] = ()
    """Files and ids of existing tests that the patch changes. None counts as the fix. These three hold at most a
    hundred each, too."""
    regressions_only: bool = False
    """No test fails without the patch, so a pass shows only that nothing broke."""
    coverage: tuple[FileCoverage, ...] = ()
    """Of the changed lines of a patch that passed."""
    claims: tuple[Claim, ...] = ()

    kind: ClassVar[Literal["project"]] = "project"
    report: ClassVar[None] = None
    p_value: ClassVar[None] = None
