"""What the further checks make of what they have seen."""

import errno

import pytest

from kfc_crash.report import Report
from kfc_schemas.values import Claim
from kfc_validator.findings import Flag, standing_flags
from kfc_validator.kernel.checks.coverage import account
from kfc_validator.kernel.checks.leftovers import REPEATS, blame, growth
from kfc_validator.kernel.checks.prints import printed
from kfc_validator.kernel.flags.source import ChangedFile
from kfc_validator.kernel.neighbours import plans
from kfc_validator.kernel.neighbours.differences import differences
from kfc_validator.kernel.neighbours.plans import Call, Change, Result, Run, Site, Variant
from kfc_validator.kernel.neighbours.signatures import call_numbers
from kfc_validator.kernel.neighbours.survey import Survey
from kfc_validator.kernel.reach import Reach

WRITE, READ = (Site(call_numbers()[name], 1) for name in ("write", "read"))
REFUSED = -errno.EINVAL


def results(*values):
    """Of the write and then the read. A pair has a hash of the data too."""
    pairs = zip((WRITE, READ), values, strict=False)
    return {(site, 0): Result(*value) if isinstance(value, tuple) else Result(value, 0) for site, value in pairs}


# The reproducer's results without and with the patch, the same for each neighbour, and those that count. A neighbour
# whose name starts with "flag" asks for another feature.
CHANGES = {
    "nothing changes": (((8, 8), (8, 8)), {"half": ((4, 4), (4, 4))}, []),
    "another feature is lost": (((8, 8), (8, 8)), {"flag": ((8, 8), (8, REFUSED))}, ["flag"]),
    "other data": (((8, (8, 1)), (8, (8, 1))), {"half": ((4, (4, 1)), (4, (4, 2)))}, ["half"]),
    "an error has changed": (((8, 8), (8, 8)), {"half": ((-1, 4), (REFUSED, REFUSED))}, []),
    "a matter of timing": (((8, 8), (8, 8)), {"half": ((4, 4), (4, -errno.EAGAIN))}, []),
    "a bound with a margin": (
        ((8,), (8, REFUSED)),
        {"less": ((7, 7), (7, REFUSED)), "half": ((4, 4), (4, 4))},
        [],
    ),
    "the crashing call is always refused": (
        ((8,), (8, REFUSED)),
        {"half": ((4, 4), (4, REFUSED)), "flag": ((8, 8), (8, 8))},
        ["half"],
    ),
    "a sibling refuses the same bad value": (((8,), (8, REFUSED)), {"flag": ((8, 8), (REFUSED, 0))}, []),
    "a length is cut to fit": (((9, 9), (8, 8)), {"more": ((10, 10), (8, 8)), "half": ((4, 4), (4, 4))}, []),
    "a call no longer does anything": (
        ((8,), (8, 0)),
        {name: ((size, size), (size, 0)) for size, name in enumerate("abc", 1)},
        ["a", "b", "c"],
    ),
    "stale bytes are cleared": (
        ((8, (8, 1)), (8, (8, 0))),
        dict.fromkeys("abc", ((4, (4, 1)), (4, (4, 0)))),
        [],
    ),
}


@pytest.mark.parametrize(("plain", "others", "expected"), CHANGES.values(), ids=list(CHANGES))
def test_only_a_change_away_from_the_bug_counts(plain, others, expected):
    own = results(*plain[1])
    survey = Survey((Call(WRITE, 0, ()), Call(READ, 0, ())), Run(1, own), own, 1, 1, ())
    seen = {survey.plain: plain}
    for at, (name, pair) in enumerate(others.items()):
        seen[Variant(name, (Change("s", WRITE, (2, 2 * at)),), name == "flag")] = pair
    before, after = ({each.key: results(*pair[side]) for each, pair in seen.items()} for side in (0, 1))
    found = differences(survey, list(seen), before, after)
    assert [each.variant.words for each in found] == expected
    for each in found:
        old, new = before[each.variant.key], after[each.variant.key]
        assert each.holds([old, old], [new, new])
        assert not each.holds([old, old], [new, old])
        assert not each.holds([], [new])


def test_only_what_grows_in_every_round_is_left_behind():
    console = "".join(
        f"[ 1.5] kfc: stock tasks={40 + REPEATS * (at > 0)} mounts={9 + at * REPEATS}\r\n"
        f"[ 1.6] kfc: slabs box/64={at * REPEATS * 2} dentry/192={at} kmemleak_object/240={at * 99}\r\n"
        for at in range(3)
    )
    assert growth(plans.stocks_in(console.encode())) == {"mounts": REPEATS, "box/64": 2 * REPEATS}


LEAK = Report(title="memory leak in box", kind="memory-leak", text="unreferenced object 0xffff (size 60):")
FREED = Report(title="", kind="use-after-free", text="Freed by task 7:\n kfree\nwhich belongs to the cache box of size")
BOX, LID = {"box/64": REPEATS}, {"lid/2048": REPEATS}


@pytest.mark.parametrize(
    ("after", "before", "crash", "is_blamed"),
    [
        (BOX, {}, None, True),
        (BOX | {"keys": REPEATS}, {"keys": REPEATS}, None, False),
        (BOX, BOX, None, False),
        (BOX, None, FREED, True),
        (LID, None, FREED, False),
        (BOX | {"keys": REPEATS}, None, FREED, False),
        (BOX, BOX, LEAK, True),
        (LID, BOX | LID, LEAK, False),
        (LID, LID, LEAK, False),
        (BOX, {"box/64": 2 * REPEATS}, LEAK, False),
    ],
)
def test_what_the_program_itself_leaves_is_not_the_patchs_fault(after, before, crash, is_blamed):
    assert bool(blame(after, before, crash)) == is_blamed


def test_the_account_names_the_lines_and_callers_that_never_ran():
    box, first, second, third, opened, closed = (frozenset([address]) for address in range(6))
    lines = {("box.c", 3): first, ("box.c", 4): second, ("box.c", 5): third}
    reach = Reach({"box": box}, lines, {("box", "open_box"): opened, ("box", "close_box"): closed})
    assert list(account(reach, {box, first, second, third, opened, closed}, {box, first, opened})) == [
        (True, "the reproducer runs box(), and 1 of 3 new lines with code"),
        (False, "the reproducer was not seen to run box.c:4-5"),
        (False, "box() was not seen to be called from close_box()"),
    ]


def test_only_the_patchs_own_messages_are_remarked_on():
    old = 'void box(void)\n{\n\tpr_info("box: ready\\n");\n}\n'
    new = old.replace("}", '\tpr_err("DEBUG len=%zu\\n", len);\n\tpr_warn("box: never\\n");\n}')
    console = b"[ 1.0][ T1] box: ready\n[ 2.0][ T7] DEBUG len=12\n[ 2.1][ T7] DEBUG len=13\n"
    assert list(printed([ChangedFile("box.c", old, new)], [console], [])) == [
        'box.c now prints "DEBUG len=12"; take it out unless users need it'
    ]


@pytest.mark.parametrize(("shown", "flags"), [((), 2), ((True,), 1), ((True, False), 2)])
def test_a_guess_from_the_text_gives_way_to_a_check_that_has_shown_all(shown, flags):
    claims = [Claim("neighbours", True, ""), *(Claim("leftovers", each, "") for each in shown)]
    assert (
        standing_flags([Flag("padding"), Flag("removed-free", "leftovers"), *claims])
        == ("padding", "removed-free")[:flags]
    )
