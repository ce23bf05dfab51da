"""Users' defaults and bounds, which are the same for the command line, the library and the intake.

They are not those of the stored structs: a new default there would change old jobs, and a bound would hide them.
"""

import math
from typing import Any

from kfc_schemas.drivers import DRIVERS
from kfc_schemas.sizes import MAX_TREE_BYTES
from kfc_schemas.values import Trajectory

MATCHES = 5
"""Of a search in the history."""

RANGES: dict[str, tuple[float, float]] = {
    "attempts": (1, 64),
    "cpus": (1, 64),
    "jobs": (1, 256),
    "memory_mib": (128, 1 << 16),
    "context_tokens": (1000, 10**8),
    "tokens": (1, 10**10),
    "experiments": (0, 10_000),
    **dict.fromkeys(("steps", "rounds", "runs", "max_runs", "baseline_runs", "max_builds"), (1, 10_000)),
    **dict.fromkeys(("dollars", "input", "output", "cached", "cache_write"), (0, 10**6)),
    **dict.fromkeys(("seconds", "model_seconds", "tool_seconds", "command_seconds"), (0.1, 10**6)),
    **dict.fromkeys(("test_seconds", "run_seconds", "baseline_seconds"), (0.1, 10**6)),
    "size": (0, MAX_TREE_BYTES),
}
"""By the field's name, wherever it stands."""

_AIDS = {"kernel": ("trace", "planner", "memory"), "project": ("memory",)}


def out_of_range(name: str, value: object) -> str | None:
    """What is wrong with this value of the field, as the end of a sentence."""
    if not (isinstance(value, int | float) and name in RANGES) or RANGES[name][0] <= value <= RANGES[name][1]:
        return None
    if isinstance(value, float) and not math.isfinite(value):
        return f"must be a finite number, not {value}"
    return "must be from {:g} to {:g}".format(*RANGES[name])


def with_defaults(repair: dict[str, Any], kind: str, recorded: Trajectory | None = None) -> dict[str, Any]:
    """The fields of a `Repair` of this kind of target, with what a user gets for those that are absent."""
    traits = DRIVERS[repair.get("driver", "model")]
    switches = {
        "review": traits.asks_model or bool(recorded and recorded.reviews),
        "challenge": traits.uses_model or bool(recorded and recorded.challenges),
        "head_start": traits.asks_model,
        "reproduce": traits.uses_model or traits.awaits_caller or bool(recorded and recorded.search),
    }
    # The aids help to find a cause. An earlier patch has done that, and most of a backport's trees need no model.
    aids = () if repair.get("earlier") else ("trace",) if repair.get("kind") == "reproduce" else _AIDS[kind]
    return {**switches, **repair, "aids": dict.fromkeys(aids, True) | repair.get("aids", {})}
