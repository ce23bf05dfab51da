"""Filling in the templates. Every value is escaped, and control characters in it are shown as their codes."""

import html
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from kfc_crash.parser import parse
from kfc_dashboard.files import file_name
from kfc_dashboard.job_page import fields_of, type_of
from kfc_dashboard.timeline import Bar, Timeline
from kfc_runtime.job_traces import trace_id_of
from kfc_schemas.backports import Row
from kfc_schemas.values import Verdict
from kfc_schemas.wording import cost, counted
from kfc_text.showing import one_line, plain

_UNDECIDED = (Verdict.INCONCLUSIVE, Verdict.NOT_REPRODUCED, Verdict.NO_PATCH, Verdict.CLEANFIX, Verdict.DID_NOT_RUN)


def render(template: str, **values: object) -> str:
    return _environment.get_template(f"{template}.html").render(values)


def warm_up() -> None:
    """Compile the templates and the crash parser's patterns, so that the first visitor does not wait for that."""
    parse("BUG: KASAN: use-after-free in f+0x1/0x2\nCall Trace:\n f+0x1/0x2\n g+0x1/0x2\n")
    for name in _environment.list_templates():
        _environment.get_template(name)


def _tone(verdict: Verdict, flags: tuple[str, ...]) -> str:
    """A flagged patch must not look like a fix."""
    if verdict.passed:
        return "warn" if flags else "good"
    return "neutral" if verdict in _UNDECIDED else "bad"


def _row_tone(row: Row) -> str:
    if row.verdict and (row.is_fixed or row.bug == "affected"):
        return _tone(row.verdict, row.flags) if row.is_fixed else "bad"
    if row.status not in ("finished", "failed"):
        return "busy"
    return "neutral" if row.is_settled else "bad" if row.bug == "affected" else "warn"


def _duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.2g} s" if seconds >= 0.01 else "0 s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "min")) if hours else ((minutes, "min"), (rest, "s"))
    return " ".join(f"{number} {unit}" for number, unit in parts if number)


def _drawn(bars: Sequence[Bar], line: Timeline) -> Markup:
    """A template would take a tenth of a long job's first view for this."""
    thinnest, percent, parts = line.seconds / 500, line.percent, []
    for kind, label, link, asked, started, ended, outcome in bars:
        title = f"{label}, {_duration(ended - started)}{outcome and ', '}{outcome}"
        parts.append(f'<a href="{html.escape(link)}" tabindex="-1"><title>{html.escape(_as_text(title))}</title>')
        if started - asked > thinnest / 4:
            waited = percent(started - asked)
            parts.append(f'<rect class="waiting" x="{percent(asked)}" width="{waited}" y="5" height="4"/>')
        x, width = percent(started), percent(max(ended - started, thinnest))
        parts.append(f'<rect class="bar {kind} {outcome}" x="{x}" width="{width}" height="14" rx="2"/></a>')
    return Markup("".join(parts))


def _as_text(value: Any) -> Any:
    """Nearly every value is printable, and asking is far quicker than `plain`."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return value if value.replace("\n", " ").replace("\t", " ").isprintable() else plain(value)


_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    finalize=_as_text,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {
    "cost": cost,
    "counted": counted,
    "drawn": _drawn,
    "duration": _duration,
    "fields": fields_of,
    "file_name": file_name,
    "moment": lambda at: datetime.fromtimestamp(at, UTC),
    "one_line": one_line,
    "row_tone": _row_tone,
    "thousands": "{:,}".format,
    "tone": _tone,
    "trace_id": lambda job: f"{trace_id_of(job):032x}",
    "type": type_of,
}
