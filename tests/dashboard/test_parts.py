import pytest

from kfc_bus.service import blob_of
from kfc_dashboard import files
from kfc_dashboard.job_page import JobPage
from kfc_dashboard.timeline import timeline
from kfc_schemas import events as ev
from kfc_schemas.address import SUBMISSION, Address, Record, end_of, start_of
from tests.dashboard.jobs import CONSOLE
from tests.support.memory import MemoryBlobs, submission


def test_a_diff_is_numbered_by_its_counts_and_hides_nothing():
    patch = (
        b"--- a/q.sql\n+++ b/q.sql\n@@ -7,2 +7,3 @@ f\n--- a comment\n+++ i;\r\n+\xe9\x1b[0m\n\n"
        b"--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+x\n\\ No newline at end of file\n+beyond the count"
    )
    page = JobPage(None, (), {blob_of(patch): patch}, "running", 0)
    assert page.diff_lines(blob_of(patch))[2:] == [
        ("hunk", "@@ -7,2 +7,3 @@ f", None, None),
        ("removed", "--- a comment", 7, None),
        ("added", "+++ i;", None, 7),
        ("added", r"+\xe9\x1b[0m", None, 8),
        ("context", "", 8, 9),
        ("file", "--- /dev/null", None, None),
        ("file", "+++ b/new", None, None),
        ("hunk", "@@ -0,0 +1 @@", None, None),
        ("added", "+x", None, 1),
        ("note", "\\ No newline at end of file", None, None),
        ("added", "+beyond the count", None, None),
    ]


def test_a_timeline_tells_waiting_from_work_and_leaves_out_a_pause():
    check, first, again = (
        Address("model", "endpoint", "e0"),
        *(Address("validator", "baseline", e) for e in ("e0", "e1")),
    )
    happenings = [
        (1000, SUBMISSION, submission(MemoryBlobs())),
        (1001, check, ev.EndpointCheckRequested()),
        (1005, check.reply, ev.EndpointChecked(model="m", seconds=1)),
        (1005, first, ev.BaselineRequested()),
        (1010, end_of(0), ev.JobCancelled()),
        (9000, start_of(1), ev.JobResumed()),
        (9002, again, ev.BaselineRequested()),
    ]
    records = [Record("j", address, event, seq, at) for seq, (at, address, event) in enumerate(happenings, 1)]
    line = timeline(records, now=9010)
    assert {lane: [(b.asked, b.started, b.ended, b.outcome) for b in bars] for lane, bars in line.lanes.items()} == {
        "set-up": [(1, 4, 5, "")],
        "baseline": [(5, 5, 10, "unanswered"), (12, 12, 20, "unanswered")],
    }
    assert (line.seconds, list(line.ticks), line.percent(5)) == (20, [0, 5, 10, 15], "25.000%")
    assert timeline(records[:1], now=None).percent(0) == "0.000%"


@pytest.mark.parametrize(
    ("words", "data", "name"),
    [
        ("net/foo: don't free foo_bar() twice.diff", b"", "j-net-foo-don-t-free-foo_bar-twice.diff"),
        ('../"\r\nSet-Cookie: \u202e.log', b"", "j-Set-Cookie.log"),
        ("修复.diff", b"", "j-object.diff"),
        ("a" * 300 + ".patch", b"", f"j-{'a' * 80}.patch"),
        ("request", b"", "j-request.txt"),
        ("reproducer.c", b"int main;", "j-reproducer.c"),
        ("reproducer.c", b"#!/bin/sh", "j-reproducer.sh"),
        ("reproducer.c", b"\x7fELF", "j-reproducer"),
    ],
)
def test_a_file_gets_a_name_that_is_safe_and_tells_its_kind(words, data, name):
    assert files.saved_as("j", words, data) == name


def test_a_long_console_keeps_what_is_around_its_crash(monkeypatch):
    monkeypatch.setattr(files, "SHOWN_CHARS", 400)
    text = files.text_of("run-1-console.log", CONSOLE)
    assert "BUG: KASAN" in text.crash and "Write of size 4" in text.after
    assert "characters left out" in text.before and text.after.endswith("halted\n")
    assert files.text_of("build.log", CONSOLE).crash == ""
    assert files.text_of("reproducer.c", b"\x7fELF") is None
