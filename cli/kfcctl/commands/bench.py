"""`bench`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kfcctl.commands import options as opt
from kfcctl.commands import repairing as rep

if TYPE_CHECKING:
    from kfc_bench.selecting import Selection

bench = typer.Typer(help="Run a data set of bugs as jobs, and report how many were fixed.", no_args_is_help=True)


class DataSet(StrEnum):
    suite = "suite"
    kbench = "kbench"
    defects4c = "defects4c"


class Compared(StrEnum):
    no_planner = "no-planner"
    no_trace = "no-trace"
    no_memory = "no-memory"
    single_shot = "single-shot"
    all = "all"


Set = Annotated[DataSet, typer.Argument(metavar="suite|kbench|defects4c", help="The bugs.")]
SetPath = Annotated[
    Path | None, typer.Argument(metavar="[PATH]", help="The folder of kBench's records, or a clone of Defects4C.")
]
Only = Annotated[list[str] | None, typer.Option(metavar="ID", help="Take the bugs whose id starts with this. Repeats.")]
Limit = Annotated[int | None, typer.Option(metavar="N", min=1, help="Take the first N bugs.")]
BuildImage = Annotated[
    str | None, typer.Option(metavar="IMAGE", help="Build with the tools of this local container image.")
]
SyzExecprog = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="For syz reproducers, with syz-executor beside it. May hold {commit}."),
]
Page = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="The report. [default: kfc-bench-NAME.html]")
]


def register(app: typer.Typer) -> None:
    app.add_typer(bench, name="bench")


@bench.command("run")
def run_bench(
    context: typer.Context,
    data_set: Set,
    path: SetPath = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The run to start or continue. [default: the data set]")
    ] = None,
    only: Only = None,
    limit: Limit = None,
    samples: Annotated[
        int, typer.Option("--samples", "-k", metavar="K", min=1, max=64, help="Jobs for each bug: pass@1 to pass@K.")
    ] = 1,
    compare: Annotated[list[Compared] | None, typer.Option(help="Also run every bug this way. Repeats.")] = None,
    grade: Annotated[
        bool, typer.Option("--grade/--no-grade", help="Have a model compare each patch with the real fix.")
    ] = True,
    judge: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model that grades. [default: the one that repairs]")
    ] = None,
    learn_from_fix: Annotated[
        bool, typer.Option("--learn-from-fix", help="Teach the run's memory each real fix after grading.")
    ] = False,
    real_model: Annotated[
        bool | None,
        typer.Option(
            "--real-model/--scripted",
            help="What answers at the endpoint. A script gives no fix rate. [default: real at a public address]",
            show_default=False,
        ),
    ] = None,
    parallel: Annotated[int, typer.Option(metavar="N", min=1, max=256, help="Jobs to run at once.")] = 1,
    fetch_only: Annotated[bool, typer.Option("--fetch-only", help="Fetch the bugs' assets, and stop.")] = False,
    clone: Annotated[
        str | None, typer.Option(metavar="DIR", help="Take kBench's commits from this repository.")
    ] = None,
    build_image: BuildImage = None,
    syz_execprog: SyzExecprog = None,
    model: rep.Model = None,
    reasoning_effort: rep.ReasoningEffort = None,
    price: rep.Price = None,
    tool_mode: rep.ToolModeOption = rep.ToolMode.auto,
    trace: rep.Trace = True,
    planner: rep.Planner = True,
    memory: rep.Memory = True,
    review: rep.Review = None,
    max_steps: rep.MaxSteps = None,
    max_rounds: rep.MaxRounds = None,
    max_time: rep.MaxTime = None,
    max_tokens: rep.MaxTokens = None,
    max_cost: rep.MaxCost = None,
    context_tokens: rep.ContextTokens = None,
    command_timeout: rep.CommandTimeout = None,
    output: Page = None,
    json: opt.Json = False,
) -> None:
    """Fetch a data set's bugs, repair each with its real fix hidden, and write the report.

    The same command continues a run that was stopped. The caps are for each job.
    """
    from kfc.inputs import Inputs
    from kfc_bench import running
    from kfcctl.running import run

    one_attempt = {"driver": rep.Driver.model, "trajectory": None, "attempts": 1, "all_attempts": False}
    method = running.Method(
        task=rep.repair_task(context.params | one_attempt, Inputs()),
        compare=[arm.value for arm in compare or ()],
        samples=samples,
        grade=grade,
        judge=judge,
        learn_from_fix=learn_from_fix,
        real_model=real_model,
    )
    selection = _selection(data_set, path, only, limit, clone=clone, build_image=build_image, syz_execprog=syz_execprog)
    name = data_set.value if name is None else name
    run(running.run(name, selection, None if fetch_only else method, parallel, _page(name, output), json))


@bench.command()
def check(
    data_set: Set,
    path: SetPath = None,
    only: Only = None,
    limit: Limit = None,
    build_image: BuildImage = None,
    syz_execprog: SyzExecprog = None,
    json: opt.Json = False,
) -> None:
    """Say for each bug whether this machine can build and run it, and why not. Nothing is fetched or built."""
    from kfc_bench import checking
    from kfcctl.running import run

    selection = _selection(data_set, path, only, limit, build_image=build_image, syz_execprog=syz_execprog)
    run(checking.check(selection, json))


@bench.command()
def report(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The run, finished or not.")],
    output: Page = None,
    json: opt.Json = False,
) -> None:
    """Write a run's report from the log. No job is run, and no model is asked."""
    from kfc_bench import reporting
    from kfcctl.running import run

    run(reporting.report(name, _page(name, output), json))


def _selection(
    data_set: DataSet, path: Path | None, only: list[str] | None, limit: int | None, **options: str | None
) -> "Selection":
    from kfc_bench.selecting import Selection

    given = {option: value for option, value in options.items() if value}
    return Selection(data_set=data_set.value, path=path, only=only or (), limit=limit, options=given)


def _page(name: str, output: Path | None) -> Path:
    return output or Path(f"kfc-bench-{name}.html")
