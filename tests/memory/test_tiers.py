"""The fold from the log to tiers, heat and scores."""

import msgspec
import pytest

from kfc_memory import tiers
from kfc_memory.recall import recall, tokens
from kfc_memory.tiers import DAY, Memory, Tier
from kfc_schemas import events as ev
from kfc_schemas.address import SUBMISSION, Record
from kfc_schemas.lessons import Lesson, Situation
from kfc_schemas.spec import Aids, Repair
from kfc_schemas.values import Verdict
from tests.support.memory import MemoryBlobs, submission

UAF = Situation(topic="KASAN: use-after-free", title="a crash", keywords=("foo_read", "fs/foo.c"))
DEADLOCK = Situation(topic="possible deadlock", title="a hang", keywords=("bar_lock", "net/bar.c"))


def lesson(name, situation=UAF, kind="experience"):
    return Lesson(id=name, text=f"the text of {name}", kind=kind, situation=situation, outcome="fixed")


class Story:
    def __init__(self):
        self.memory, self.day, self.jobs = Memory(), 0, 0

    def __getitem__(self, name):
        return self.memory.held[name]

    def tell(self, event):
        tiers.apply(self.memory, Record(f"j{self.jobs}", SUBMISSION, event, 1, self.day * DAY))
        # What a checkpoint loses would differ from a rebuild.
        self.memory = msgspec.json.decode(msgspec.json.encode(self.memory), type=Memory)

    def learn(self, *lessons):
        self.tell(ev.LessonLearned(lessons=lessons))

    def run(self, *given, verdict="fixed", flags=(), driver="model", times=1):
        for _ in range(times):
            self.jobs += 1
            self.tell(submission(MemoryBlobs(), task=Repair(driver=driver, aids=Aids(memory=True))))
            self.tell(ev.MemoryRecalled(lessons=tuple(map(lesson, given))))
            self.tell(ev.JobFinished(verdict=Verdict(verdict), reason="", flags=flags))

    async def recalled(self, situation=UAF, budget=1000):
        async def allowed(held):
            return True

        return [each.id for each in await recall(self.memory, situation, budget, allowed)]


@pytest.fixture
def story():
    return Story()


def test_an_idle_lesson_cools_by_the_time_in_the_log(story):
    story.learn(lesson("a"))
    story.day = 28
    story.run()
    assert story["a"].heat(story.memory.now) == pytest.approx(0.25)


def test_the_same_lesson_twice_is_one_hotter_lesson(story):
    story.learn(lesson("a"))
    story.learn(lesson("a"))
    assert [held.heat(0) for held in story.memory.held.values()] == [2]


def test_the_oldest_leave_the_short_tier_and_the_coldest_leave_the_middle(story, monkeypatch):
    monkeypatch.setitem(tiers.CAPACITY, Tier.SHORT, 1)
    monkeypatch.setitem(tiers.CAPACITY, Tier.MID, 1)
    story.learn(lesson("often used long ago"))
    story.run("often used long ago", verdict="same-crash", times=4)
    story.day = 100
    story.learn(lesson("never used"), lesson("newest"))
    assert {name: held.tier for name, held in story.memory.held.items()} == {"never used": "mid", "newest": "short"}


def test_promotion_takes_successes_and_a_hotter_lesson_does_not_block_it(story):
    for _ in range(20):
        story.learn(lesson("hot"))
    story.learn(lesson("useful"), lesson("useful too"))
    story.run("useful", "useful too", times=3)
    assert [story[name].tier for name in ("hot", "useful", "useful too")] == ["short", "long", "long"]
    story.day = 300
    story.run()
    assert story["useful"].tier == "mid"


async def test_a_lesson_that_never_helps_is_retired_for_good(story):
    story.learn(lesson("a"))
    story.run("a", verdict="same-crash", times=4)
    assert await story.recalled() == ["a"]
    story.run("a", flags=("deleted-warning: foo.c",))
    story.learn(lesson("a"))
    assert (story["a"].tier, story["a"].score, await story.recalled()) == ("retired", tiers.Score(5, 0), [])


@pytest.mark.parametrize(("others", "tier"), [("fixed", "retired"), ("no-patch", "short")])
def test_a_lesson_is_held_against_the_jobs_that_lacked_it(story, others, tier):
    story.learn(lesson("a"))
    story.run(verdict=others, times=10)
    story.run("a")
    story.run("a", verdict="no-patch", times=4)
    assert story["a"].tier == tier


@pytest.mark.parametrize("job", [{"driver": "replay"}, {"verdict": "inconclusive"}])
def test_jobs_that_test_no_lesson_are_not_counted(story, job):
    story.learn(lesson("a"))
    story.run("a", **job)
    assert story["a"].score.jobs == 0


def test_a_forgotten_lesson_is_not_learned_again(story):
    story.learn(lesson("a"))
    story.tell(ev.LessonForgotten(lesson="a"))
    story.learn(lesson("a"))
    assert not story.memory.held


async def test_recall_takes_only_what_is_alike_closest_first_and_whole(story):
    def varied(name, **changes):
        return lesson(name, msgspec.structs.replace(UAF, **changes))

    story.learn(
        lesson("same"),
        varied("close", keywords=(*UAF.keywords, "baz")),
        varied("same file", keywords=("baz", "fs/foo.c")),
        varied("other kind", topic="possible deadlock"),
        varied("test", target="project"),
    )
    assert await story.recalled() == ["same", "close"]
    assert await story.recalled(budget=tokens(lesson("same").told) + 5) == ["same"]
    assert await story.recalled(budget=5) == []


async def test_success_takes_no_lesson_to_another_bug(story):
    story.learn(lesson("a"))
    story.run("a", times=3)
    assert (story["a"].tier, await story.recalled(DEADLOCK)) == ("long", [])


async def test_what_names_no_remedy_or_comes_from_a_failure_stays_listed_and_is_not_recalled(story):
    failed = [msgspec.structs.replace(lesson(end), outcome=end) for end in ("same-crash", "fixed, but flagged")]
    story.learn(lesson("calls", kind="tools"), lesson("advice", kind="technique"), *failed)
    assert (len(story.memory.held), await story.recalled()) == (4, [])
