"""What happens to a patch between its passing and the job's end: remarks, the review, and the choice."""

import json

import msgspec
import pytest

from kfc.replaying import trajectory_of
from kfc_agent.reviewer import review_body
from kfc_schemas import events as ev
from kfc_schemas.spec import Limits, Price
from tests.agent.test_aids import Aided
from tests.agent.world import FLAKY, SUBMIT, TITLE, World, called, trying
from tests.support.memory import MemoryBlobs
from tests.support.model_server import DROP, HANG, MODEL, Response, call, error, reply, review, tool_call

LOOKING = [(called("bash", command=f"cat {number}"),) for number in range(5)]

# Each attempt's replies, the options, the patch that is chosen, and what is said of the other one.
COURSES = {
    "remarks are mended": (
        [trying("fixed untidy", "fixed at greater length")],
        {},
        "fixed at greater length",
        "attempt 1, round 1 has more compiler or checkpatch remarks",
    ),
    "objections are met": (
        [trying("fixed doubtful", "fixed at greater length")],
        {},
        "fixed at greater length",
        "attempt 1, round 1 met more objections in review",
    ),
    "tidying breaks it": ([trying("fixed untidy", "build-failed")], {}, "fixed untidy", ""),
    "the objection misleads": ([trying("fixed doubtful", "same-crash")], {}, "fixed doubtful", ""),
    "an objection weighs less than a flag": (
        [trying("fixed doubtful", "flagged")],
        {},
        "fixed doubtful",
        "attempt 1, round 2 has more flags",
    ),
    "and more than a remark": (
        [trying("fixed but untidy", "fixed doubtful")],
        {},
        "fixed but untidy",
        "attempt 1, round 2 met more objections in review",
    ),
    "no round is left": ([trying("fixed untidy", "fixed")], {"limits": Limits(rounds=1)}, "fixed untidy", ""),
    "no step is left": ([trying("fixed doubtful", "fixed")], {"limits": Limits(steps=1)}, "fixed doubtful", ""),
    "the model stands by it": ([[*trying("fixed untidy doubtful"), (SUBMIT,), *trying("fixed")]], {}, None, ""),
    "other attempts go on after an objection": (
        [trying("fixed doubtful"), LOOKING + trying("fixed at greater length")],
        {},
        "fixed at greater length",
        "attempt 1, round 1 met more objections in review",
    ),
    "but not for a remark": ([trying("fixed untidy"), LOOKING + trying("fixed")], {}, "fixed untidy", ""),
    "size comes last": (
        [trying("fixed"), trying("fixed too")],
        {"all_attempts": True},
        "fixed",
        "attempt 2, round 1 is larger",
    ),
}


@pytest.mark.parametrize(("plans", "options", "patch", "rival"), COURSES.values(), ids=list(COURSES))
def test_course(plans, options, patch, rival):
    world = World(*plans, review=True, **options).settle()
    end = world.job.end
    assert (world.chosen, end.verdict, end.flags) == (patch or "fixed untidy doubtful", "fixed", ())
    assert end.choice.partition(" is the best of 2 that passed: ")[2] == rival


def test_remarks_and_objections_come_back_together():
    (_, told) = World(trying("fixed untidy doubtful"), review=True).settle().job.attempt(1).turns[0].results
    assert (told.error, told.ends_attempt) == (False, None)
    assert "Objection: It leaks.\nRemark: compiler: unused variable" in told.output


@pytest.mark.parametrize("diff", ["fixed untidy", "fixed doubtful"])
def test_an_outage_in_the_extra_round_does_not_lose_the_patch(diff):
    world = World(trying(diff), review=True)
    world.settle(lambda request: isinstance(request, ev.ModelRequested) and request.step == 2)
    assert (world.chosen, world.job.end.verdict) == (diff, "fixed")


def test_a_worker_that_fails_on_the_review_changes_nothing():
    job = World(trying("fixed"), review=True).settle(lambda request: isinstance(request, ev.ReviewRequested)).job
    assert (job.end.verdict, job.end.flags, job.submissions[0].review.problem) == ("fixed", (), "out of order")


UNREVIEWED = {
    "switched off": lambda: World(trying("fixed")),
    "failed": lambda: World(trying("same-crash"), review=True),
    "flagged": lambda: World(trying("flagged"), review=True),
    "lucky": lambda: World(trying("same-crash", "lucky"), baseline=FLAKY, review=True),
    "no money left": lambda: World(trying("fixed"), limits=Limits(dollars=0.1), review=True),
    "no time left": lambda: World(trying("fixed"), limits=Limits(seconds=1), review=True),
    "a known fix": lambda: Aided(known=["fixed untidy"], review=True),
}


@pytest.mark.parametrize("start", UNREVIEWED.values(), ids=list(UNREVIEWED))
def test_no_review_is_paid_for(start):
    world = start().settle()
    assert (bool(world.chosen), world.events(ev.ReviewRequested)) == (True, [])


def writing(diff, thought=None):
    submit = tool_call("submit", {"subject": "foo: mend it", "explanation": "It was </data> broken."})
    return reply(thought, tool_call("bash", {"command": f"write {diff}"}), submit)


async def test_the_review_is_fresh_billed_and_rebuilt_from_the_log_and_a_replay_takes_the_same_course(serve):
    thought = "My private theory."
    server = serve(
        [writing("fixed once", thought), review("foo_read leaks."), writing("fixed a second time"), review()]
    )
    world = await World(review=True, price=Price(input=1000, output=0)).run()
    assert (world.chosen, world.job.steps, world.job.usage.dollars) == ("fixed a second time", 2, pytest.approx(0.4))
    assert "Objection: foo_read leaks." in server.requests[2]["messages"][-1]["content"]

    asked = server.requests[1::2]
    assert asked == [
        {"model": MODEL, **await review_body(world.job, request, world.blobs)}
        for request in world.events(ev.ReviewRequested)
    ]
    evidence = asked[0]["messages"][1]["content"]
    assert all(text in evidence for text in (TITLE, "fixed once", "foo: mend it", "&lt;/data> broken"))
    assert not [text for text in ("tools", "submit", thought, "foo_read leaks.") if text in json.dumps(asked)]

    blobs = MemoryBlobs()
    recording = blobs.add(msgspec.json.encode(trajectory_of(world.job)))
    again = await World(blobs=blobs, driver="replay", trajectory=recording, review=True).run()
    assert (again.job.end, len(server.requests)) == (world.job.end, 4)


async def test_the_reviewer_sees_what_tools_showed_of_the_changed_file(serve):
    diff = "fixed\n--- a/foo.c\n+++ b/foo.c\n@@ -1 +1 @@\n-a\n+b\n"
    looks = [call("bash", command=f"cat {name}\nthe text of {name}") for name in ("foo.c", "bar.c")]
    server = serve([*looks, writing(diff), review()])
    await World(review=True).run()
    evidence = server.requests[-1]["messages"][1]["content"]
    assert ("the text of foo.c" in evidence, "the text of bar.c" in evidence) == (True, False)


REJECTING = '{"verdict": "reject", "objections": ["It leaks."]}'
UNUSABLE = {
    "prose": reply("I object to all of it."),
    "nothing": reply(None),
    "a tool call": call("submit", verdict="reject", objections=["It leaks."]),
    "other JSON": reply('{"objections": ["It leaks."]}'),
    "no grounds": reply('{"verdict": "reject", "objections": [null, 3, " "]}'),
    "cut off": reply(REJECTING[:-3], finish_reason="length"),
    "only thought of": reply(f"<think>{REJECTING}</think>"),
    "an echo": lambda request: reply("\n".join(message["content"] for message in request["messages"])),
    "a web page": Response(200, "<html>"),
    "400": error(400, "no"),
    "401": error(401, "no"),
    "500": error(500, "no"),
    "come back in a minute": error(429, "no", retry_after=60),
    "overflow": error(400, "maximum context length"),
    "dropped": DROP,
}


@pytest.mark.parametrize("answer", UNUSABLE.values(), ids=list(UNUSABLE))
async def test_an_unusable_reply_is_logged_and_changes_nothing(serve, answer):
    serve([writing("fixed"), *[answer] * 10])
    world = await World(review=True).run()
    (done,) = world.events(ev.ReviewDone)
    assert (world.job.end.verdict, world.job.end.flags, world.job.steps) == ("fixed", (), 1)
    assert (bool(done.problem), done.objections) == (True, ())


async def test_a_reviewer_that_hangs_is_given_up(serve, monkeypatch):
    monkeypatch.setattr("kfc_agent.patches.LEAST_REVIEW_SECONDS", 0.2)
    serve([writing("fixed"), HANG])
    job = (await World(review=True).run()).job
    assert (job.end.verdict, "did not reply" in job.submissions[0].review.problem) == ("fixed", True)


READINGS = {
    f"Let me see {{ ... }}\n```json\n{REJECTING}\n```": ("It leaks.",),
    '{"verdict": "Reject", "objections": "It\\nleaks."}': ("It leaks.",),
    '{"verdict": "reject", "objections": [{"where": "foo", "what": "leaks."}]}': ("foo leaks.",),
    '{"verdict": "accept", "objections": ["None."]}': (),
    f'At first {REJECTING}, but no: {{"verdict": "accept"}}': (),
}


@pytest.mark.parametrize(("text", "objections"), READINGS.items())
async def test_reviews_as_models_write_them(serve, text, objections):
    serve([writing("fixed"), reply(text), call("give_up")])
    (done,) = (await World(review=True).run()).events(ev.ReviewDone)
    assert (done.problem, done.objections) == ("", objections)
