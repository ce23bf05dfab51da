"""`run_program` and `give_up`, which the job's decisions answer in the search for a reproducer."""

import re

from pydantic import BaseModel, Field

from kfc_agent.moves import Move, address, ask
from kfc_agent.own_tools import GIVE_UP, Answer, GiveUpArgs
from kfc_bus.tools import describe, parse_arguments
from kfc_schemas.address import Queue
from kfc_schemas.errors import BadCall
from kfc_schemas.events import BaselineRequested, ProgramSubmitted, Request, ShrinkRequested, ToolCall
from kfc_schemas.job import Job
from kfc_text.showing import one_line


class RunArgs(BaseModel, extra="forbid"):
    program: str = Field(min_length=1, max_length=40_000, description="The whole C source, with a main function.")
    seconds: float = Field(default=10, ge=1, le=900, description="How long to wait for the crash.")
    once: bool = Field(default=False, description="Do not start it again when it ends. That is quicker to try.")
    options: str = Field(
        default="",
        max_length=2000,
        description="Options of the user's config that a cut kernel lacks, to have from now on. That takes a build.",
    )


RUN = describe(
    "run_program",
    "Run a program as root in a fresh guest, and say how far it got along the report's stacks.",
    RunArgs,
)
SPECS = (RUN, describe(GIVE_UP.name, "Stop, when you see no way to cause the crash.", GiveUpArgs))


def run(job: Job, call: ToolCall) -> Answer | Move:
    if call.name == RUN.name:
        return _run(job, call)
    reason = one_line(parse_arguments(call.name, GiveUpArgs, call.arguments).reason)
    return Answer("The search is over.", ends_attempt=f"the model gave up: {reason or 'no reason given'}")


def _run(job: Job, call: ToolCall) -> Answer | Move:
    def of_the_validator(request: Request, *cause: str) -> Move:
        # A server lets only validators answer at this stage.
        return ask(job, address(job, Queue.VALIDATOR, "baseline", f"s{call.step}", f"c{call.index}", *cause), request)

    last = job.candidates[-1] if job.candidates else None
    if last is None or (last.request.step, last.request.index) != (call.step, call.index):
        return of_the_validator(_request(job, call))
    told = f"The program {last.ran.reason}."
    if not last.ran.reproduces:
        return Answer(f"{told}\n\n{last.ran.detail}".strip(), error=last.ran.run is None)
    if found := job.reproducer:
        result = f"It is the reproducer, with {found.size}. In fresh guests, {found.rate}."
        return Answer(f"{told}\n\n{result}", ends_attempt="it found a reproducer")
    if last.shrunk is None:
        return of_the_validator(ShrinkRequested(attempt=call.attempt), "shrink")
    if form := last.unmeasured:
        return of_the_validator(BaselineRequested(repro=form), f"p{form.digest[:16]}")
    advice = "But it did not in any further run. Make the crash likelier: loop, or widen the window of the race."
    return Answer(f"{told} {advice}\n\n{last.ran.detail}".strip())


def _request(job: Job, call: ToolCall) -> ProgramSubmitted:
    args = parse_arguments(call.name, RunArgs, call.arguments)
    if "\0" in args.program:
        raise BadCall("A program cannot hold a NUL character. Write it as an escape.")
    earlier = next((each.request.options for each in reversed(job.candidates) if each.ran.run), ())
    named = re.findall(r"(?<![=\w])(?:CONFIG_)?(\w+)", args.options)
    return ProgramSubmitted(
        attempt=call.attempt,
        step=call.step,
        index=call.index,
        program=args.program,
        watch_seconds=args.seconds,
        once=args.once,
        options=tuple(sorted({*earlier, *named})),
    )
