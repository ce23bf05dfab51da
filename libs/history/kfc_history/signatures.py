"""A report reduced to the terms that tell one bug from another. Addresses, offsets and log prefixes are gone.

Stores keep these, so a change here needs a new `base.FORMAT`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from posixpath import dirname

from kfc_crash.blame import is_helper, trusted
from kfc_crash.decoding import tidy
from kfc_crash.frames import parse_frame
from kfc_crash.guilt import is_shared
from kfc_crash.lines import strip
from kfc_crash.parser import parse_lines
from kfc_crash.report import Report, Stack
from kfc_history.cases import Case

Signature = dict[str, dict[str, float]]
"""By group, each term's strength from 0 to 1. Terms are lower-case letters, digits and underscores."""

INLINED = "inlined"
PROSE = "prose"
"""The group of what people wrote about a case. Only a query in words is compared with it."""
MAX_REPORTS = 3
"""Of one log. The first is the crash; later ones lend their words."""

_MAX_LINES = 600
_LINES_BEFORE = 40
_MAX_WORDS = 400
_MAX_TERM = 80
_WORD = re.compile(r"\b[a-z_][a-z0-9_]{2,}")
_NUMERIC = re.compile(r"[0-9a-f]{6,}|[0-9a-f_]*\d[0-9a-f_]*")
_NOT_IN_TERM = re.compile(r"[^a-z0-9_]+")
_MACHINE = ("Code:", "Hardware name:", "CPU:", "Modules linked in:")
_OBJECT = re.compile(r"cache \S{1,60} of size \d+|located \d+ bytes \w+|in range \[0x0{8}\w+|Workqueue: .*")
# syzbot adds the tree that failed to boot before a title, and the number of a recurrence after it.
_TITLE_EXTRAS = re.compile(r"^\S+ (?:boot|test) error: | \(\d+\)$")
_TITLED_FUNCTION = re.compile(r" in (\w+)$")
_HUNK_HEADING = re.compile(r"^@@ [^@\n]* @@(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Query:
    signature: Signature
    words: str = ""
    """Set when the query is a description and not a crash."""

    @classmethod
    def of_reports(cls, reports: Sequence[Report]) -> "Query":
        return cls(_signature(reports, "", ""))

    @classmethod
    def of_text(cls, text: str, title: str = "") -> "Query":
        reports = _reports_in(text)
        signature = _signature(reports, text, title)
        if reports or title or "stack" in signature:
            return cls(signature)
        words = text.strip()[:1000]
        signature["word"] = dict.fromkeys([*signature.get("word", ()), *_words(words.replace("_", " "))], 1)
        return cls(signature, words)


def signature_of(case: Case) -> Signature:
    reports = _reports_in(case.report)
    signature = _signature(reports, case.report, case.title)
    titles = " ".join([case.title, *(report.title for report in reports[:1])])
    written = [titles, titles.replace("_", " ")]
    for fix in case.fixes:
        written += [fix.subject, *fix.files, *_HUNK_HEADING.findall(fix.diff), fix.message]
    written += [comment.text for comment in case.discussion]
    signature[PROSE] = dict.fromkeys(_words("\n".join(written)), 1)
    return signature


def title_of(case: Case) -> str:
    if case.title:
        return case.title
    return next((report.title for report in _reports_in(case.report)), case.report.strip().partition("\n")[0][:160])


def terms_of(signature: Signature) -> list[str]:
    return list(dict.fromkeys(term for terms in signature.values() for term in terms))


def _reports_in(text: str) -> list[Report]:
    return list(islice(parse_lines(tidy(text).split("\n")), MAX_REPORTS))


def _lines(text: str, start: int) -> list[str]:
    """What a driver printed just before a crash often names the path that led to it."""
    return [strip(0, line).text for line in tidy(text).split("\n")[max(start - _LINES_BEFORE, 0) :][:_MAX_LINES]]


def _signature(reports: Sequence[Report], text: str, title: str) -> Signature:
    if reports:
        found = [*_crash_terms(reports[0]), *_title_terms(title)]
        around = [*_lines(text, reports[0].line), *(line for each in reports[1:] for line in each.text.split("\n"))]
        own = {term for group, term, _ in found if group == "word"}
        found += [("around", word, 1) for word in _said(around) if word not in own]
    else:
        # As in a commit message, which may quote a stack without the line that opens the report.
        lines = _lines(text, 0)
        frames = tuple(printed.frame for line in lines if (printed := parse_frame(line)))
        found = [*_stack_terms(Stack("access", frames)), *_title_terms(title)]
        found += [("word", word, 1) for word in _said([title, *lines])]
        found += [("stack", _term(name), 1) for name in _TITLED_FUNCTION.findall(_TITLE_EXTRAS.sub("", title))]
    signature: Signature = defaultdict(dict)
    for group, term, strength in found:
        signature[group][term] = max(round(strength, 2), signature[group].get(term, 0))
    return dict(signature)


def _crash_terms(report: Report) -> Iterator[tuple[str, str, float]]:
    for stack in report.stacks:
        yield from _stack_terms(stack)
    yield from _title_terms(report.title)
    if report.function and not report.corrupted:
        yield from (("title", _term(f"title {title}"), 0.5) for title in report.alt_titles)
    for suspect in report.suspects if any(frame.file for frame in report.frames) else ():
        if suspect.file:
            yield "suspect", _term(f"file {suspect.file}"), suspect.score**0.5
            yield "suspect", _term(f"folder {dirname(suspect.file)}"), suspect.score**0.5 / 2
    yield from (("object", _term(found), 1) for found in _OBJECT.findall(report.text))
    yield from (("word", word, 1) for word in _said(report.text.split("\n")))


def _title_terms(title: str) -> Iterator[tuple[str, str, float]]:
    if title := _TITLE_EXTRAS.sub("", title.strip()):
        if "corrupted" not in title.split()[-1:]:
            yield "title", _term(f"title {title}"), 1
        yield "kind", _term(f"kind {title.partition(' in ')[0]}"), 1


def _stack_terms(stack: Stack) -> Iterator[tuple[str, str, float]]:
    """A frame counts for less the further it is from where things went wrong."""
    group = {"access": "stack", "other": "other stack"}.get(stack.role, "side stack")
    frames = trusted(stack.frames)[:_MAX_LINES]
    depth = 0
    for frame in frames:
        name = _term(frame.function)
        if frame.inline:
            yield INLINED, name, 0.5 if is_helper(frame.function) else 4 / (4 + depth)
        elif is_helper(frame.function):
            yield "helper", name, 1
        else:
            yield group, name, 1 if stack.role == "other" else 4 / (4 + depth)
            yield "subsystem", f"prefix_{name.strip('_').partition('_')[0]}", 6 / (6 + depth)
            depth += 1
    placed = (each for each in frames if each.file and not is_shared(each.file) and not is_helper(each.function))
    for depth, frame in enumerate(placed):
        yield "file", _term(f"file {frame.file}"), 0.5 + 1 / (2 + depth)
        yield "folder", _term(f"folder {dirname(frame.file or '')}"), 4 / (4 + depth)
        yield "line", _term(f"line {frame.line} {frame.file}"), 4 / (4 + depth)


def _said(lines: Iterable[str]) -> list[str]:
    """The words of a report that are not its frames. Lockdep names a lock before the frame that took it."""
    kept = (
        line.rpartition("}")[0] if "+0x" in line or "[inline]" in line else line
        for line in islice(lines, _MAX_LINES)
        if not line.startswith(_MACHINE)
    )
    return _words("\n".join(kept))


def _words(text: str) -> list[str]:
    distinct = dict.fromkeys(_WORD.findall(text.lower()))
    return [word[:_MAX_TERM] for word in distinct if not _NUMERIC.fullmatch(word)][:_MAX_WORDS]


def _term(text: str) -> str:
    return _NOT_IN_TERM.sub("_", text.lower())[:_MAX_TERM]
