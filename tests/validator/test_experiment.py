"""The budget. `test_verdicts_on_kernel.py` carries an experiment out."""

import dataclasses

import pytest
from msgspec.structs import replace

from kfc_schemas.address import Address, Entry, Queue
from kfc_schemas.events import BaselineRequested, ModelReplied, ModelRequested, ToolCall, ToolResult, ToolsRequested
from kfc_schemas.job import Attempt, Turn
from kfc_schemas.spec import Limits, Repair
from kfc_schemas.values import Call, Source
from kfc_validator.kernel.experiment_tool import spent
from kfc_validator.service import create
from tests.agent.world import BASELINE
from tests.support import lab
from tests.validator.jobs import Job


def turn(name, *, error=False):
    reply = ModelReplied(attempt=1, step=1, model="test", calls=(Call(name=name, arguments="{}"),))
    result = ToolResult(attempt=1, step=1, index=0, output="", error=error)
    return Turn(ModelRequested(attempt=1, step=1), reply, (result,))


def job_with(tmp_path, experiments, baseline=BASELINE):
    task = Repair(limits=Limits(experiments=experiments))
    job = Job(lab.home(tmp_path), Source(tree_id="0" * 64, origin="/src/linux"), task=task)
    job.log.append(Entry(Address(Queue.VALIDATOR, "baseline", "e0"), BaselineRequested()))
    job.log.append(Entry(Address(Queue.VALIDATOR, "baseline", "e0").reply, baseline))
    return job


def test_only_experiments_that_ran_are_counted():
    assert spent(Attempt(1, (turn("bash"), turn("experiment", error=True), turn("experiment")))) == 1


async def test_an_attempt_that_has_spent_its_experiments_gets_no_more(tmp_path):
    job = job_with(tmp_path, 2)
    state = replace(job.log.job, attempts={1: Attempt(1, (turn("experiment"),) * 2)})
    (worker,) = (worker for worker in create(job.home).workers if worker.queue == Queue.COMPILER)
    call = ToolCall(attempt=1, step=3, index=0, name="experiment", arguments="{}")
    result = await worker.handle(call, dataclasses.replace(job.work(), job=state))
    assert result.error
    assert "has used its 2 experiments" in result.output


@pytest.mark.parametrize("experiments", [0, 1])
async def test_the_tool_is_offered_only_with_a_budget(tmp_path, experiments):
    offered = await job_with(tmp_path, experiments).ask(Queue.COMPILER, ToolsRequested())
    assert [tool.name for tool in offered.tools].count("experiment") == experiments
