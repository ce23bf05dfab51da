"""Whatever the order of replies, and however stale a replica's view, a job comes to a sound end."""

from collections import Counter

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kfc_agent.decide import decide
from kfc_schemas import events as ev
from kfc_schemas.address import Entry
from kfc_schemas.fold import fold
from kfc_schemas.spec import Limits
from tests.agent.world import BASELINE, FLAKY, OUTAGE, SUBMIT, World, called, comparing, trying

PASSING = ("fixed", "fixed too", "fixed untidy", "fixed doubtful", "flagged", "lucky")
DIFFS = (*PASSING, "same-crash", "build-failed", "")
REPLIES = st.sampled_from([*trying(*DIFFS), (), (SUBMIT,), (called("bash", command="ls"),), (called("teleport"),)])
PLANS = st.lists(REPLIES, max_size=5)
OPTIONS = st.fixed_dictionaries(
    {
        "baseline": st.sampled_from([BASELINE, FLAKY]),
        "all_attempts": st.booleans(),
        "review": st.booleans(),
        "limits": st.sampled_from([Limits(), Limits(dollars=0.3), Limits(steps=2), Limits(rounds=1)]),
    }
)
EXAMPLES = settings(max_examples=100, deadline=None, database=None, suppress_health_check=list(HealthCheck))


def run_in_disorder(world, random):
    """Replicas append some of what they decided on any earlier state, amid outages and cancellations."""
    for _ in range(200):
        if world.job.status == "finished":
            return
        roll = random.random()
        if world.job.end and roll < 0.5:
            world.resume()
        elif roll < 0.01:
            world.cancel()
        elif roll < 0.3 and (waiting := world.waiting()):
            world.answer(random.choice(waiting), OUTAGE if roll < 0.02 else None)
        else:
            seen = random.choice(world.states[-random.choice([1, 1, 3, 10, 1000]) :])
            for entry in decide(seen):
                if random.random() < 0.8:
                    world.append(entry)
    while world.settle().job.status != "finished":
        world.resume()


@EXAMPLES
@given(PLANS, OPTIONS, st.randoms(use_true_random=True))
def test_disorder_does_not_change_the_course_of_an_attempt(plan, options, random):
    calm, rough = World(plan, **options).settle(), World(plan, **options)
    run_in_disorder(rough, random)
    assert rough.job.end == calm.job.end
    assert (rough.job.attempts, rough.job.submissions) == (calm.job.attempts, calm.job.submissions)


@EXAMPLES
@given(st.lists(PLANS, min_size=2, max_size=3), OPTIONS, st.randoms(use_true_random=True))
def test_parallel_attempts_come_to_a_sound_end(plans, options, random):
    world = World(*plans, **options)
    run_in_disorder(world, random)
    job = world.job

    replies = Counter((reply.attempt, reply.step) for reply in world.events(ev.ModelReplied))
    results = Counter((result.attempt, result.step, result.index) for result in world.events(ev.ToolResult))
    assert set(replies.values()) == {1}
    assert len({submission.patch.diff for submission in job.submissions}) == len(job.submissions)
    for attempt in job.attempts.values():
        for step, turn in enumerate(attempt.turns, 1):
            assert [(result.step, result.index) for result in turn.results] == [
                (step, index) for index in range(len(turn.results))
            ]
            assert all(results[attempt.number, step, result.index] for result in turn.results)
    assert job.usage.dollars < options["limits"].dollars + 0.11 * len(plans) + 1e-9

    if job.end.verdict.passed:
        assert world.chosen in PASSING
        assert job.submission(job.end.attempt, job.end.round).patch.diff == job.end.patch
        if options["baseline"].flaky and world.chosen == "lucky":
            assert job.submissions[0].patch.diff == job.end.patch, "an unconfirmed pass among several patches"
    assert bool(job.end.flags) == (world.chosen == "flagged")


FAULTY = ("fixed", "fixed incomplete", "fixed incomplete too", "flagged incomplete", "fixed strict", "lucky strict")


@EXAMPLES
@given(
    st.lists(st.lists(st.sampled_from(trying(*FAULTY)), max_size=3), min_size=1, max_size=3),
    st.lists(st.sampled_from([*comparing("incomplete", "strict", "garbled"), ()]), max_size=3),
    OPTIONS,
    st.randoms(use_true_random=True),
)
def test_no_job_ends_on_a_patch_that_skipped_its_challenger_or_a_held_program(plans, challenger, options, random):
    world = World(*plans, challenger=challenger, challenge=True, **options)
    run_in_disorder(world, random)
    end = next(record for record in world.log.records if record.event == world.job.end)
    chosen = world.job.chosen
    if not (chosen and end.event.verdict.passed):
        return
    assert chosen.flags or chosen.challenge_end is not None
    # What the replica that ended the job had seen.
    seen = next(state for state in world.states if Entry(end.address, end.event) in decide(state))
    held = {each.program for other in seen.submissions for each in other.comparisons if each.is_held}
    assert "incomplete" not in held.intersection(world.chosen.split())
    assert end.event.flags or "strict" not in held.intersection(world.chosen.split())


@EXAMPLES
@given(st.lists(PLANS, min_size=1, max_size=3), OPTIONS)
def test_redelivery_changes_nothing(plans, options):
    world = World(*plans, **options).settle()
    records, job = list(world.log.records), world.job
    assert fold(record for record in records for _ in range(2)) == job
    assert fold(records, job) == job
    for state in list(world.states):
        for entry in decide(state):
            world.append(entry)
    for record in records:
        world.append(Entry(record.address, record.event))
    assert (world.job.end, world.job.usage, world.job.submissions) == (job.end, job.usage, job.submissions)
    assert decide(world.job) == []
