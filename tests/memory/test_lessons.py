"""What a finished job teaches, and whom it may teach."""

import json

import pytest
from msgspec.structs import replace

from kfc_memory.facts import sound_fix
from kfc_memory.reflection import read_reply
from kfc_memory.secrecy import may_know_the_answer, too_late
from kfc_memory.service import handle
from kfc_memory.situation import situation_of
from kfc_runtime.home import Home
from kfc_schemas import events as ev
from kfc_schemas.address import SUBMISSION, Record
from kfc_schemas.fold import fold
from kfc_schemas.project import ProjectTarget
from kfc_schemas.spec import Cutoff, Limits, Price, RunPolicy
from tests.agent.world import BASELINE, World, called, trying
from tests.support.model_server import call, error, reply

DIFF = "\n--- a/fs/foo.c\n+++ b/fs/foo.c\n@@ -1 +1 @@ static int foo_release(struct file *f)\n-a\n+b\n"
WRITTEN = {"experience": "The last put came first.", "technique": "Count the references.", "tools": "grep, then view"}
HASH = "0123abcd4567" + "e" * 28


async def learn(world):
    return await handle(Home.from_settings(), ev.LessonRequested(), world.settle().log.work())


async def test_without_a_model_the_lesson_is_the_whole_patch_and_its_explanation():
    learned = await learn(World(trying("build-failed", f"fixed{DIFF}"), driver="external"))
    (lesson,) = learned.lessons
    assert (
        lesson.told == f'{BASELINE.title}\nThe fix was "foo: mend it" in fs/foo.c. It was broken.\nfixed{DIFF}'.strip()
    )
    assert (learned.notes, lesson.situation.topic, lesson.is_sound) == ((), "KASAN: use-after-free", True)


async def test_a_long_patch_is_named_and_not_cut():
    (lesson,) = (await learn(World(trying(f"fixed{DIFF}{'+b' * 2000}"), driver="external"))).lessons
    assert ("fs/foo.c" in lesson.text, lesson.remedy) == (True, "")


async def test_a_lesson_names_a_deleted_file_and_no_line_that_looks_like_a_name():
    deletion = "--- a/fs/old.c\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n"
    look_alike = DIFF.replace("+b\n", "+++ b/fs/text.c\n")
    learned = await learn(World(trying(f"fixed{look_alike}{deletion}"), driver="external"))
    assert learned.lessons[0].text == 'The fix was "foo: mend it" in fs/foo.c, fs/old.c. It was broken.'


@pytest.mark.parametrize("plan", [trying("same-crash"), trying("flagged"), []])
async def test_a_job_without_a_clean_pass_teaches_nothing_and_asks_no_model(serve, plan):
    server = serve()
    assert ((await learn(World(plan))).lessons, server.requests) == ((), [])


def test_nor_does_a_patch_that_a_reviewer_opposed_or_that_skipped_checks():
    job = World(trying("fixed")).settle().job
    assert sound_fix(job, job.end)
    quick = replace(job.spec, target=replace(job.kernel, policy=RunPolicy(effort="quick")))
    assert not sound_fix(replace(job, spec=quick), job.end)
    opposed = World([*trying("fixed doubtful"), trying("fixed doubtful")[-1]], review=True).settle().job
    assert (opposed.end.verdict, opposed.end.flags, sound_fix(opposed, opposed.end)) == ("fixed", (), None)


async def test_the_model_writes_the_lessons_with_no_tools_and_is_paid(serve):
    server = serve([reply(json.dumps(WRITTEN))])
    learned = await learn(World(trying(f"fixed{DIFF}"), price=Price(input=1, output=0)))
    (request,) = server.requests
    assert "tools" not in request
    assert "foo_release" in request["messages"][1]["content"]
    (lesson,) = learned.lessons
    assert lesson.text.endswith("fs/foo.c. The last put came first. Count the references.")
    assert (lesson.author, DIFF in lesson.remedy) == ("model", True)
    assert (learned.usage.tokens, learned.usage.dollars) == (110, pytest.approx(1e-4))


@pytest.mark.parametrize(
    ("answer", "tokens"),
    [(reply("Sure!"), 110), (call("bash", command="ls"), 110), (error(500, "down"), 0), (error(401, "bad key"), 0)],
)
async def test_an_unusable_reply_is_noted_and_the_facts_stand_in(serve, answer, tokens):
    serve(lambda request: answer)
    learned = await learn(World(trying("fixed"), price=Price(input=0, output=0)))
    assert ({lesson.author for lesson in learned.lessons}, learned.usage.tokens) == ({"log"}, tokens)
    assert len(learned.notes) == 1


@pytest.mark.parametrize(("limits", "cap"), [(Limits(tokens=500), "token cap"), (Limits(dollars=0.15), "cost cap")])
async def test_no_request_is_made_that_would_pass_a_cap(serve, limits, cap):
    server = serve()
    learned = await learn(World(trying("fixed"), limits=limits))
    assert (server.requests, cap in learned.notes[0], bool(learned.lessons)) == ([], True, True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '<think>{"tools": "draft"} {</think>```json\n{"technique": "use {braces}"}\n```',
            "use {braces}",
        ),
        ('{"technique": ["grep", "view"], "experience": 7, "tools": "bash"}', "grep; view"),
        ('{"experience": "cut o', ""),
        ("[1]", ""),
    ],
)
def test_replies(text, expected):
    assert read_reply(text) == expected


def job_on(title, *plan, repro=b"own", **submitted):
    world = World(list(plan), baseline=replace(BASELINE, title=title)).settle()
    first, *rest = world.log.records
    event = replace(first.event, **{"target": replace(first.event.target, repro=world.blobs.add(repro))} | submitted)
    return fold([Record(first.job, SUBMISSION, event, 1, 1), *rest])


def saw(text):
    return (called("bash", command=f"echo {text}"),)


TEACHERS = {
    "another bug": (lambda: job_on("WARNING in bar_put", saw("deadbeef1234")), False),
    "same function": (lambda: job_on("general protection fault in foo_read"), True),
    "same reproducer": (lambda: job_on("WARNING in bar_put", repro=b"ours"), True),
    "read the commit": (lambda: job_on("WARNING in bar_put", saw(HASH[:8])), True),
    "read the case": (lambda: job_on("WARNING in bar_put", saw("bugzilla-7")), True),
    "excluded it too": (lambda: job_on("WARNING in bar_put", cutoff=Cutoff(excluded_fixes=(HASH[:12],))), True),
}


@pytest.mark.parametrize(("teacher", "leaks"), TEACHERS.values(), ids=list(TEACHERS))
def test_who_may_know_the_answer(teacher, leaks):
    job = job_on(BASELINE.title, repro=b"ours", cutoff=Cutoff(excluded_fixes=(HASH.upper(), "bugzilla-7")))
    assert may_know_the_answer(teacher(), job) == leaks


def test_the_day_of_the_cut_off_is_too_late():
    assert [too_late(at, Cutoff(before="1970-01-02")) for at in (86_399, 86_400)] == [False, True]


def test_a_project_is_known_by_its_error_and_its_tests():
    world = World([], baseline=replace(BASELINE, title=None, detail="E  KeyError: 'a'")).settle()
    first, *rest = world.log.records
    event = replace(first.event, target=ProjectTarget(test_ids=("tests/test_a.py::test_b",)))
    situation = situation_of(fold([Record(first.job, SUBMISSION, event, 1, 1), *rest]))
    assert (situation.target, situation.topic, situation.title) == ("project", "KeyError", "tests/test_a.py::test_b")
    assert "tests/test_a.py" in situation.keywords
