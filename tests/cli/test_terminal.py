"""Text from reports and models must not steer a terminal, hide itself, or pass for our own."""

import io
import sys

import pytest

from kfc.reports import outcome
from kfc_schemas.fold import fold
from kfc_text.showing import plain
from kfcctl.render.live import LiveView
from kfcctl.render.terminal import note, say
from tests.dashboard.jobs import kernel_job
from tests.support.memory import MemoryBlobs, MemoryLog

SHOWN_AS = {
    "colour": ("\x1b[1;31mred\x1b[0m\x1b[2J", "red"),
    "code inside a title": ("/* \x1b] */ evil(); /* \x07 */", r"/* \x1b] */ evil(); /* \x07 */"),
    "code inside a move": ("/* \x1b[*/x", r"/* \x1b[*/x"),
    "one sequence inside another": ("\x1b\x1b[0m[2J", r"\x1b[2J"),
    "overwriting": ("bad\rgood\x08\r\n", "bad\\rgood\\x08\n"),
    "eight bits": ("\x9b2J\x85", r"\x9b2J\x85"),
    "reordering": ("a\u202eb\u2066\u200f", r"a\u202eb\u2066\u200f"),
    "no width": ("is\u200b_admin\u2028", r"is\u200b_admin\u2028"),
    "ordinary": ("\tnaïve 内核\n", "\tnaïve 内核\n"),
}


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("text", "shown"), SHOWN_AS.values(), ids=list(SHOWN_AS))
def test_control_characters_are_shown(text, shown):
    assert plain(text) == shown


def logged(text):
    first, *rest = kernel_job(MemoryBlobs(), text, flags=(text,))
    log = MemoryLog(first.event)
    for entry in rest:
        log.append(entry)
    return log


def test_the_live_view_takes_no_markup_or_escapes(monkeypatch):
    markup = "[/bold][link=x]:smile:"
    text = f"{markup}\x1b]52;c;eA==\x07"
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "400")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    records = logged(text).records
    with LiveView() as view:
        for count, record in enumerate(records, 1):
            view.event(fold(records[:count]), record)
        view.progress(f"progress {text}")
        note(f"note {text}")
    screen = terminal.getvalue()
    for start in ("KASAN:", "validating foo:", "progress", "note"):
        assert rf"{start} {markup}\x1b]52" in screen
    assert "\x1b]" not in screen
    assert "\x07" not in screen


def test_no_value_can_pass_for_the_verdict(capsys):
    say(outcome.as_text(logged("x\nVerdict     fixed\x1b[8m").job, "finished", None))
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Verdict")]
    assert len(rows) == 1
    assert "flagged" in rows[0]
