"""Finding the crash reports in a log. No input makes these functions raise."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from kfc_crash import facts
from kfc_crash.blame import culprit
from kfc_crash.damage import damage
from kfc_crash.decoding import decode, tidy
from kfc_crash.documents import unpack
from kfc_crash.frames import parse_frame, symbol_at
from kfc_crash.guilt import guilty_file
from kfc_crash.lines import Line, kernel_lines, strip
from kfc_crash.patterns import compiled
from kfc_crash.report import Frame, Report, Stack
from kfc_crash.rules import ON_PURPOSE, STACK_TRACE, Blame, Place, match_header, notices
from kfc_crash.segments import Segment, segments
from kfc_crash.stacks import split_stacks
from kfc_crash.suspects import rank

_MAX_TITLE = 160
_ADDRESS = re.compile(r"\b(?:0x[0-9a-f]+|(?=[a-f]{0,16}\d)[0-9a-f]{8,})\b")
_NUMBER = re.compile(r"(?<![A-Za-z_\d])\d+\b|(?<=[a-z])\d{7,}\b")
_NAMES_A_FUNCTION = re.compile(
    r"(?: in:?|:\d+(?: at)?|WARNING: at|, at:|caller is|ENDBR:) (?:\[<[0-9a-f]+>\] )?(?=[\w.]+\+0x)"
)
_WORKQUEUE = re.compile(r"process_(?:one_work|scheduled_works)$")
_START_AND_END = (Place.FIRST, Place.LATE)
_HEADER_LINES = 24
_MAX_NOTICE_LINES = 100_000


def starts_crash(line: str) -> bool:
    """Whether this console line shows that the kernel has crashed."""
    header = match_header(strip(0, tidy(line)).text)
    return header is not None and not header[0].needs_stack


def parse(text: str | bytes) -> list[Report]:
    """Bytes go through `decode`, which refuses damaged gzip data and sizes past its limit."""
    return list(parse_lines((tidy(text) if isinstance(text, str) else decode(text)).split("\n")))


def parse_lines(lines: Iterable[str]) -> Iterator[Report]:
    """Several lines may come as one string."""
    return map(_report, segments(kernel_lines(unpack(lines))))


def crashes_or_notices(lines: Iterable[str]) -> Iterator[Report]:
    """A log without a crash gives what else a person would want to see in it: other stacks, and a lack of memory."""
    kept: list[Line] = []
    has_crash = False

    def keeping() -> Iterator[Line]:
        for line in kernel_lines(unpack(lines)):
            if not has_crash and len(kept) < _MAX_NOTICE_LINES:
                kept.append(line)
            yield line

    for segment in segments(keeping()):
        has_crash = True
        yield _report(segment)
    previous = None
    for segment in () if has_crash else segments(kept, notices()):
        rule = segment.rule
        # A lone address is something that a driver has printed.
        is_stray = rule.title == STACK_TRACE and segment.calls < 2
        # The OOM killer lists every task before it names the one that it kills.
        is_its_end = previous and previous.title == rule.title and (previous.place, rule.place) == _START_AND_END
        if rule.title and not is_stray and not is_its_end:
            yield _report(segment)
        previous = rule


def with_stacks(report: Report, stacks: tuple[Stack, ...]) -> Report:
    """Put in stacks whose frames have gained files or lines, and judge again where to look."""
    if report.not_a_bug:
        return replace(report, stacks=stacks)
    report = replace(report, stacks=stacks, guilty_file=guilty_file(stacks, report.text))
    return replace(report, suspects=rank(report))


def _report(segment: Segment) -> Report:
    rule = segment.rule
    text = "\n".join([*segment.before, *segment.lines]).strip("\n")
    # A symbolizer repeats the header for each inlined function, and puts the real one last.
    header = next((each for each in segment.lines if "[inline]" not in each), segment.start.text)
    site = next(_named_in([header]), None)
    if segment.headless and (printed := parse_frame(segment.start.text)):
        site = printed.frame
    stacks = split_stacks(segment.lines, segment.frames, site, stall=rule.kind == "rcu-stall")
    names = _blamed(segment, stacks, site)
    titles = _titles(segment, text, names or ["corrupted"])
    kernel, taint, task = facts.machine(text)
    not_a_bug = _cause_outside(segment, names)
    report = Report(
        title=titles[0],
        alt_titles=tuple(titles[1:]),
        kind=rule.kind,
        text=text,
        function=names[0] if names and not not_a_bug else None,
        facts=facts.telling_lines(segment.before, segment.start.text if segment.headless else header, segment.lines),
        damage=damage(segment, site, blamed=bool(names) or "{fn}" not in rule.title),
        taint=taint,
        out_of_tree_modules=facts.out_of_tree_modules(text),
        kernel=kernel,
        task=task,
        line=segment.start.number,
        not_a_bug=not_a_bug,
    )
    return with_stacks(report, stacks)


def _cause_outside(segment: Segment, names: list[str]) -> str | None:
    # Old kernels obey SysRq by following a NULL pointer.
    if "sysrq_handle_crash" in names:
        return ON_PURPOSE
    # A screen often shows only a panic's last line, which repeats its first.
    repeated = match_header(segment.start.text.partition("---[ end ")[2])
    return (repeated[0] if repeated else segment.rule).not_a_bug


def _blamed(segment: Segment, stacks: tuple[Stack, ...], site: Frame | None) -> list[str]:
    rule = segment.rule
    # A work item's lock is held by the workqueue on its behalf, so only the stack says whose it is.
    named = tuple(each for each in _named_in(segment.lines[:_HEADER_LINES]) if not _WORKQUEUE.match(each.function))
    sources = [stack.frames for stack in stacks if rule.stack and stack.heading.startswith(rule.stack)][:1]
    sources += [stack.frames for stack in stacks if stack.role == "access"]
    sources.insert(0 if rule.blame is Blame.LOCK_HOLDER else len(sources), named)
    # The header is right about the innermost function even when the stack has lost it.
    if site and rule.blame is Blame.CALLER:
        sources.insert(0, (site,))
    return next((names for frames in sources if (names := culprit(rule, frames))), [])


def _named_in(lines: list[str]) -> Iterator[Frame]:
    for text in lines:
        if "+0x" in text and (place := _NAMES_A_FUNCTION.search(text)) and (frame := symbol_at(text, place.end())):
            yield frame


def _titles(segment: Segment, text: str, names: list[str]) -> list[str]:
    rule = segment.rule
    fields = segment.header.groupdict("")
    if rule.detail and (detail := compiled(rule.detail).search(text)):
        fields |= detail.groupdict("")
    if "what" in fields:
        fields["what"] = _NUMBER.sub("NUM", _ADDRESS.sub("ADDR", fields["what"]))
    if "where" in fields:
        fields["where"] = re.sub(r"\.\S+", "", fields["where"])
    titles = (
        " ".join(template.format_map(defaultdict(str, fields, fn=name)).split())[:_MAX_TITLE]
        for template in (rule.title, rule.alt)
        for name in names
        # That two reports are both unreadable does not make them one bug.
        if template and (name != "corrupted" or template is rule.title)
    )
    return list(dict.fromkeys(titles))
