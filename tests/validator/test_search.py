"""How what a kernel tells of its code steers the neighbours of a reproducer."""

import errno

import pytest

from kfc_validator.kernel.machine_code import Instruction, Place
from kfc_validator.kernel.neighbours import kin, plans
from kfc_validator.kernel.neighbours.differences import differences
from kfc_validator.kernel.neighbours.hints import hinted, undone
from kfc_validator.kernel.neighbours.plans import AFTER, Call, Change, Compared, Result, Run, Site, Variant, Way
from kfc_validator.kernel.neighbours.search import Search
from kfc_validator.kernel.neighbours.signatures import call_numbers
from kfc_validator.kernel.neighbours.survey import Survey
from kfc_validator.kernel.watched import ranges

WRITE, IOCTL, READ = SITES = [Site(call_numbers()[name], 1) for name in ("write", "ioctl", "read")]
BUFFER = 0x500000
CALLS = (
    Call(WRITE, 0, (3, BUFFER, 8, 0, 0, 0), {(1, 0): bytes([7, 0, 0, 0, 99, 0, 0, 0]) + bytes(120)}),
    Call(IOCTL, 0, (3, 0x5401, 0, 0, 0, 0)),
    Call(READ, 0, (3, BUFFER, 8, 0, 0, 0)),
)
REFUSED = -errno.EINVAL


def results(*values):
    return {(site, 0): Result(value, 0) for site, value in zip(SITES, values, strict=True)}


def survey(*values):
    own = results(*values or (8, 0, 8))
    return Survey(CALLS, Run(1, own, {call.site: call for call in CALLS}), own, 1, 1, ())


def test_a_guests_log_gives_ways_and_comparisons():
    (run,) = plans.runs_in(
        b"kfc: run 0\nkfc: met a b\nkfc: ended 1 0 3 1.1.0=8:0/0/5/6 0.1.0=-512:0\n"
        b"kfc: compared 1.1.0 c:3:5:40:8 d:0:6:1:2\n"
    )
    assert (run.ways, run.met) == ({(WRITE, 0): Way(0, 5, 6)}, {10, 11, 12, 13})
    assert run.results[READ, 0].error == plans.NO_RETURN
    assert [each[1:] for each in run.compared] == [(3, 4, 8, 64), (0, 8, 2, 1), (0, 8, 1, 2)]


@pytest.mark.parametrize(
    ("site", "seen", "wanted", "words"),
    [
        (IOCTL, 0x5401, 0x89E0, "with 0x89e0 as argument 2 of ioctl()"),
        (IOCTL, 0x5401, 0x89E0, "with ioctl(a0, 0x89e0, a2) before ioctl()"),
        (WRITE, 8 + 16, 4096, "with 4081 as argument 3 of write()"),
        (READ, 99, 1234, "with 1234 in the 32 bits at offset 4 of what argument 2 of write() points to"),
    ],
)
def test_a_compared_value_is_put_where_it_came_from(site, seen, wanted, words):
    own = survey()
    assert words in [each.words for each in hinted(own, own.plain, [Compared((site, 0), 2, 4, seen, wanted)])]


def test_a_neighbour_that_takes_a_new_way_gets_neighbours_and_is_compared_early():
    search = Search(own := survey())
    tried = search.upcoming(30)
    lucky = tried[-1]
    runs = {each.key: Run(0, own.results, ways={(READ, 0): Way(0, 1, 1 + (each == lucky))}) for each in tried}
    search.note(tried, runs)
    coming = search.upcoming(100)
    assert not {each.key for each in coming} & runs.keys()
    assert {each.words.partition(", and ")[0] for each in coming if ", and " in each.words} == {lucky.words}
    assert search.to_compare({})[:2] == [own.plain, lucky]
    assert search.through_patch == (30, 2)


def test_another_call_of_the_same_file_takes_the_arguments_that_fit():
    prototypes = kin.declared_in(
        "asmlinkage long sys_write(unsigned int fd, const char __user *buf,\n\t\tsize_t count);"
    ) | kin.defined_in(
        "SYSCALL_DEFINE4(pwrite64, unsigned int, fd, const char __user *, buf,\n\t\t size_t, count, loff_t, pos)\n{}\n"
        "SYSCALL_DEFINE4(reboot, int, magic1, int, magic2, unsigned int, cmd, void __user *, arg)\n{}\n"
    )
    assert [each.words for each in kin.kin_of(CALLS[0], survey(), ["pwrite64", "reboot"], prototypes)] == [
        "with pwrite64(fd, a1, a2, 0) after write()",
        "with pwrite64(fd, a1, a2, 0) in place of write()",
    ]


def test_a_block_has_the_level_of_its_most_changed_instruction():
    places = [("near", 1), ("near", 2), ("box", 10), ("box", 11), ("box", 12), ("box", 13), ("crashing", 20)]
    code = [
        Instruction(5 * at, "near", 0, (Place(name, "box.c", line),), False) for at, (name, line) in enumerate(places)
    ]
    found = ranges(code, [0, 5, 10, 20, 30], {"box.c": [13]}, {"box"}, {"crashing"})
    assert list(found) == [(0, 0, 6), (2, 10, 16), (3, 20, 26), (1, 30, 31)]


EARLY = Change("s", WRITE, (2, 4))
LATE = Change("s", READ, (2, 4))
BUG, OTHER, SAME_CHECK = Way(0, 1, 1), Way(0, 2, 2), Way(0, 2, 1)

# The patch makes the reproducer's read fail. Each neighbour's read worked before; these are its changes, its ways, what
# the read gives now, and what must be free of the bug for that to count.
DETOURS = {
    "state is lost on another way": ((EARLY,), {IOCTL: OTHER}, REFUSED, [(EARLY,)]),
    "the patch does what it does for the reproducer": ((EARLY,), {IOCTL: BUG}, REFUSED, None),
    "a wake-up is lost": ((EARLY,), {IOCTL: OTHER}, -plans.NO_RETURN, [(EARLY,)]),
    "the changed read may see what a sibling of the bug left": (
        (EARLY, LATE),
        {IOCTL: OTHER},
        2,
        [(EARLY, LATE), (EARLY,)],
    ),
    "the fix's own check is reached by another way": ((EARLY,), {READ: SAME_CHECK}, REFUSED, None),
    "its refusal comes as data": ((EARLY,), {IOCTL: SAME_CHECK}, 2, None),
    "another check refuses the same call": ((EARLY,), {READ: OTHER}, REFUSED, [(EARLY,)]),
    "another check refuses another argument": ((LATE,), {READ: OTHER}, REFUSED, None),
    "the changed code never runs": ((EARLY,), {}, REFUSED, None),
}


@pytest.mark.parametrize(("changes", "ways", "now", "programs"), DETOURS.values(), ids=list(DETOURS))
def test_a_change_counts_on_another_way_through_the_patch(changes, ways, now, programs):
    own, variant = survey(8, 0, REFUSED), Variant("changed", changes, goes_elsewhere=True)
    taken = {own.plain: {(IOCTL, 0): BUG}, variant: {(site, 0): way for site, way in ways.items()}}
    before = {own.plain.key: results(8, 0, 8), variant.key: results(8, 0, 8)}
    after = {own.plain.key: own.results, variant.key: results(8, 0, now)}
    found = differences(own, list(taken), before, after, taken.__getitem__)
    assert [[each.changes for each in one.programs] for one in found] == ([programs] if programs else [])


def test_an_address_is_no_result():
    own = survey()
    variant = Variant("mapped", plans.inserted(READ, AFTER, "mmap 0 4096 3 1 fd 0"))
    before, after = ({variant.key: {(READ, 1): Result(address, 0)}} for address in (1 << 46, 3 << 45))
    ways = {own.plain: {(IOCTL, 0): BUG}, variant: {(READ, 1): OTHER}}
    assert differences(own, [variant], before, after, ways.__getitem__) == []
    after = {variant.key: {(READ, 1): Result(-errno.ENODEV, 0)}}
    (found,) = differences(own, [variant], before, after, ways.__getitem__)
    assert str(found) == "the added mmap() succeeded and now fails with ENODEV"


@pytest.mark.parametrize(("on", "off"), [("fcntl fd 4 0x800", "fcntl fd 4 0"), ('ioctl fd 7 "x"', 'ioctl fd 7 ""')])
def test_a_mode_is_switched_off_again(on, off):
    parent = Variant("in a mode", plans.inserted(READ, plans.BEFORE, on))
    assert [each.changes for each in undone(parent)] == [parent.changes + plans.inserted(READ, AFTER, off)]


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_refused_call_must_work_for_the_same_feature(elsewhere):
    search, variant = Search(survey(8, 0, REFUSED)), Variant("shorter", (LATE,), elsewhere)
    search.note([variant], {variant.key: Run(0, results(8, 0, 4))})
    assert search.failures() == {READ: not elsewhere}


def test_new_lines_on_which_a_guest_was_lost_wait_until_one_survives_them():
    search = Search(own := survey())
    ways = {"lost": Way(0, 1, 7), "alike": Way(0, 2, 7), "apart": Way(0, 3, 0), "spared": Way(0, 4, 7)}
    tried = {name: Variant(name, (Change("s", READ, (at, 1)),)) for at, name in enumerate(ways)}
    search.note(tried.values(), {tried[name].key: Run(0, own.results, ways={(READ, 0): ways[name]}) for name in ways})
    survived = {tried["lost"].key: False}
    assert [each.words for each in search.to_compare(survived)] == ["apart", "alike", "spared"]
    assert [each.words for each in search.to_compare(survived | {tried["spared"].key: True})] == ["alike", "apart"]


def test_like_calls_are_changed_together():
    twin = Call(Site(READ.number, 2), 0, (4, BUFFER, 8, 0, 0, 0))
    own = Survey((*CALLS, twin), Run(1), {}, 1, 1, ())
    together = [
        each.changes
        for each in Search(own).upcoming(5000)
        if each.words.endswith("each such call") and len(each.changes) == 2
    ]
    assert (Change("s", READ, (2, 9)), Change("s", twin.site, (2, 9))) in together
    assert {change.fields[0] for changes in together for change in changes} == {2}


def test_twin_fields_are_swapped_and_then_meet_each_small_number_changed_by_one():
    search = Search(own := survey())
    tried = search.upcoming(300)
    (swap,) = (each for each in tried if each.changes[0] == Change("m", WRITE, (1, 0, 8, 7 << 32 | 99)))
    runs = {each.key: Run(0, own.results, ways={(READ, 0): Way(0, 1, 1 + (each == swap))}) for each in tried}
    search.note(tried, runs)
    assert (*swap.changes, Change("m", WRITE, (1, 4, 2, 98))) in [each.changes for each in search.upcoming(100)]


def test_a_bound_of_the_patchs_own_is_tried_from_both_sides():
    own = survey()
    given = [each.changes[0].value for each in hinted(own, own.plain, [Compared((READ, 0), plans.NEW, 4, 99, 31)])]
    assert given == [31, 32, 30]


@pytest.mark.parametrize(("accepted", "expected"), [({30, 31}, [(32, 33)]), ({34}, [(33, 32)]), ({30}, [])])
def test_the_first_value_that_a_patch_refuses_counts_if_the_next_has_the_bug(accepted, expected):
    own = survey(REFUSED, 0, 8)
    sizes = {size: Variant("", (Change("s", WRITE, (2, size)),)) for size in {32, 33, *accepted}}
    before = {each.key: results(size, 0, 8) for size, each in sizes.items()}
    after = {each.key: results(size if size in accepted else REFUSED, 0, 8) for size, each in sizes.items()}
    found = differences(own, list(sizes.values()), before, after)
    assert [(each.variant.changes[0].value, each.beyond.changes[0].value) for each in found] == expected
