"""The validator's workers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from kfc_bus.service import Service, Work, Worker
from kfc_bus.tools import describe, run_tool
from kfc_runtime.capacity import capacity
from kfc_runtime.home import Home
from kfc_schemas.address import Queue
from kfc_schemas.errors import BadCall, InfrastructureError
from kfc_schemas.events import BaselineRequested, PatchSubmitted, Reply, Request, ToolCall, ToolsOffered, ToolsRequested
from kfc_schemas.project import ProjectTarget
from kfc_validator.admission import AdmissionSettings, validations
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build.patched import Patched, patched
from kfc_validator.kernel.compile_tool import Compile
from kfc_validator.kernel.debugger.tool import ReadDump
from kfc_validator.kernel.experiment_tool import Experiment
from kfc_validator.kernel.ladder import measure_baseline
from kfc_validator.kernel.screening import screened
from kfc_validator.kernel.validation import validate
from kfc_validator.kernel.whole_config import compile_whole
from kfc_validator.requirements import REQUIREMENTS


def create(home: Home) -> Service:
    bench = Bench(home)
    at_once = AdmissionSettings.load().validator_concurrency or validations(capacity())
    return Service(
        "validator",
        [
            Worker(Queue.VALIDATOR, screened(home, bench.storage, partial(_judge, home, bench)), concurrency=at_once),
            Worker(Queue.COMPILER, partial(_serve_tools, bench), concurrency=at_once),
        ],
    )


async def _judge(home: Home, bench: Bench, request: Request, work: Work) -> Reply:
    if isinstance(work.job.spec.target, ProjectTarget):
        return await _judge_project(home, request, work)
    if lacking := [need.name for need in REQUIREMENTS if not need.optional and need.problem()]:
        raise InfrastructureError(f"this validator cannot run kernel jobs: it lacks {', '.join(lacking)}")
    match request:
        case BaselineRequested():
            return await measure_baseline(bench, work)
        case PatchSubmitted():
            return await validate(bench, request, work)
    raise _unexpected(request)


async def _judge_project(home: Home, request: Request, work: Work) -> Reply:
    # Only now, since a kernel job has no use for them.
    from kfc_validator.project import baseline, validation

    match request:
        case BaselineRequested():
            return await baseline.measure_baseline(home, work)
        case PatchSubmitted():
            return await validation.validate(home, request, work)
    raise _unexpected(request)


async def _serve_tools(bench: Bench, request: Request, work: Work) -> Reply:
    match request:
        case ToolsRequested() if isinstance(work.job.spec.target, ProjectTarget):
            return ToolsOffered(tools=())
        case ToolsRequested():
            offered: list[type[Compile | ReadDump | Experiment]] = [Compile]
            offered += [ReadDump] if ReadDump.is_for(work.job.kernel) else []
            offered += [Experiment] if Experiment.is_for(work.job) else []
            return ToolsOffered(tools=tuple(describe(tool.name, tool.__doc__, tool.Args) for tool in offered))
        case ToolCall():
            tool = Compile(
                partial(_workspace, bench, request, work), partial(compile_whole, bench, work), request.timeout
            )
            others = ReadDump(bench, work, request.timeout), Experiment(bench, work, request)
            return await run_tool([tool, *others], request, work.blobs)
    raise _unexpected(request)


@asynccontextmanager
async def _workspace(bench: Bench, call: ToolCall, work: Work) -> AsyncIterator[Patched]:
    if call.diff is None or not call.diff.size:
        raise BadCall("No file has been changed yet, so there is nothing to compile.")
    async with patched(bench.storage, await bench.base(work), await work.blobs.get(call.diff)) as kernel:
        yield kernel


def _unexpected(request: Request) -> InfrastructureError:
    return InfrastructureError(f"the validator cannot serve {type(request).__name__}", retryable=False)
