import pytest

from kfc_bench.training.episodes import episodes
from tests.agent.world import GIVE_UP, World, trying


@pytest.mark.parametrize(
    ("patches", "reward"),
    [(["fixed"], 1), (["same-crash"], 0.1), (["flagged"], 0), (["regression"], 0), (["build-failed"], 0), ([], 0)],
)
def test_the_reward_follows_the_verdict(patches, reward):
    [episode] = episodes(World(trying(*patches)).settle().job)
    assert episode.reward == reward


def test_the_conversation_alternates_and_ends_with_the_model():
    [episode] = episodes(World(trying("same-crash", "fixed")).settle().job)
    messages = episode.messages()
    assert [message["role"] for message in messages] == ["system", *["user", "assistant"] * 2]
    assert "Verdict: same-crash" in messages[3]["content"] and "write fixed" in messages[4]["content"]


def test_a_patch_that_two_attempts_wrote_rewards_both():
    job = World(trying("fixed"), trying("fixed"), all_attempts=True).settle().job
    assert len(job.submissions) == 1 and [episode.reward for episode in episodes(job)] == [1, 1]


def test_an_attempt_that_another_cut_short_is_no_failure():
    job = World(trying("fixed"), [*trying(*(f"same-crash {n}" for n in range(3))), (GIVE_UP,)]).settle().job
    won, cut = episodes(job)
    assert (won.reward, cut) == (1, "the job ended before the attempt did")
