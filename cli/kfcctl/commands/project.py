"""`repair`, and the options that describe a project."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kfcctl.commands import options as opt
from kfcctl.commands import repairing as rep


class Backend(StrEnum):
    local = "local"
    current = "current"
    image = "image"
    oci = "oci"
    container = "container"
    auto = "auto"


TestIds = Annotated[
    list[str] | None, typer.Option("--test-id", "--failing-test", metavar="ID", help="A failing test. Repeats.")
]
FailureOutput = Annotated[
    Path | None,
    typer.Option("--failure-output", "--failing-output", metavar="FILE", help="What it printed; - is standard input."),
]
Baseline = Annotated[
    bool, typer.Option("--baseline/--no-baseline", help="Run the tests unpatched first, or trust --failure-output.")
]
BackendOption = Annotated[
    Backend | None, typer.Option(help="Where a project's commands run; current has no isolation. [default: local]")
]
Image = Annotated[str | None, typer.Option(metavar="IMAGE", help="A local image with the project's toolchain.")]
Container = Annotated[str | None, typer.Option(metavar="NAME", help="A running container with the toolchain.")]
Jobs = Annotated[
    int | None, typer.Option("--jobs", "-j", metavar="N", min=1, help="Parallel jobs of a project's build.")
]
CommandTimeout = Annotated[
    float | None, typer.Option(metavar="S", min=0.1, help="Seconds for each of a project's commands.")
]
TestTimeout = Annotated[
    float | None, typer.Option(metavar="S", min=0.1, help="Seconds for each test command, whatever a build may take.")
]
Env = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="Set a variable for a project's commands. Repeats.")
]
ResultsDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Write the job's artifacts to this folder, outside the project.")
]
Defects4c = Annotated[str | None, typer.Option(metavar="ALIAS", help="Take a bug of this Defects4C project.")]
Libyang = Annotated[bool, typer.Option("--libyang", help="Short for --defects4c libyang.")]
Fmt = Annotated[bool, typer.Option("--fmt", help="Short for --defects4c fmt.")]
BugId = Annotated[str | None, typer.Option(metavar="ID", help="The bug's fixing commit, or its type id if unique.")]
Defects4cRoot = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A clone of Defects4C. [default: KFC_DEFECTS4C_ROOT or ./defects4c]")
]


def register(app: typer.Typer) -> None:
    app.command()(repair)
    app.command()(inspect)


def inspect(
    context: typer.Context,
    tree: Annotated[str, typer.Argument(metavar="[TREE]", help="The project.")] = ".",
    test_id: TestIds = None,
    defects4c: Defects4c = None,
    libyang: Libyang = False,
    fmt: Fmt = False,
    bug_id: BugId = None,
    defects4c_root: Defects4cRoot = None,
    json: opt.Json = False,
) -> None:
    """Show the commands that build and test a project. None is run."""
    from kfc_bench.defects4c.options import with_bug
    from kfcctl import inspecting

    params = with_bug(context.params)
    inspecting.inspect(params["tree"], params["test_id"] or (), json)


def repair(
    context: typer.Context,
    tree: Annotated[str, typer.Argument(metavar="[TREE]", help="The project, or a git URL with --commit.")] = ".",
    test_id: TestIds = None,
    failure_output: FailureOutput = None,
    baseline: Baseline = True,
    commit: opt.Commit = None,
    attempts: rep.Attempts = 1,
    all_attempts: rep.AllAttempts = False,
    output: opt.Output = None,
    results_dir: ResultsDir = None,
    apply: opt.Apply = False,
    apply_flagged: opt.ApplyFlagged = False,
    environment_backend: BackendOption = None,
    environment_image: Image = None,
    environment_container: Container = None,
    jobs: Jobs = None,
    defects4c: Defects4c = None,
    libyang: Libyang = False,
    fmt: Fmt = False,
    bug_id: BugId = None,
    defects4c_root: Defects4cRoot = None,
    driver: rep.DriverOption = rep.Driver.model,
    trajectory: rep.Trajectory = None,
    model: rep.Model = None,
    reasoning_effort: rep.ReasoningEffort = None,
    price: rep.Price = None,
    tool_mode: rep.ToolModeOption = rep.ToolMode.auto,
    memory: rep.Memory = True,
    review: rep.Review = None,
    max_steps: rep.MaxSteps = None,
    max_rounds: rep.MaxRounds = None,
    max_time: rep.MaxTime = None,
    max_tokens: rep.MaxTokens = None,
    max_cost: rep.MaxCost = None,
    context_tokens: rep.ContextTokens = None,
    command_timeout: CommandTimeout = None,
    test_timeout: TestTimeout = None,
    env: Env = None,
    detach: opt.Detach = False,
    json: opt.Json = False,
) -> None:
    """Find a patch that makes a project's failing tests pass, and breaks no others."""
    rep.announce(context)
    from kfc import launch
    from kfc.project_inputs import ProjectFiles
    from kfc_bench.defects4c.options import with_bug
    from kfc_schemas.errors import BadInput
    from kfcctl.results import Delivery
    from kfcctl.running import run

    params = with_bug(context.params)
    if not params["test_id"]:
        raise BadInput("name the failing test with --test-id")
    files = ProjectFiles.from_options(params)
    task = rep.repair_task(context.params, files)
    delivery = Delivery(json=json, output=output, results=results_dir, apply=apply, apply_flagged=apply_flagged)
    run(launch.start(params["tree"], commit, files, task, delivery, detach=detach))
