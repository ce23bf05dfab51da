"""How a project's failing tests are put to the model."""

import shlex

from kfc_agent.templates import render
from kfc_bus.service import Blobs
from kfc_schemas.events import BaselineDone
from kfc_schemas.job import Job
from kfc_schemas.project import Step
from kfc_text.showing import clip, readable

REPORTED_CHARS = 3000
MAX_PLACES = 5


async def describe(job: Job, baseline: BaselineDone, blobs: Blobs, form: str) -> str:
    target, evidence = job.project, job.project_baseline
    plan, environment = evidence.plan, evidence.environment
    assert plan and environment
    reported = readable(await blobs.get(target.failure_output)) if target.failure_output and evidence.reproduced else ""
    stages = {"set up": plan.setup, "build": plan.build, "one test": plan.target_test, "suite": plan.regression_test}
    return render(
        f"project_{form}",
        baseline=baseline,
        tests="\n".join(name for name, standing in evidence.targets.items() if standing == "failed"),
        reported=clip(reported, REPORTED_CHARS),
        places="\n".join(f"{place.file}:{place.line}" for place in evidence.locations[:MAX_PLACES]),
        commands="\n".join(f"{stage}: {_as_shell(step)}" for stage, steps in stages.items() for step in steps),
        is_elsewhere=environment.backend in ("current", "container"),
    )


def _as_shell(step: Step) -> str:
    settings = [f"{name}={shlex.quote(value)}" for name, value in step.env.items()]
    command = " ".join([*settings, shlex.join(step.argv)]).replace("{reports}", "/tmp")
    return command if step.cwd == "." else f"cd {shlex.quote(step.cwd)} && {command}"
