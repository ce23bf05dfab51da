"""Only `bench run` uses these. It should take `task.RepairOptions`, through `groups.add`."""

import math
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kfc_schemas.errors import BadInput

if TYPE_CHECKING:
    from kfc.inputs import Inputs
    from kfc_schemas.spec import Repair


class Driver(StrEnum):
    model = "model"
    external = "external"
    replay = "replay"
    history = "history"
    codex = "codex"


class ToolMode(StrEnum):
    auto = "auto"
    native = "native"
    text = "text"


class Effort(StrEnum):
    none = "none"
    minimal = "minimal"
    low = "low"
    medium = "medium"
    high = "high"
    xhigh = "xhigh"
    max = "max"


def _limit(metavar: str, minimum: float, text: str) -> Any:
    return typer.Option(metavar=metavar, min=minimum, help=text)


Attempts = Annotated[
    int, typer.Option("--attempts", "-n", metavar="N", min=1, max=64, help="Attempts to run in parallel.")
]
AllAttempts = Annotated[bool, typer.Option("--all", help="Finish every attempt, even after a clean fix.")]
DriverOption = Annotated[Driver, typer.Option(help="Who takes the model's seat; see `kfcctl tool`.")]
Trajectory = Annotated[
    Path | None, typer.Option(metavar="FILE", help="For --driver replay: a file from `kfcctl replay --save`.")
]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="The model. [default: KFC_MODEL]")]
ReasoningEffort = Annotated[
    Effort | None, typer.Option(help="How much the model thinks. [default: KFC_REASONING_EFFORT, else the model's own]")
]
Price = Annotated[
    str | None,
    typer.Option(metavar="IN,OUT[,CACHED[,WRITE]]", help="Dollars per million tokens, if KFC does not know the model."),
]
ToolModeOption = Annotated[ToolMode, typer.Option(help="How the model calls tools.")]
MaxSteps = Annotated[int | None, _limit("N", 1, "Model replies per attempt. [default: 40]")]
MaxRounds = Annotated[int | None, _limit("N", 1, "Submitted patches per attempt. [default: 4]")]
MaxExperiments = Annotated[int | None, _limit("N", 0, "Runs of the model's own build per attempt. [default: 3]")]
MaxTime = Annotated[float | None, _limit("S", 0.1, "Working seconds per attempt. [default: 3600]")]
MaxTokens = Annotated[int | None, _limit("N", 1, "Tokens for the job. [default: 5000000]")]
MaxCost = Annotated[float | None, _limit("USD", 0, "Dollars for the job. [default: 10]")]
ContextTokens = Annotated[int | None, _limit("N", 1000, "Compact the conversation past this. [default: 100000]")]
CommandTimeout = Annotated[float | None, _limit("S", 0.1, "Seconds per shell command. [default: 120]")]

Trace = Annotated[bool, typer.Option("--trace/--no-trace", help="Offer the call graph as a tool.")]
Planner = Annotated[bool, typer.Option("--planner/--no-planner", help="Look for known fixes and similar crashes.")]
Memory = Annotated[bool, typer.Option("--memory/--no-memory", help="Recall lessons of earlier jobs, and leave one.")]
Review = Annotated[
    bool | None,
    typer.Option(
        "--review/--no-review",
        help="Have the model judge a passing patch in a fresh context. [default: on for --driver model]",
        show_default=False,
    ),
]

_LIMITS = {
    "steps": "max_steps",
    "rounds": "max_rounds",
    "experiments": "max_experiments",
    "seconds": "max_time",
    "tokens": "max_tokens",
    "dollars": "max_cost",
    "context_tokens": "context_tokens",
    "command_seconds": "command_timeout",
}


def repair_task(params: dict[str, Any], files: "Inputs") -> "Repair":
    """`params` are a command's arguments by name. An aid that the command has no switch for is off."""
    from kfc.inputs import parse_price
    from kfc_schemas.spec import Aids, Limits, Repair

    driver = Driver(params["driver"])
    trajectory = params["trajectory"] and Path(params["trajectory"])
    if driver is Driver.history and not params.get("planner"):
        raise BadInput("--driver history tries the known fixes of a kernel crash, which takes the planner")
    recording = files.add_trajectory(trajectory, wanted=driver is Driver.replay)
    review = params.get("review")
    return Repair(
        driver=driver.value,
        model=params["model"],
        reasoning_effort=Effort(params["reasoning_effort"]).value if params["reasoning_effort"] else None,
        price=parse_price(params["price"]) if params["price"] else None,
        tool_mode=ToolMode(params["tool_mode"]).value,
        trajectory=recording,
        attempts=params["attempts"],
        all_attempts=params["all_attempts"],
        limits=Limits(**given(**{field: params.get(name) for field, name in _LIMITS.items()})),
        aids=Aids(**{name: params.get(name, False) for name in ("trace", "planner", "memory")}),
        review=(driver is Driver.model or files.has_recorded_reviews) if review is None else review,
    )


def given(**numbers: float | None) -> dict[str, Any]:
    found = {name: number for name, number in numbers.items() if number is not None}
    for name, number in found.items():
        if not math.isfinite(number):
            raise BadInput(f"the limit on {name.replace('_', ' ')} must be a finite number, not {number}")
    return found
