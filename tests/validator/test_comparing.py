"""What a challenger's program shows. `test_verdicts_on_kernel.py` runs one."""

import itertools

import pytest

from kfc_crash.parser import parse
from kfc_schemas.events import ComparisonRequested
from kfc_validator.comparing import DidNotRun, Outcome, compared
from kfc_validator.kernel.comparison import outcome_of
from kfc_validator.kernel.observation import Observation
from tests.support.memory import MemoryBlobs, MemoryLog, submission
from tests.validator.scripted import REPORT

OUTCOMES = {
    "p": Outcome("passed", "passes"),
    "f": Outcome("failed", "exits with 1"),
    "B": Outcome("bug", "fires the bug"),
    "X": Outcome("crashed", "crashes in x"),
    "Y": Outcome("crashed", "crashes in y"),
}

# The runs without the patch and with it, each repeated as needed, and what they show.
CASES = {
    "nothing changes": ("p", "p", None),
    "the patch cures it": ("B", "p", None),
    "the patch refuses what fired the bug": ("B", "f", None),
    "or what fired it in some runs": ("ppB", "f", None),
    "the bug still fires": ("B", "B", "same-crash"),
    "a race that only the patched side happens to lose": ("p", "B", "same-crash"),
    "it crashes only now": ("p", "X", "regression"),
    "even if it failed before": ("f", "X", "regression"),
    "another bug, on both sides": ("X", "X", None),
    "another bug, which the unpatched side shows late": ("ppX", "X", None),
    "a crash that does not come again": ("p", "Xpp", "other-crash"),
    "a crash behind the bug": ("B", "X", "other-crash"),
    "a crash behind another": ("Y", "X", "other-crash"),
    "it fails only now": ("p", "f", "changed-behaviour"),
    "a flaky failure": ("p", "ffp", None),
    "flaky before too": ("ppf", "f", None),
    "it fails on both kernels": ("f", "f", None),
}


async def compare(before, after, attempt=-1):
    blobs = MemoryBlobs()

    def side(letters):
        runs = itertools.cycle(letters)

        async def run():
            return OUTCOMES[next(runs)]

        return run

    request = ComparisonRequested(attempt=attempt, diff=blobs.add(b"diff"), program="int main;")
    return await compared(request, MemoryLog(submission(blobs), blobs).work(), side(before), side(after))


@pytest.mark.parametrize(("before", "after", "expected"), CASES.values(), ids=list(CASES))
async def test_only_what_the_runs_confirm_counts(before, after, expected):
    done = await compare(before, after)
    assert (done.verdict or done.sign) == expected


async def test_a_program_that_broke_another_patch_is_not_passed_by_one_lucky_run():
    done = await compare("B", "ppB", attempt=1)
    assert done.verdict == "same-crash"
    assert done.reason == "fires the bug 1 time with the patch, and fires the bug without it, in 3 runs each"


def test_the_bug_is_known_where_its_object_is_used_by_another_function():
    (bug,) = parse(REPORT.read_bytes())
    (elsewhere,) = parse(REPORT.read_bytes().replace(b"eventfd_release+0x6e", b"eventfd_poll+0x6e"))
    (other,) = parse(REPORT.read_bytes().replace(b"eventfd", b"timerfd"))
    assert elsewhere.title != bug.title
    seen = [Observation("crash", title=report.title, report=report) for report in (bug, elsewhere, other)]
    assert [outcome_of(each, bug.titles, bug).kind for each in seen] == ["bug", "bug", "crashed"]


def test_a_program_that_never_ends_fails_and_one_that_never_starts_shows_nothing():
    assert outcome_of(Observation("clean"), (), None).kind == "failed"
    with pytest.raises(DidNotRun):
        outcome_of(Observation("did-not-run", title="it exited"), (), None)
