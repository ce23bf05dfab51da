"""How each arm's jobs differ from those of `full`."""

from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from kfc_bench.ledger import Slot
from kfc_schemas.bench import Arm
from kfc_schemas.errors import BadInput
from kfc_schemas.spec import Aids, Repair

AID_OF: dict[Arm, str] = {"no-planner": "planner", "no-trace": "trace", "no-memory": "memory"}


def chosen(compared: Sequence[str], task: Repair) -> tuple[Arm, ...]:
    possible = [arm for arm in get_args(Arm) if arm not in AID_OF or getattr(task.aids, AID_OF[arm])]
    for arm in compared:
        if arm not in (*possible, "all"):
            raise BadInput(f"--compare {arm} would change nothing: that aid is off, or is only for kernels")
    return tuple(arm for arm in possible if arm == "full" or arm in compared or "all" in compared)


def task_for(slot: Slot, full: Repair) -> Repair:
    if slot.arm == "single-shot":
        limits = replace(full.limits, steps=1, rounds=1)
        unjudged = replace(full, review=False, challenge=False)
        return replace(unjudged, single_shot=True, tool_mode="text", aids=Aids(), limits=limits)
    # Each arm and sample starts with an empty memory, or a later one would gain from the earlier.
    aids = replace(full.aids, memory_scope=f"{slot.run}/{slot.arm}/{slot.sample}")
    return replace(full, aids=replace(aids, **{AID_OF[slot.arm]: False}) if slot.arm in AID_OF else aids)
