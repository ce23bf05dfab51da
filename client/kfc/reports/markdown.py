"""A job as Markdown, for a CI run's page or a comment on a pull request.

A backslash does not stop a forge from making a link, a mention or an emoji, so all but plain words are set as code.
"""

import re
from itertools import groupby

from kfc.reports import outcome
from kfc_schemas.events import JobFinished
from kfc_schemas.job import Job
from kfc_schemas.project import ProjectEvidence
from kfc_schemas.spec import Repair
from kfc_text.showing import clip, one_line, plain, readable

OPENING = "<!-- kfc -->"

# Forges link a commit's hash, and a ticket such as GH-12.
_PLAIN_WORD = re.compile(r"(?![\w(]*[0-9a-fA-F]{7})\(?(?:[A-Za-z]+(?:['-][A-Za-z]+)*|[0-9][0-9.,]*%?|[=<])\)?[,;:.]?")
# With these, a summary stays near the 65,536 characters that a comment on GitHub may have.
_BLOCK_CHARS = 12_000
_LINE_CHARS = 600
_TESTS_NAMED = 20


def of(job: Job, status: str, patch: bytes | None) -> str:
    chosen = job.chosen
    rows = [row for row in outcome.rows(job, status) if row[0] not in ("Verdict", "Status")]
    parts = ["\n".join(f"- **{label}:** {_inline(value)}" for label, value in rows)]
    if isinstance(evidence := chosen and chosen.outcome.evidence, ProjectEvidence):
        standings = sorted(evidence.targets.items(), key=lambda each: each[1] == "passed")
        parts.append(_listing("Targets", [f"{standing}: {_code(name)}" for name, standing in standings]))
        parts.append(_listing("Regressions", [_code(name) for name in evidence.regressions]))
    parts.append(_folded("The failure", outcome.failure_detail(job)))
    if chosen and patch and isinstance(job.spec.task, Repair):
        parts.append(_folded("The explanation", f"{chosen.patch.subject}\n\n{chosen.patch.explanation}"))
        parts.append(_folded("The patch", readable(patch), "diff"))
    return _page(_heading(job), outcome.reason_of(job, status), *parts)


def of_error(message: str) -> str:
    return _page("no verdict", message)


def _heading(job: Job) -> str:
    if not isinstance(end := job.end, JobFinished):
        return "no verdict"
    state = "not passed" if not end.verdict.passed else "flagged for review" if end.flags else "passed"
    return f"{state} (`{end.verdict}`)"


def _page(heading: str, reason: str, *parts: str) -> str:
    return "\n\n".join(filter(None, [OPENING, f"### KFC: {heading}", f"**Why:** {_inline(reason)}", *parts])) + "\n"


def _listing(heading: str, items: list[str]) -> str:
    more = [f"and {len(items) - _TESTS_NAMED} more"] if len(items) > _TESTS_NAMED else []
    return "\n".join([f"#### {heading}\n", *(f"- {item}" for item in items[:_TESTS_NAMED] + more)]) if items else ""


def _folded(label: str, text: str, language: str = "text") -> str:
    if not (text := plain(clip(text, _BLOCK_CHARS)).strip("\n")):
        return ""
    fence = _fence(text, 3)
    return f"<details><summary>{label}</summary>\n\n{fence}{language}\n{text}\n{fence}\n\n</details>"


def _inline(text: str) -> str:
    runs = groupby(one_line(plain(text), _LINE_CHARS).split(), lambda word: bool(_PLAIN_WORD.fullmatch(word)))
    return " ".join(" ".join(words) if is_plain else _in_prose(" ".join(words)) for is_plain, words in runs)


def _in_prose(text: str) -> str:
    """The sentence's own punctuation stays outside the code."""
    code = text.rstrip(",;")
    code = code.removesuffix(")") if "(" not in code else code
    return _code(code) + text[len(code) :] if code else text


def _code(text: str) -> str:
    text = one_line(plain(text), _LINE_CHARS) or " "
    fence, padding = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{padding}{text}{padding}{fence}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
