"""Filling in the templates. Every value is escaped, and control characters in it are shown as their codes."""

from datetime import UTC, datetime
from pathlib import Path

import jinja2
from markupsafe import Markup

from kfc_dashboard.job_page import fields_of, type_of
from kfc_schemas.values import Verdict
from kfc_schemas.wording import cost, counted
from kfc_text.showing import clip, one_line, plain

_UNDECIDED = (Verdict.INCONCLUSIVE, Verdict.NOT_REPRODUCED, Verdict.NO_PATCH, Verdict.CLEANFIX, Verdict.DID_NOT_RUN)


def render(template: str, **values: object) -> str:
    return _environment.get_template(f"{template}.html").render(values)


def compile_templates() -> None:
    """So that the first visitor does not wait for it."""
    for name in _environment.list_templates():
        _environment.get_template(name)


def _tone(verdict: Verdict, flags: tuple[str, ...]) -> str:
    """A flagged patch must not look like a fix."""
    if verdict.passed:
        return "warn" if flags else "good"
    return "neutral" if verdict in _UNDECIDED else "bad"


def _duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.2g} s" if seconds >= 0.01 else "0 s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "min")) if hours else ((minutes, "min"), (rest, "s"))
    return " ".join(f"{number} {unit}" for number, unit in parts if number)


def _as_text(value: object) -> object:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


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
    "clip": clip,
    "cost": cost,
    "counted": counted,
    "duration": _duration,
    "fields": fields_of,
    "moment": lambda at: datetime.fromtimestamp(at, UTC),
    "one_line": one_line,
    "thousands": "{:,}".format,
    "tone": _tone,
    "type": type_of,
}
