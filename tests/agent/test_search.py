"""The search for a reproducer, with a toy validator.

A program is some words. With `crash` it gives the reported crash, and shrinking keeps only that word. With `lucky` it
does so only in its first run, and with `fragile` only until it is shrunk.
"""

import msgspec
import pytest
from msgspec.structs import replace

from kfc.replaying import trajectory_of
from kfc_agent import search_tools
from kfc_agent.conversation import request_body
from kfc_schemas import events as ev
from kfc_schemas.address import Address, Queue, admitted
from kfc_schemas.evidence import Run
from kfc_schemas.spec import Limits, Repair, Reproduce
from kfc_schemas.values import SEARCH, ToolSpec, Usage, Verdict
from tests.agent.test_review import writing
from tests.agent.world import BASELINE, BASH, EVIDENCE, GIVE_UP, TITLE, World, called, trying
from tests.support.memory import MemoryBlobs, MemoryLog, submission
from tests.support.model_server import MODEL, call, error

CRASH, OTHER, CLEAN = (
    Run(outcome="crash", seconds=1, title=TITLE),
    Run(outcome="crash", seconds=9, title="WARNING in bar"),
    Run(outcome="clean", seconds=30),
)
MEASURED = replace(BASELINE, flaky=True, evidence=replace(EVIDENCE, runs=(CRASH, CRASH, OTHER, CLEAN)))
EXPERIMENT = ToolSpec(name="experiment", description="Run it.", parameters={"type": "object"})
ONLY_SEARCH = Reproduce(endpoint_checked=True)


def running(*programs, **arguments):
    return [(called("run_program", program=program, **arguments),) for program in programs]


class Searching(World):
    def __init__(self, search, *plans, task=None, blobs=None, **repair):
        super().__init__(*plans, task=task, blobs=blobs, **{"reproduce": True} | repair)
        spec = submission(self.blobs, task=self.job.spec.task, report=self.blobs.add(f"BUG: {TITLE}\n".encode()))
        self.search, self.log = search, MemoryLog(replace(spec, target=replace(spec.target, repro=None)), self.blobs)
        self.states = [self.log.job]

    @property
    def found(self):
        return self.job.kernel.repro and self.blobs.stored[self.job.kernel.repro.digest].decode()

    def planned_reply(self, asked):
        words = self.job.candidates[-1].request.program.split() if self.job.candidates else []
        match request := asked.event:
            case ev.SearchRequested():
                return ev.BriefReady(system="search", task="report", tools=(BASH, *search_tools.SPECS))
            case ev.ModelRequested(step=step) if request.attempt == SEARCH:
                calls = self.search[step - 1] if step <= len(self.search) else (GIVE_UP,)
                usage = Usage(input_tokens=100, dollars=0.1)
                return ev.ModelReplied(attempt=SEARCH, step=step, model="planned", calls=calls, usage=usage)
            case ev.ProgramSubmitted(program=text):
                fires = "crash" in text.split()
                seen = {"run": None if text == "garbled" else CRASH if fires else CLEAN, "reproduces": fires}
                blob = self.blobs.add(text.encode())
                return ev.ProgramRan(attempt=SEARCH, program=blob, reason="ran", detail="so far", seconds=10, **seen)
            case ev.ShrinkRequested():
                sizes = {"statements": 1, "original_statements": len(words), "is_minimal": True}
                return ev.ProgramShrunk(attempt=SEARCH, program=self.blobs.add(b"crash"), **sizes)
            case ev.BaselineRequested(repro=repro) if repro:
                fails = "lucky" in words or ("fragile" in words and self.blobs.stored[repro.digest] == b"crash")
                return replace(MEASURED, verdict=Verdict.NOT_REPRODUCED) if fails else MEASURED
            case ev.ToolsRequested() if asked.address.queue == Queue.COMPILER and self.job.kernel.repro:
                return ev.ToolsOffered(tools=(EXPERIMENT,))
        return super().planned_reply(asked)


COURSES = {
    "at once": (running("crash"), "crash", 1),
    "it is shrunk": (running("garbled", "quiet", "open crash close", "unused"), "crash", 3),
    "the original serves if the shrunk form does not": (running("fragile crash"), "fragile crash", 1),
    "luck is not enough": (running("lucky crash"), None, 2),
    "but can be bettered": (running("lucky crash", "loop crash"), "crash", 2),
    "nothing follows it in one reply": ([running("crash")[0] + running("quiet")[0]], "crash", 1),
    "words count for nothing": ([(called("submit", subject="Found", explanation="It crashes."),)], None, 2),
}


@pytest.mark.parametrize(("search", "found", "steps"), COURSES.values(), ids=list(COURSES))
def test_course(search, found, steps):
    world = Searching(search, task=ONLY_SEARCH).settle()
    verdict = "reproduced" if found else "not-reproduced"
    assert (world.job.end.verdict, world.found, world.job.steps) == (verdict, found, steps)
    assert not world.events(ev.BriefRequested)


def test_the_rate_counts_only_the_reported_crash():
    job = Searching(running("open crash close"), task=ONLY_SEARCH).settle().job
    assert job.end.reason == "2 of 4 runs gave the reported crash, within 1.0 s"
    assert job.reproducer.size == "1 statement, shrunk from 3"


def test_a_lucky_program_is_not_lost():
    world = Searching(running("garbled", "lucky crash"), task=ONLY_SEARCH).settle()
    lucky = world.job.candidates[1].ran.program.digest[:12]
    assert world.job.end.reason.startswith(f"no reproducer in 1 program, though one ({lucky}) gave the crash")
    assert "Make the crash likelier" in world.job.search.turns[1].results[0].output


def test_a_repair_goes_on_with_the_reproducer_its_baseline_and_its_tools():
    job = Searching(running("crash"), trying("fixed"), head_start=True).settle().job
    assert (job.end.verdict, job.baseline, job.tools[Queue.COMPILER]) == ("fixed", MEASURED, (EXPERIMENT,))
    assert (job.spec.target.repro, job.early_brief) == (None, None)


def test_a_repair_goes_on_without_one_and_with_half_of_its_money():
    world = Searching(running(*"abcdefghij"), trying("inconclusive"), limits=Limits(dollars=1)).settle()
    assert (world.found, world.chosen, len(world.job.search.turns)) == (None, "inconclusive", 5)


NO_SEARCH = {
    "switched off": lambda: Searching(running("crash"), trying("fixed"), reproduce=False),
    "there is a reproducer": lambda: World(trying("fixed"), reproduce=True),
}


@pytest.mark.parametrize("start", NO_SEARCH.values(), ids=list(NO_SEARCH))
def test_no_search_is_paid_for(start):
    world = start().settle()
    assert (world.chosen, world.events(ev.SearchRequested)) == ("fixed", [])


def test_runs_count_as_the_searchs_time():
    job = Searching(running(*"abcde"), task=replace(ONLY_SEARCH, limits=Limits(seconds=15))).settle().job
    assert job.end.reason == "no reproducer in 2 programs; the time cap of 15 s was reached"


def test_options_last_unless_their_program_was_refused():
    search = running("a", options="CONFIG_TUN=y") + running("garbled", options="NONE") + running("b", options="VETH")
    world = Searching(search, task=ONLY_SEARCH).settle()
    assert [each.options for each in world.events(ev.ProgramSubmitted)] == [("TUN",), ("NONE", "TUN"), ("TUN", "VETH")]


@pytest.mark.parametrize("bad", [{"program": ""}, {"program": "a\0"}, {"program": "a", "seconds": 1e9}])
def test_a_bad_call_runs_nothing(bad):
    job = Searching([(called("run_program", **bad),)], task=ONLY_SEARCH).settle().job
    assert (job.search.turns[0].results[0].error, job.candidates) == (True, ())


@pytest.mark.parametrize("kind", [ev.SearchRequested, ev.ModelRequested, ev.ProgramSubmitted, ev.ShrinkRequested])
def test_an_outage_is_no_answer_and_no_work_is_done_twice(kind):
    world = Searching(running("quiet", "crash now"), trying("fixed")).settle(lambda request: isinstance(request, kind))
    assert world.job.status == "failed"
    job = world.resume().settle().job
    assert (job.end.verdict, world.found, len(world.events(ev.ProgramRan))) == ("fixed", "crash", 2)


def test_only_a_validator_can_say_that_a_program_reproduces():
    ran = ev.ProgramRan(attempt=SEARCH, program=MemoryBlobs().add(b""), reason="", reproduces=True)
    assert isinstance(admitted(Address(Queue.AGENT, "tool-done", "e0"), ran), ev.UnknownEvent)


async def test_the_search_is_rebuilt_from_the_log_and_a_replay_takes_the_same_course(serve):
    programs = [call("run_program", program=text) for text in ("quiet", "crash now")]
    server = serve([*programs, writing("fixed")])
    world = await Searching(()).run()
    assert (world.job.end.verdict, world.found) == ("fixed", "crash")
    assert server.requests == [{"model": MODEL, **request_body(world.job, r)} for r in world.events(ev.ModelRequested)]
    first, _, authors = server.requests
    assert [tool["function"]["name"] for tool in first["tools"]] == ["bash", "run_program", "give_up"]
    assert '<data kind="reproducer">\ncrash\n</data>' in authors["messages"][1]["content"]

    blobs = MemoryBlobs()
    recording = blobs.add(msgspec.json.encode(trajectory_of(world.job)))
    again = await Searching((), blobs=blobs, driver="replay", trajectory=recording).run()
    assert (again.job.end, again.found) == (world.job.end, "crash")


@pytest.mark.parametrize(("task", "status"), [(Repair, "finished"), (Reproduce, "failed")])
async def test_a_provider_that_will_not_search_still_allows_a_patch(serve, task, status):
    def script(request):
        is_search = "You write a reproducer" in request["messages"][0]["content"]
        return error(400, "That is against our policy.", code="cyber_policy") if is_search else writing("fixed")

    serve(script)
    job = (await Searching((), task=task(endpoint_checked=True, reproduce=True)).run()).job
    assert (job.status, "against our policy" in (job.search_failure or job.end.message)) == (status, True)
