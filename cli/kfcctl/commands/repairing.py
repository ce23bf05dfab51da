"""Only tests/llm/test_callers.py uses this."""

from typing import get_args

from kfcctl.commands.task import RepairOptions

Effort = get_args(get_args(RepairOptions.__annotations__["reasoning_effort"])[0])
