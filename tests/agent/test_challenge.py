"""A challenger's course, what its programs do to a patch, and the ranking by evidence."""

import json

import msgspec
import pytest

from kfc.replaying import trajectory_of
from kfc_agent.conversation import request_body
from kfc_bench.training.episodes import episodes
from kfc_schemas import events as ev
from kfc_schemas.spec import Limits, Price
from tests.agent.test_aids import Aided
from tests.agent.test_review import LOOKING, writing
from tests.agent.world import OBJECT, OUTAGE, SUBMIT, TITLE, World, called, comparing, trying
from tests.support.memory import MemoryBlobs
from tests.support.model_server import MODEL, call, error, review


def challenged(*plans, by, **options):
    return World(*plans, challenger=by, challenge=True, **options)


def told(job, step=1):
    return job.attempt(1).turns[step - 1].results[-1].output


# The author's replies, the challenger's, and the chosen patch with its verdict and kinds of flag.
COURSES = {
    "it finds nothing": (trying("fixed"), comparing("strict"), ("fixed", "fixed", [])),
    "it refutes the only patch": (
        trying("fixed incomplete"),
        comparing("incomplete"),
        ("fixed incomplete", "same-crash", []),
    ),
    "the author mends it": (
        trying("fixed incomplete", "fixed at greater length"),
        comparing("incomplete"),
        ("fixed at greater length", "fixed", []),
    ),
    "the author cannot stand by a refuted patch": (
        [*trying("fixed incomplete"), (SUBMIT,)],
        comparing("incomplete"),
        ("fixed incomplete", "same-crash", []),
    ),
    "a later patch must pass the program, though a flag spares it a challenger": (
        trying("fixed incomplete", "flagged incomplete"),
        comparing("incomplete"),
        ("fixed incomplete", "same-crash", []),
    ),
    "and so must an earlier one that is fallen back on": (
        trying("flagged incomplete", "fixed incomplete"),
        comparing("incomplete"),
        ("fixed incomplete", "same-crash", []),
    ),
    "a change of behaviour is a flag": (
        [*trying("fixed strict"), (SUBMIT,)],
        comparing("strict"),
        ("fixed strict", "fixed", ["changed-behaviour"]),
    ),
    "which later patches inherit": (
        trying("fixed strict too", "fixed strict"),
        comparing("strict"),
        ("fixed strict", "fixed", ["changed-behaviour"]),
    ),
    "unless the challenger finds the refusal right": (
        trying("fixed strict"),
        [(called("compare", program="strict"),)],
        ("fixed strict", "fixed", []),
    ),
    "a test that fails on both sides is no flag": (
        [*trying("fixed narrow"), (SUBMIT,)],
        comparing("narrow"),
        ("fixed narrow", "fixed", []),
    ),
    "but a patch that passes it is better": (
        trying("fixed narrow", "fixed at greater length"),
        comparing("narrow"),
        ("fixed at greater length", "fixed", []),
    ),
    "it may object more than once": (
        trying("fixed narrow strict", "fixed narrow", "fixed strict", "fixed at greater length"),
        comparing("narrow", "strict"),
        ("fixed at greater length", "fixed", []),
    ),
    "words alone count for nothing": (trying("fixed strict", "fixed"), [(OBJECT,)], ("fixed strict", "fixed", [])),
    "the challenger cannot submit": (trying("fixed too"), trying("fixed"), ("fixed too", "fixed", [])),
    "nor change what is compared": (
        trying("fixed"),
        [(called("bash", command="write fixed incomplete"),), *comparing("incomplete")],
        ("fixed", "fixed", []),
    ),
}


@pytest.mark.parametrize(("plan", "challenger", "expected"), COURSES.values(), ids=list(COURSES))
def test_course(plan, challenger, expected):
    world = challenged(plan, by=challenger).settle()
    end = world.job.end
    assert (world.chosen, end.verdict, [flag.partition(":")[0] for flag in end.flags]) == expected


def test_the_author_gets_the_program_and_the_verdict_says_what_was_shown():
    job = challenged(trying("fixed incomplete", "fixed"), by=comparing("incomplete", "other")).settle().job
    assert "Verdict: same-crash (a challenger's program ran incomplete)" in told(job)
    assert "The challenger's program:\nincomplete\n\nits output" in told(job)
    assert list(map(str, job.chosen.claims)) == [
        "Shown: it passes 1 program that another patch of the job did not",
        "Shown: it withstands 1 program of a challenger",
    ]


MANY = [(called("compare", program=letter),) for letter in "abcdefghij"]
LOOKS = [(called("bash", command=f"cat {number}"),) for number in range(50)]
USED_UP = "its programs or its time were used up"
RICH = Limits(dollars=100)
BUDGETS = {
    "programs": (MANY, {}, 3, USED_UP),
    "more with --thorough": (MANY, {"effort": "thorough"}, 8, USED_UP),
    "one that does not build is free": (comparing("garbled", "garbled too") + MANY, {}, 5, USED_UP),
    "steps": (LOOKS, {"limits": RICH}, 15, "the step cap of 15 was reached"),
    "money": (LOOKS, {"limits": Limits(dollars=2)}, 2, "its share of the cost cap, $0.20, was spent"),
    "the job's money": (LOOKS, {"limits": Limits(dollars=0.1)}, 0, "the cost cap of $0.10 was reached"),
    "the job's tokens": (LOOKS, {"limits": Limits(tokens=300)}, 2, "the token cap of 300 was reached"),
    "the author's time": (MANY, {"limits": Limits(seconds=12)}, 1, USED_UP),
}


@pytest.mark.parametrize(("challenger", "options", "steps", "reason"), BUDGETS.values(), ids=list(BUDGETS))
def test_budget(challenger, options, steps, reason):
    job = challenged(trying("fixed"), by=challenger, **options).settle().job
    assert (job.end.verdict, len(job.attempt(-1).turns), job.chosen.challenge_end) == ("fixed", steps, reason)
    assert job.usage.dollars == pytest.approx(0.1 * (1 + steps))
    assert job.attempt(1).seconds == 1 + job.attempt(-1).seconds


@pytest.mark.parametrize(("looks", "limits"), [(14, RICH), (0, Limits(dollars=1)), (0, Limits(seconds=5))])
def test_a_run_that_ends_the_budget_can_still_be_objected_to(looks, limits):
    challenger = [*LOOKS[:looks], (called("compare", program="strict"),), (OBJECT,), *LOOKS]
    job = challenged(trying("fixed strict"), by=challenger, limits=limits).settle().job
    assert (len(job.end.flags), len(job.attempt(-1).turns)) == (1, looks + 2)


BAD_CALLS = {
    "empty": called("compare", program=""),
    "too long": called("compare", program="x" * 6001),
    "a NUL": called("compare", program="a\0"),
    "half a character": called("compare", program="a\ud800"),
    "no reason": called("object", reason=" "),
}


@pytest.mark.parametrize("bad", BAD_CALLS.values(), ids=list(BAD_CALLS))
def test_a_bad_call_is_answered_and_counts_for_nothing(bad):
    job = challenged(trying("fixed strict"), by=[(called("compare", program="strict"), bad)]).settle().job
    assert (job.attempt(-1).turns[0].results[1].error, len(job.chosen.comparisons), job.end.flags) == (True, 1, ())


UNCHALLENGED = {
    "switched off": lambda: World(trying("fixed")),
    "quick": lambda: challenged(trying("fixed"), by=MANY, effort="quick"),
    "failed": lambda: challenged(trying("same-crash"), by=MANY),
    "flagged": lambda: challenged(trying("flagged"), by=MANY),
    "a known fix": lambda: Aided(known=["fixed"], challenge=True),
}


@pytest.mark.parametrize("start", UNCHALLENGED.values(), ids=list(UNCHALLENGED))
def test_no_challenge_is_paid_for(start):
    world = start().settle()
    assert (bool(world.chosen), world.events(ev.ChallengeRequested)) == (True, [])


@pytest.mark.parametrize("kind", [ev.ChallengeRequested, ev.ModelRequested, ev.ComparisonRequested])
def test_an_outage_ends_the_challenge_and_the_verdict_says_so(kind):
    world = challenged(trying("fixed"), by=MANY)
    job = world.settle(lambda request: isinstance(request, kind) and request.attempt < 0).job
    (claim,) = job.chosen.claims
    assert (job.end.verdict, claim.shown, "since it could not" in claim.text) == ("fixed", False, True)
    assert (OUTAGE.message in job.chosen.challenge_end, OUTAGE.message in claim.text) == (True, False)


def test_an_outage_does_not_spare_a_later_patch_the_program():
    world = challenged(trying("fixed incomplete", "fixed incomplete too"), by=comparing("incomplete"))
    world.settle(lambda request: isinstance(request, ev.ComparisonRequested) and request.attempt > 0)
    assert world.job.status == "failed"
    assert world.resume().settle().job.end.verdict == "same-crash"


def test_a_cancelled_challenge_goes_on_where_it_was():
    world = challenged(trying("fixed incomplete"), by=[*LOOKS[:2], *comparing("incomplete")])
    world.decide()
    while not world.events(ev.ComparisonRequested):
        world.answer(world.waiting()[0])
        world.decide()
    world.cancel()
    job = world.resume().settle().job
    assert (job.end.verdict, len(job.attempt(-1).turns), len(world.events(ev.ChallengeRequested))) == (
        "same-crash",
        3,
        1,
    )


def test_other_attempts_go_on_while_a_patch_is_challenged():
    plans = trying("fixed incomplete"), LOOKING + trying("fixed at greater length")
    assert challenged(*plans, by=comparing("incomplete")).settle().chosen == "fixed at greater length"


RANKINGS = {
    "what is left open": ("fixed untested", "fixed at greater length", "has more checks that left something open"),
    "what is shown": ("fixed", "fixed and covered", "has fewer checks that speak for it"),
    "before tidiness": ("fixed", "fixed covered untidy", "has fewer checks that speak for it"),
    "but after flags": ("flagged covered", "fixed but untested", "has more flags"),
}


@pytest.mark.parametrize(("worse", "better", "why"), RANKINGS.values(), ids=list(RANKINGS))
def test_passing_patches_rank_by_their_evidence(worse, better, why):
    world = World(trying(better), trying(worse), all_attempts=True).settle()
    assert (world.chosen, world.job.end.choice.endswith(why)) == (better, True)


def test_training_data_holds_only_authors_and_gives_a_refuted_patch_no_full_reward():
    job = challenged(trying("fixed incomplete"), by=comparing("incomplete")).settle().job
    assert [(episode.attempt.number, episode.reward) for episode in episodes(job)] == [(1, 0.1)]


async def test_the_challenger_is_fresh_billed_and_rebuilt_from_the_log_and_a_replay_takes_the_same_course(serve):
    thought = "My private theory."
    script = [writing("fixed incomplete", thought), review("foo_write too."), writing("fixed twice"), review()]
    server = serve(script, challenger=[call("bash", command="ls"), call("compare", program="incomplete")])
    world = await World(review=True, challenge=True, price=Price(input=1000, output=0)).run()
    assert (world.chosen, world.job.steps, world.job.usage.dollars) == ("fixed twice", 5, pytest.approx(0.7))

    asked = [request for request in world.events(ev.ModelRequested) if request.attempt < 0]
    assert server.challenges == [{"model": MODEL, **request_body(world.job, request)} for request in asked]
    first = server.challenges[0]
    assert [tool["function"]["name"] for tool in first["tools"]] == ["bash", "compare", "object", "give_up"]
    task = first["messages"][1]["content"]
    assert all(text in task for text in (TITLE, "fixed incomplete", "&lt;/data> broken", "foo_write too."))
    assert thought not in json.dumps(server.challenges)

    blobs = MemoryBlobs()
    recording = blobs.add(msgspec.json.encode(trajectory_of(world.job)))
    again = await World(blobs=blobs, driver="replay", trajectory=recording, review=True, challenge=True).run()
    assert again.job.end == world.job.end
    assert [each.outcome.verdict for each in again.job.submissions] == ["same-crash", "fixed"]


async def test_a_provider_that_refuses_the_challenge_does_not_fail_the_job(serve):
    serve([writing("fixed")], challenger=[error(400, "That is against our policy.")] * 5)
    job = (await World(challenge=True).run()).job
    assert (job.end.verdict, "against our policy" in job.chosen.challenge_end) == ("fixed", True)
