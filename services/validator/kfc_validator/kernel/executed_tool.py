"""The `executed` tool."""

from dataclasses import dataclass
from typing import ClassVar

import msgspec
from pydantic import BaseModel, Field

from kfc_bus.service import Work
from kfc_crash.execution import Execution
from kfc_schemas.errors import BadCall
from kfc_schemas.events import ToolCall
from kfc_schemas.job import Job
from kfc_validator.kernel.bench import Bench


@dataclass(frozen=True)
class Executed:
    """Show what the reproducer ran on the unpatched kernel, up to the crash, that an idle guest does not run.

    It lists functions, the last to run new code at the end. Only the first time that a piece of code ran is known.
    With `function`, it says whether that ran, and which lines, so you can tell which branches were taken.
    """

    name: ClassVar[str] = "executed"
    bench: Bench
    work: Work
    call: ToolCall

    class Args(BaseModel, extra="forbid"):
        function: str = Field(default="", max_length=500, description="An exact name.")
        path: str = Field(default="", max_length=500, description="Only this file or folder, shared code included.")
        limit: int = Field(default=60, ge=1, le=300, description="The most functions to show.")
        offset: int = Field(default=0, ge=0, description="How many of the last to skip, to go further back.")

    @staticmethod
    def is_for(job: Job) -> bool:
        return job.spec.target.kind == "kernel" and job.kernel_baseline.executed is not None

    async def __call__(self, args: Args) -> str:
        if not (stored := self.work.job.kernel_baseline.executed):
            raise BadCall("This job has no record of what the reproducer ran. Work from the report and the source.")
        return answer(msgspec.json.decode(await self.work.blobs.get(stored), type=Execution), args)


def answer(execution: Execution, args: Executed.Args) -> str:
    if name := args.function.strip():
        return _lines_of(execution, name)
    path = args.path.removeprefix("/src").removeprefix("./").strip("/")
    within = [each for each in execution.visits() if f"{each.file}/".startswith(f"{path}/")]
    visits = within if path else execution.path()
    if not visits:
        return f"No code{f' in {path}' if path else ''} ran that an idle guest does not run."
    end = max(len(visits) - args.offset, 0)
    start = max(end - args.limit, 0)
    earlier = [f"[{start} earlier; offset={len(visits) - start} goes further back]"] if start else []
    return "\n".join([*earlier, *map(str, visits[start:end])]) or f"There are only {len(visits)} functions."


def _lines_of(execution: Execution, name: str) -> str:
    said = []
    for visit in (each for each in execution.visits() if each.function == name):
        if not visit.file:
            return f"{name} ran. The kernel has no debug info, so its lines are unknown."
        usual = {at.line for block in execution.usual_blocks for at in block if at[:2] == (name, visit.file)}
        said.append(f"{name} in {visit.file} ran these lines, in this order: {', '.join(map(str, visit.lines))}")
        if rest := sorted(usual - set(visit.lines)):
            said.append(f"These run in an idle guest, and may have run here too: {', '.join(map(str, rest))}")
    if said:
        return "\n".join([*said, "Only lines at which a branch arrives or a call returns are listed."])
    if name in execution.usual_functions():
        return f"{name} runs in an idle guest. If the reproducer ran it, it took no other branch."
    return f"{name} was not seen to run in every crash. If it is small and inlined, ask about its caller."
