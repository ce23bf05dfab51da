"""`bench`."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kfcctl import exits, groups
from kfcctl.commands import options as opt
from kfcctl.commands.task import RepairOptions
from kfcctl.failures import concluded
from kfcctl.render.terminal import answer, note
from kfcctl.results import check_writable

if TYPE_CHECKING:
    from kfc_bench.ledger import Ledger
    from kfc_bench.report.figures import Report

# A sample is one attempt of a model, and each bug brings its own cut-off.
_FIXED = ("--attempts", "--all", "--driver", "--trajectory", "--good", "--before", "--exclude-fix", "--max-experiments")

_assets = partial(typer.Option, rich_help_panel="The bugs' assets")
_figures = partial(typer.Option, rich_help_panel="What is measured")


class Compared(StrEnum):
    no_planner = "no-planner"
    no_trace = "no-trace"
    no_memory = "no-memory"
    single_shot = "single-shot"
    all = "all"


Set = Annotated[Literal["suite", "kbench", "defects4c"], typer.Argument(metavar="SET", help="The bugs.")]
SetPath = Annotated[
    Path | None, typer.Argument(metavar="[PATH]", help="The folder of kBench's records, or a clone of Defects4C.")
]
Only = Annotated[list[str] | None, typer.Option(metavar="ID", help="Take the bugs whose id starts with this. Repeats.")]
Limit = Annotated[int | None, typer.Option(metavar="N", min=1, help="Take the first N bugs.")]
BuildImage = Annotated[str | None, _assets(metavar="IMAGE", help="Build with the tools of this local container image.")]
SyzExecprog = Annotated[
    str | None, _assets(metavar="FILE", help="For syz reproducers, with syz-executor beside it. May hold {commit}.")
]
Page = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="The report. [default: kfc-bench-NAME.html]")
]


def register(app: typer.Typer) -> None:
    bench = typer.Typer(help="Run a data set of bugs as jobs, and report how many were fixed.", no_args_is_help=True)
    groups.add(bench, run, without=_FIXED)
    groups.add(bench, check)
    groups.add(bench, report)
    app.add_typer(bench, name="bench")


async def run(
    *,
    data_set: Set,
    path: SetPath = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The run to start or continue. [default: the data set]")
    ] = None,
    only: Only = None,
    limit: Limit = None,
    parallel: Annotated[int, typer.Option(metavar="N", min=1, max=256, help="Jobs to run at once.")] = 1,
    output: Page = None,
    json: opt.Json = False,
    samples: Annotated[
        int, _figures("--samples", "-k", metavar="K", min=1, max=64, help="Jobs for each bug: pass@1 to pass@K.")
    ] = 1,
    compare: Annotated[list[Compared] | None, _figures(help="Also run every bug this way. Repeats.")] = None,
    grade: Annotated[bool, _figures(help="Have a model compare each patch with the real fix.")] = True,
    judge: Annotated[
        str | None, _figures(metavar="NAME", help="The model that grades. [default: the one that repairs]")
    ] = None,
    learn_from_fix: Annotated[
        bool, _figures("--learn-from-fix", help="Teach the run's memory each real fix after grading.")
    ] = False,
    real_model: Annotated[
        bool | None,
        _figures(
            "--real-model/--scripted",
            help="What answers at the endpoint. A script gives no fix rate. [default: real at a public address]",
        ),
    ] = None,
    fetch_only: Annotated[bool, _assets("--fetch-only", help="Fetch them, and stop.")] = False,
    clone: Annotated[str | None, _assets(metavar="DIR", help="Take kBench's commits from this repository.")] = None,
    build_image: BuildImage = None,
    syz_execprog: SyzExecprog = None,
    repair: RepairOptions,
) -> int:
    """Fetch a data set's bugs, repair each with its real fix hidden, and write the report.

    The same command continues a run that was stopped. The caps are for each job.
    """
    from kfc.client import Client
    from kfc.progress import reporting_to
    from kfc_bench import running
    from kfc_bench.ledger import Ledger
    from kfc_bench.sets.common import Selection
    from kfcctl.render.live import LiveView

    selection = Selection(data_set, path, only or (), limit, build_image, syz_execprog, clone)
    method = running.Method(
        task=repair.task(),
        compare=compare or (),
        samples=samples,
        grade=grade,
        judge=judge,
        learn_from_fix=learn_from_fix,
        real_model=real_model,
    )
    name = data_set if name is None else name
    file = _page(name, output)
    with LiveView() as view, reporting_to(view.progress):
        async with Client() as client:
            made = await (
                running.fetch(client, name, selection)
                if fetch_only
                else running.run(client, name, selection, method, parallel)
            )
    if isinstance(made, Ledger):
        return _say_fetched(made, json)
    if made.retryable:
        cause = "some of the work failed for infrastructure; the same command tries it again"
        return _publish(made, file, json, exits.INFRASTRUCTURE, cause)
    if not any(job.state == "scored" for job in made.jobs):
        return _publish(made, file, json, exits.BAD_INPUT, f"no job could be scored: {made.jobs[0].reason}")
    return _publish(made, file, json)


async def check(
    data_set: Set,
    path: SetPath = None,
    only: Only = None,
    limit: Limit = None,
    build_image: BuildImage = None,
    syz_execprog: SyzExecprog = None,
    json: opt.Json = False,
) -> None:
    """Say for each bug whether this machine can build and run it, and why not. Nothing is fetched or built."""
    from kfc.client import Client
    from kfc_bench import selecting
    from kfc_bench.sets.common import Selection

    selection = Selection(data_set, path, only or (), limit, build_image, syz_execprog)
    async with Client() as client:
        obstacles = await selecting.check(client, selection)
    runnable = sum(reason is None for reason in obstacles.values())
    bugs = [{"id": bug, "runnable": reason is None, "reason": reason} for bug, reason in obstacles.items()]
    width = max(map(len, obstacles))
    rows = (f"{bug:<{width}}  {f'no: {reason}' if reason else 'yes'}" for bug, reason in obstacles.items())
    total = f"{runnable} of {len(obstacles)} can be built and run, as far as can be told without fetching them"
    answer(json, {"data_set": data_set, "runnable": runnable, "bugs": bugs}, *rows, total)


async def report(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The run, finished or not.")],
    output: Page = None,
    json: opt.Json = False,
) -> None:
    """Write a run's report from the log. No job is run, and no model is asked."""
    from kfc.client import Client
    from kfc_bench import running

    file = _page(name, output)
    async with Client() as client:
        _publish(await running.report(client, name), file, json)


def _page(name: str, output: Path | None) -> Path:
    check_writable(file := output or Path(f"kfc-bench-{name}.html"))
    return file


def _publish(made: "Report", file: Path, as_json: bool, status: int = exits.DONE, cause: str = "") -> int:
    import msgspec

    from kfc_bench.report import page

    file.write_text(page.html(made), encoding="utf-8", errors="backslashreplace")
    note(f"Wrote the report to {file}")
    return concluded(as_json, msgspec.to_builtins(made) | {"page": str(file)}, [page.text(made)], status, cause)


def _say_fetched(ledger: "Ledger", as_json: bool) -> int:
    missing = {bug: ledger.refusals[bug][-1] for bug in ledger.opened.bugs if bug not in ledger.fetched}
    unavailable = {bug: refusal.message for bug, refusal in missing.items()}
    text = f"Fetched {len(ledger.fetched)} of {len(ledger.opened.bugs)} bugs for the run {ledger.name}"
    facts = {"run": ledger.name, "fetched": list(ledger.fetched), "unavailable": unavailable}
    if any(refusal.kind == "infrastructure" for refusal in missing.values()):
        return concluded(as_json, facts, [text], exits.INFRASTRUCTURE, "some bugs could not be fetched this time")
    return concluded(as_json, facts, [text], exits.BAD_INPUT, "" if ledger.fetched else "no bug could be fetched")
