"""The options of the commands that look for a patch. Each field has the name that the library gives it."""

# ruff: noqa: RUF009

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from kfc_schemas.drivers import Driver
from kfcctl.groups import option

if TYPE_CHECKING:
    from kfc import Repair

FOR_A_KERNEL = (
    "--trace/--no-trace",
    "--planner/--no-planner",
    "--before",
    "--exclude-fix",
    "--max-experiments",
    "--head-start/--no-head-start",
    "--reproduce/--no-reproduce",
)

_model = partial(option, title="The model")
_aids = partial(option, title="What the model is given")
_limit = partial(option, title="Limits")


@dataclass(frozen=True, kw_only=True)
class RepairOptions:
    model: str | None = option("--model NAME", "The model. [default: KFC_MODEL]")
    attempts: int = option("--attempts -n N", "Attempts to run in parallel.", 1)
    dollars: float | None = option("--max-cost USD", "Dollars for the job. [default: 10]")
    all_attempts: bool = _model("--all", "Finish every attempt, even after a clean fix.", False)
    driver: Driver = _model("--driver", "Who takes the model's seat; see `kfcctl tool`.", "model")
    trajectory: Path | None = _model("--trajectory FILE", "For --driver replay: a file from `kfcctl replay --save`.")
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = _model(
        "--reasoning-effort", "How much the model thinks. [default: KFC_REASONING_EFFORT, else the model's own]"
    )
    price: str | None = _model(
        "--price IN,OUT[,CACHED[,WRITE]]", "Dollars per million tokens, if KFC does not know the model."
    )
    tool_mode: Literal["auto", "native", "text"] = _model("--tool-mode", "How the model calls tools.", "auto")
    review: bool | None = _model(
        "--review/--no-review", "Have it judge a passing patch in a fresh context. [default: on for --driver model]"
    )
    challenge: bool | None = _model(
        "--challenge/--no-challenge", "Have a fresh context try to break a passing patch. [default: on with a model]"
    )
    head_start: bool | None = _model(
        "--head-start/--no-head-start", "With --report, let it read the source during the build. [default: on]"
    )
    reproduce: bool | None = _model(
        "--reproduce/--no-reproduce", "Without --repro, have it search for a reproducer first. [default: on]"
    )
    trace: bool | None = _aids("--trace/--no-trace", "Offer the call graph as a tool. [default: on]")
    planner: bool | None = _aids("--planner/--no-planner", "Look for known fixes and similar crashes. [default: on]")
    memory: bool | None = _aids("--memory/--no-memory", "Recall lessons of earlier jobs, and leave one. [default: on]")
    good: str | None = _aids("--good REV", "Bisect from this revision first, for the model and the `Fixes:` tag.")
    before: str | None = _aids("--before DATE", "Keep history, memory and commits from this day on out of the job.")
    excluded_fixes: list[str] | None = _aids("--exclude-fix HASH", "Keep this commit or history case out. Repeats.")
    steps: int | None = _limit("--max-steps N", "Model replies per attempt. [default: 40]")
    rounds: int | None = _limit("--max-rounds N", "Submitted patches per attempt. [default: 4]")
    experiments: int | None = _limit("--max-experiments N", "Runs of the model's own build per attempt. [default: 3]")
    seconds: float | None = _limit("--max-time S", "Working seconds per attempt. [default: 3600]")
    tokens: int | None = _limit("--max-tokens N", "Tokens for the job. [default: 5000000]")
    context_tokens: int | None = _limit("--context-tokens N", "Compact the conversation past this. [default: 100000]")
    command_seconds: float | None = _limit("--command-timeout S", "Seconds per shell command. [default: 120]")

    def task(self) -> "Repair":
        from kfc import Limits, Repair
        from kfc.inputs import parse_price

        given = {name: value for name, value in vars(self).items() if value is not None}
        limits = Limits(**{name: given.pop(name) for name in Limits.__struct_fields__ if name in given})
        price = given.pop("price", None)
        return Repair(**given, limits=limits, price=parse_price(price) if price else None)
