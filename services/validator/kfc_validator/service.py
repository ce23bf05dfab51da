"""The validator's workers."""

from functools import partial

from kfc_bus.service import Service, Work, Worker
from kfc_bus.tools import describe, run_tool
from kfc_runtime.capacity import capacity
from kfc_runtime.home import Home
from kfc_schemas.address import Queue
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.events import (
    BaselineRequested,
    CommitsRequested,
    ComparisonRequested,
    PatchSubmitted,
    ProbeRequested,
    ProgramSubmitted,
    Reply,
    Request,
    ShrinkRequested,
    ToolCall,
    ToolsOffered,
    ToolsRequested,
)
from kfc_schemas.values import Blob
from kfc_validator.admission import AdmissionSettings, validations
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.comparison import compare
from kfc_validator.kernel.compile_tool import Compile
from kfc_validator.kernel.config_tool import ShowConfig
from kfc_validator.kernel.debugger.tool import ReadDump
from kfc_validator.kernel.executed_tool import Executed
from kfc_validator.kernel.experiment_tool import Experiment
from kfc_validator.kernel.screening import screened_baseline
from kfc_validator.kernel.search import handlers as search
from kfc_validator.kernel.validation import validate

_TOOLS = (Compile, ShowConfig, ReadDump, Executed, Experiment)


def create(home: Home) -> Service:
    handle = partial(_handle, home, Bench(home))
    at_once = AdmissionSettings.load().validator_concurrency or validations(capacity())
    return Service("validator", [Worker(queue, handle, at_once) for queue in (Queue.VALIDATOR, Queue.COMPILER)])


async def _handle(home: Home, bench: Bench, request: Request, work: Work) -> Reply:
    match request, work.job.spec.target.kind:
        case ProgramSubmitted() as program, "kernel":
            return await search.run_program(bench, program, work)
        case ShrinkRequested() as asked, "kernel":
            return await search.shrink(bench, asked, work)
        case BaselineRequested(repro=Blob() as repro), "kernel":
            return await search.measure(bench, repro, work)
        case BaselineRequested(), "kernel":
            return await screened_baseline(bench, work)
        case PatchSubmitted() as patch, "kernel":
            return await validate(bench, patch, work)
        case ComparisonRequested() as wanted, "kernel":
            return await compare(bench, wanted, work)
        case BaselineRequested(), "project":
            # Only now, since a kernel job has no use for them.
            from kfc_validator.project import baseline

            return await baseline.measure_baseline(home, work)
        case PatchSubmitted() as patch, "project":
            from kfc_validator.project import validation

            return await validation.validate(home, patch, work)
        case ComparisonRequested() as wanted, "project":
            from kfc_validator.project import comparison

            return await comparison.compare(home, wanted, work)
        case CommitsRequested() | ProbeRequested() as step, kind:
            from kfc_validator.bisection import kernel, probing, project

            subject = kernel.Kernel(bench, work) if kind == "kernel" else project.Project(home, work)
            return await probing.serve(bench, subject, step, work)
        case ToolsRequested(), _:
            offered = [tool for tool in _TOOLS if tool.is_for(work.job)]
            return ToolsOffered(tools=tuple(describe(tool.name, tool.__doc__, tool.Args) for tool in offered))
        case ToolCall() as call, _:
            return await run_tool([tool(bench, work, call) for tool in _TOOLS], call, work.blobs)
    raise InfrastructureError(f"the validator cannot serve {type(request).__name__}", retryable=False)
