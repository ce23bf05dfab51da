"""The search alone, on made-up histories."""

import dataclasses

from benchmarks.bisection_histories import History, Shape
from kfc_schemas.spec import Bisect
from kfc_validator.bisection import lines


def test_it_names_the_commit_or_a_range_that_holds_it():
    named = 0
    for seed in range(60):
        history = History(seed, Shape())
        blame = history.bisected().blame
        held = history.has[int(blame.bad.id)] & ~history.has[int(blame.good.id)]
        assert held >> history.guilty & 1, seed
        assert blame.commit in (None, blame.bad)
        named += blame.commit is not None and int(blame.commit.id) == history.guilty
        assert blame.commit is None or int(blame.commit.id) == history.guilty, seed
    assert named >= 55


def test_the_only_suspect_takes_three_builds_and_a_rarer_bug_more_runs():
    runs = []
    for rate in (1, 0.3):
        shape = Shape(rate=(rate, rate), touches=(1e-9, 1e-9), is_suspected=1, has_merges=0, conflicts=0, was_rarer=0)
        history = History(3, shape)
        probes = history.bisected().probes
        assert {each.name for each in probes} == {
            str(history.guilty - 1),
            str(history.guilty),
            f"{history.tip} without {history.guilty}",
        }
        runs.append(max(each.clean for each in probes))
    assert runs[0] < 6 < 12 < runs[1]


def test_a_limit_on_builds_leaves_a_range():
    history = History(5, dataclasses.replace(Shape(), is_suspected=0))
    found = history.bisected(Bisect(good="0", max_builds=4))
    assert (found.builds, found.blame.commit) == (4, None)
    assert 1 < found.blame.count < history.tip
    assert "the limit of 4 builds" in found.blame.reason


def test_a_long_line_is_thinned_but_keeps_its_suspects_apart():
    parents = {str(at): [str(at - 1)] for at in range(1, 20_001)}
    base, points = lines.points(parents, "20000", lines.weights(parents, [lines.Touches(0.5, {"777"}, {"777"})]))
    assert (base, points[-1].commit, sum(each.count for each in points)) == ("0", "20000", 20_000)
    assert len(points) <= lines.MAX_POINTS
    heaviest = max(points, key=lambda each: each.weight)
    assert (heaviest.commit, heaviest.count) == ("777", 1)
