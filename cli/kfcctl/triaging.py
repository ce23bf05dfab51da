"""What `kfcctl triage` does. A file that cannot be read is named, and does not stop the others."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from kfc.debug_info import DebugInfo, read_dump
from kfc.precedents import Precedents
from kfc_crash.definitions import Tree
from kfc_crash.dumps.formats import format_of
from kfc_crash.dumps.values import Overview
from kfc_crash.grouping import Bugs
from kfc_crash.parser import parse
from kfc_crash.report import Report
from kfc_crash.sources import STANDARD_INPUT, Source, sources
from kfc_schemas.errors import BadInput
from kfcctl import exits
from kfcctl.render.dump import dump_summary
from kfcctl.render.terminal import note, say
from kfcctl.render.triage import summary

_BATCH = 200
"""Reports for each search of the tree."""
_SEARCHED_BUGS = 3

Finding = tuple[Source, Report | BadInput | Overview | None]
"""A source yields its reports, and then what ended it: an error, the rest of a dump, or nothing."""


def run(paths: list[Path], tree_root: Path | None, vmlinux: Path | None, *, full: bool, as_json: bool) -> int:
    if not paths and sys.stdin.isatty():
        raise BadInput("name a log, or pipe one in: dmesg | kfcctl triage")
    tree = Tree(tree_root) if tree_root else None
    logs = [source for path in paths or [STANDARD_INPUT] for source in sources(path)]
    debug_info = DebugInfo(vmlinux) if vmlinux else None
    # Of a dump it is more telling that its version differs.
    if debug_info and not any(format_of(log.path) for log in logs):
        debug_info.vmlinux.require_debug_info()
    findings = _findings(logs, debug_info)
    if tree:
        findings = _resolved(findings, tree)
    with closing(Precedents()) as precedents:
        if as_json:
            failures = _print_json(findings, precedents)
        else:
            failures = _print_summary(findings, precedents, full=full, searched=bool(tree or vmlinux))
    return exits.BAD_INPUT if failures else exits.DONE


def _findings(logs: list[Source], debug_info: DebugInfo | None) -> Iterator[Finding]:
    for log in logs:
        try:
            dump = read_dump(log.path, debug_info) if log.path != STANDARD_INPUT and format_of(log.path) else None
            reports = parse(dump.dmesg) if dump else log.reports()
            for report in _symbolized(reports, debug_info) if debug_info else reports:
                yield log, report
        except BadInput as error:
            note(f"kfcctl: {log.path}: {error}")
            yield log, error
        else:
            yield log, dump


def _symbolized(reports: Iterable[Report], debug_info: DebugInfo) -> Iterator[Report]:
    """A log may span several kernels. The reports of the others stay raw, and the first of them is the error."""
    mismatch = None
    for report in reports:
        try:
            yield debug_info.symbolize(report)
        except BadInput as error:
            mismatch = mismatch or error
            yield report
    if mismatch:
        raise mismatch


def _resolved(findings: Iterator[Finding], tree: Tree) -> Iterator[Finding]:
    while batch := list(islice(findings, _BATCH)):
        reports = iter(tree.resolve([each for _, each in batch if isinstance(each, Report)]))
        yield from ((log, next(reports) if isinstance(each, Report) else each) for log, each in batch)


def _print_json(findings: Iterator[Finding], precedents: Precedents) -> int:
    """Each line is written piece by piece, as a log may hold more reports than fit in memory."""
    failures = 0
    started = False
    for log, finding in findings:
        if not started:
            sys.stdout.write(f'{{"file": {json.dumps(str(log.path))}, "reports": [')
        if isinstance(finding, Report):
            sys.stdout.write((", " if started else "") + json.dumps(_as_json(finding) | precedents.fields(finding)))
        elif isinstance(finding, Overview):
            print(f'], "dump": {json.dumps(asdict(finding))}}}', flush=True)
        else:
            failures += finding is not None
            print(f'], "error": {json.dumps(str(finding))}}}' if finding else "]}", flush=True)
        started = isinstance(finding, Report)
    return failures


def _as_json(report: Report) -> dict[str, Any]:
    fields = asdict(report)
    del fields["text"]
    return {"title": report.title, "key": report.key, "corrupted": report.corrupted} | fields


def _print_summary(findings: Iterator[Finding], precedents: Precedents, *, full: bool, searched: bool) -> int:
    bugs = Bugs()
    read, failures = [], 0
    dumps: list[str] = []
    for log, finding in findings:
        if isinstance(finding, Report):
            bugs.add(str(log.path), finding)
        elif isinstance(finding, BadInput):
            failures += 1
        else:
            read.append(str(log.path))
            dumps += ["\n".join(dump_summary(str(log.path), finding, full=full))] if finding else []
    if read or bugs.found:
        say("\n".join(summary(bugs, read, full=full, searched=searched)))
    commonest = sorted(bugs.found, key=lambda bug: -len(bug.files))[: None if full else _SEARCHED_BUGS]
    for line in precedents.lines(bug.example for bug in commonest):
        say(line)
    if dumps:
        say("\n\n".join(dumps))
    return failures
