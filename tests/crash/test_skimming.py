"""Passing over most of a long log must lose nothing."""

import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kfc_crash.parser import parse
from kfc_crash.patterns import required_words
from kfc_crash.rules import NOTICES, RULES
from kfc_crash.skimming import passages
from tests.crash.logs import BOOT, KASAN, TRACE, WARNING, stamped
from tests.crash.test_causes import NOTICED, triaged
from tests.crash.test_forms import FORMS
from tests.crash.test_titles import ARCHITECTURES, HEADERS, REMNANTS

QUIET = "eth0: link is up, at 1000 Mbps and in full duplex\n" * 800
WORDS = {
    r"BUG: (?:a|bc) in ": ("BUG: ",),
    r"(?:WARNING|INFO): x|other\.c": ("WARNING", "INFO", "other.c"),
    r"colou?r": ("colo",),
    r"(?:a long prefix)?end": ("end",),
    r"(?<!never this)at (?=\S+ CPU#)": (" CPU#",),
    r"[(|]x\d{1,3}yz": ("yz",),
    r"word|\d+": ("word", ""),
}


@pytest.mark.parametrize(("pattern", "words"), WORDS.items())
def test_the_words_that_a_pattern_needs(pattern, words):
    assert required_words(pattern) == words


@settings(deadline=None, max_examples=300, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_no_header_lacks_its_rules_words(data):
    rule = data.draw(st.sampled_from((*RULES, *NOTICES)))
    line = data.draw(st.from_regex(re.compile(rule.header, re.ASCII), alphabet=st.characters(codec="ascii")))
    assert all(words := required_words(rule.header))
    assert any(word in line for word in words)


def titles(log):
    return [(report.title, report.damage, report.stacks) for report in triaged(log)]


def test_a_report_amid_a_long_log_is_read_as_it_is_alone():
    logs = [*ARCHITECTURES.values(), *HEADERS, *(header + "\n" + TRACE for header in HEADERS), *REMNANTS, *NOTICED]
    logs += [FORMS[name](WARNING) for name in ("logcat", "a table", "non-breaking spaces", "one line", "kmsg")]
    for log in logs:
        assert titles(f"{QUIET}{log}\n{QUIET}") == titles(f"{QUIET[:1000]}{log}\n{QUIET[:1000]}"), log


@given(st.lists(st.integers(0, 1500), min_size=1, max_size=6), st.integers(1, 3000))
@settings(deadline=None, max_examples=40)
def test_passages_keep_every_frame_once_and_its_number(gaps, size):
    lines = [
        line for gap in gaps for line in [*(f"quiet {n} " * 8 for n in range(gap)), *[" foo+0x1/0x2"] * (gap % 700)]
    ]
    pieces = ["\n".join(lines[start : start + size]) for start in range(0, len(lines), size)]
    read = [(number, line) for first, run in passages(pieces) for number, line in enumerate(run, first)]
    numbers = [number for number, _ in read]
    assert numbers == sorted(set(numbers))
    assert all(lines[number - 1] == line for number, line in read)
    assert sum("foo" in line for _, line in read) == sum("foo" in line for line in lines)


def test_advice_is_passed_over():
    assert list(passages(stamped(BOOT * 200).split("\n"))) == []


def test_a_report_does_not_take_in_a_stack_far_below_it():
    (report,) = parse("BUG: soft lockup - CPU#1 stuck for 22s!\n" + QUIET * 2 + TRACE)
    assert report.damage == "it has no stack"


@pytest.mark.parametrize("lines", [130, 800])
def test_a_report_waits_for_its_stack(lines):
    (report,) = parse(KASAN.replace("Call Trace:", QUIET[: 50 * lines] + "Call Trace:"))
    assert report.stacks == parse(KASAN)[0].stacks
