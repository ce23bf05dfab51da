"""No input makes the parser raise or hang. The suite's timeout catches the second."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kfc_crash import decoding
from kfc_crash.parser import parse, parse_lines, starts_crash
from kfc_schemas.errors import BadInput
from tests.crash.logs import KASAN, KASAN_TITLE, SYMBOLIZED, WARNING
from tests.crash.test_forms import FORMS
from tests.crash.test_titles import ARCHITECTURES, HEADERS, REMNANTS

SAMPLES = [KASAN, WARNING, SYMBOLIZED, *ARCHITECTURES.values(), *HEADERS, *REMNANTS]
SAMPLES += [text for form in FORMS.values() if isinstance(text := form(WARNING), str)]
KNOWN = st.sampled_from(sorted({line for sample in SAMPLES for line in sample.split("\n")}))
SPLICED = st.builds(lambda a, b, cut, junk: a[:cut] + junk + b[cut:], KNOWN, KNOWN, st.integers(0, 80), st.text())
LOGS = st.lists(st.one_of(KNOWN, SPLICED, st.sampled_from(SAMPLES)), max_size=30).map("\n".join)
patient = settings(deadline=None, max_examples=150)


@patient
@given(LOGS)
def test_any_mix_of_lines_gives_well_formed_reports(log):
    starts_crash(log)
    for report in parse(log):
        assert report.title
        assert "\n" not in report.title
        assert all(stack.frames for stack in report.stacks)
        scores = [suspect.score for suspect in report.suspects]
        assert scores == sorted(scores, reverse=True)
        assert sum(scores) <= 1.000001


@patient
@given(st.binary())
def test_a_crash_is_found_after_any_bytes(junk):
    assert KASAN_TITLE in [report.title for report in parse(b"boot\n" + junk + b"\n\n" + KASAN.encode())]


@pytest.mark.parametrize("start", ["", "BUG: ", "WARNING: ", "WARNING: CPU: 1 PID: 1 at ", "From: ", " f+0x1/0x2 "])
def test_long_repeats_do_not_make_patterns_backtrack(start):
    for unit in ("a", "a/", " ", "> ", "[", "1:", "=", "a+0x1/0x1 ", "<a", "a::", "[ 1.000001]", "_", "(", "text:"):
        line = start + unit * (20_000 // len(unit))
        assert parse(f"{line}\n\n{KASAN}{WARNING.replace('Code:', line)}")


def test_a_json_string_that_never_ends():
    assert parse('{"lines": ["foo+0x1/0x2", ' + '"\\' * 300_000) == []


def test_a_log_is_read_as_a_stream():
    def endless():
        while True:
            yield from KASAN.split("\n")

    assert next(parse_lines(endless())).title == KASAN_TITLE


def test_a_size_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_BYTES", 1 << 20)
    with pytest.raises(BadInput, match="larger than the limit of 1 MiB"):
        list(decoding.read_lines(io.BytesIO(FORMS["gzip"]("quiet\n" * 200_000))))
