"""The model reads the source while the baseline is measured."""

import random

import pytest
from msgspec.structs import replace

from kfc_agent.decide import decide
from kfc_agent.service import ModelWorker
from kfc_runtime.home import Home
from kfc_schemas import events as ev
from kfc_schemas.address import Queue
from kfc_schemas.spec import Limits
from kfc_schemas.values import Verdict
from tests.agent.test_aids import Aided
from tests.agent.test_loop import FIXING, assert_sound
from tests.agent.world import BASELINE, OUTAGE, TITLE, World, called, trying
from tests.support.model_server import call

REPORT = b"WARNING: CPU: 1 PID: 7 at box.c:1 box+0x1d/0x90\nRIP: 0010:box+0x1d/0x90\n"
READING = [(called("bash", command=f"cat {number}"),) for number in range(12)]


def early(*plans, **more):
    return Aided(*plans, **{"report": REPORT, "head_start": True} | more)


def beside_the_baseline(world):
    return [asked for asked in world.waiting() if not isinstance(asked.event, ev.BaselineRequested)]


def during_the_build(world, failing=lambda request: False):
    world.decide()
    while waiting := beside_the_baseline(world):
        world.answer(waiting[0], OUTAGE if failing(waiting[0].event) else None)
        world.decide()
    return world


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({}, 8),
        ({"limits": Limits(steps=15)}, 3),
        ({"limits": Limits(dollars=2)}, 2),
        ({"limits": Limits(tokens=4000)}, 4),
        ({"down": [Queue.PLANNER, Queue.TRACE]}, 8),
        ({"known": ["same-crash"]}, 0),
        ({"head_start": False}, 0),
        ({"report": None}, 0),
    ],
)
def test_it_stops_at_its_share_of_the_caps_and_the_job_ends_as_without_it(options, steps):
    world = during_the_build(early(READING + trying("fixed"), **options))
    assert (world.job.steps, world.job.baseline) == (steps, None)
    assert (world.settle().job.end.verdict, world.job.steps) == ("fixed", 13)
    requests = world.events(ev.ModelRequested)
    assert [request.step for request in requests if request.early] == list(range(1, steps + 1))
    assert [request.step for request in requests if "up to date" in request.notice] == [steps + 1][:steps]


def test_a_submission_and_a_tool_that_is_not_at_hand_wait_for_the_baseline():
    world = during_the_build(early(trying("fixed"), [(called("compile"),)], all_attempts=True))
    assert [each.name for each in world.events(ev.ToolCall)] == ["bash"]
    assert (world.settle().job.end.verdict, len(world.job.attempt(1).turns)) == ("fixed", 1)


def test_a_crash_that_does_not_reproduce_ends_the_job_with_its_cost():
    world = during_the_build(early(READING, baseline=replace(BASELINE, verdict=Verdict.NOT_REPRODUCED))).settle()
    assert (world.job.end.verdict, world.job.usage.dollars) == ("not-reproduced", pytest.approx(0.8))


def test_an_outage_does_not_cost_the_build():
    no_brief = during_the_build(early(trying("fixed")), lambda request: isinstance(request, ev.BriefRequested))
    assert no_brief.settle().job.end.verdict == "fixed"
    world = during_the_build(early(trying("fixed")), lambda request: isinstance(request, ev.ModelRequested))
    assert world.job.end is None
    assert (world.settle().job.status, world.resume().settle().job.end.verdict) == ("failed", "fixed")
    assert len(world.events(ev.BaselineRequested)) == 1


@pytest.mark.parametrize("seed", range(20))
def test_replicas_that_lag_make_each_step_once(seed):
    chance, world = random.Random(seed), early(*[READING[:3] + trying("same-crash", "fixed")] * 2, all_attempts=True)
    while not world.job.end:
        for entry in decide(chance.choice(world.states[-6:])):
            world.append(entry)
        is_building = not world.job.baseline and chance.random() < 0.97
        if waiting := beside_the_baseline(world) if is_building else world.waiting():
            world.answer(chance.choice(waiting))
    steps = [(each.attempt, each.step) for each in world.events(ev.ModelReplied)]
    assert (world.job.end.verdict, sorted(steps)) == ("fixed", [(a, s) for a in (1, 2) for s in range(1, 6)])


@pytest.mark.parametrize(("report", "shown"), [(REPORT, "WARNING in box"), (b"It froze at night.", "It froze")])
async def test_the_model_gets_the_report_and_then_the_crash_that_occurs(serve, report, shown):
    server = serve([call("bash", command="cat box.c"), *FIXING])
    world, worker = World(report=report, head_start=True, limits=Limits(steps=5)), ModelWorker(Home.from_settings())
    world.decide()
    while waiting := beside_the_baseline(world):
        is_model = waiting[0].address.queue == Queue.MODEL
        world.answer(waiting[0], await worker.handle(waiting[0].event, world.log.work()) if is_model else None)
        world.decide()
    await worker.close()
    assert (await world.run()).job.end.verdict == "fixed"
    first, second, _ = (request["messages"] for request in server.requests)
    assert all(part in first[1]["content"] for part in (shown, "still being built"))
    assert (TITLE in second[1]["content"], "still being built" in second[1]["content"]) == (True, False)
    assert second[-1]["content"].startswith("ran cat box.c\n\n[The kernel is ready.")
    assert_sound(world, server)
