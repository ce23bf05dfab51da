"""TAP, and the `PASS: name` lines of Automake and of hand-written runners."""

import re

from kfc_validator.project.reports.ids import TAP_COMMENT, Result
from kfc_validator.project.reports.report import Counts, Report, after_each, outcome_of

_POINT = re.compile(r"( *)(ok|not ok)(?: +(\d+))?(?: +-)?(?: +(.*))?")
_DIRECTIVE = re.compile(r"(?i)(?:^|\s+)# *(?:skip(?:ped|ping)?|todo)\b.*")
_AUTOMAKE = re.compile(r"(?m)^(PASS|FAIL|SKIP|XFAIL|XPASS|ERROR): (\S.*?)(?: # .*)?$")
_AUTOMAKE_SUMMARY = re.compile(r"(?m)^# (PASS|FAIL|SKIP|XFAIL|XPASS|ERROR): +(\d+)$")
_AUTOMAKE_LOG = re.compile(r"(?ms)^\.\. contents:: :depth: 2$.*?(?=^Testsuite summary|\Z)")
_AUTOMAKE_LOG_START = re.compile(r"(?m)^(?:FAIL|SKIP|XFAIL|XPASS|ERROR): (\S.*)\n={7,}$")
_NAME = r"([A-Za-z_](?:[\w./:-]*\w)?)"
_WORD = r"(PASS|FAIL|SKIP)(?:ED|PED)?"
_PLAIN = re.compile(rf"(?m)^ *(?:\[? *{_WORD} *[]: ] *{_NAME}([: ,].*)?|{_NAME}(?::| \.\.\.+)? +{_WORD}\b.*)$")
_DETAILS = re.compile(r"[:,]\s|\s\s|\s[-#]\s|\s[(\[]|\s(?:expected|wanted|got|took|at line)\b|\s(?:in )?[\d.]+ ?m?s\b")
_TOTAL = re.compile(rf"(?m)^ *{_WORD} *[:=] *(\d+) *$")


def tap(text: str) -> Report:
    """Subtests are indented and come before their parent, whose name they take as a prefix."""
    found: list[tuple[int, Result]] = []
    closing = None
    for line in text.splitlines():
        if closing is not None:
            closing = None if line == closing else closing
        elif line.strip() == "---" and line.startswith(" "):
            closing = line.replace("---", "...")
        elif (point := _POINT.fullmatch(line)) and (point[3] or (point[4] and (" - " in line or not point[1]))):
            _add_point(found, point)
        elif line.startswith("Bail out!"):
            found.append((0, ("Bail out!", "failed")))
    results = [result for _, result in found]
    planned = sum(map(int, re.findall(r"(?m)^1\.\.(\d+)", text)))
    if 0 < len(results) < planned:
        results.append(("the rest of the TAP plan", "failed"))
    # A summary counts the passes too. A lone `# fail 1` is a comment.
    return Report(results, node_counts(text, "#") if re.search(r"(?m)^# pass +\d+$", text) else None)


def _add_point(found: list[tuple[int, Result]], point: re.Match[str]) -> None:
    depth, description = len(point[1]), point[4] or ""
    # A comment may hold a time or a value, and is no part of the name.
    title = TAP_COMMENT.sub("", " " + _DIRECTIVE.sub("", description))
    name = re.sub(r"\\([#\\])", r"\1", title).strip() or point[3] or "unnamed"
    for index in reversed(range(len(found))):
        level, (child, outcome) = found[index]
        if level <= depth:
            break
        found[index] = (depth, (f"{name} > {child}", outcome))
    found.append((depth, (name, "skipped" if _DIRECTIVE.search(description) else outcome_of(point[2]))))


def node_counts(text: str, mark: str) -> Counts | None:
    return Counts.summed(re.findall(rf"(?m)^{mark} (pass|fail|cancelled|skipped|todo) +(\d+)$", text))


def automake(text: str) -> Report:
    # VERBOSE=1 prints the failed tests' logs, with their result lines and the summary once more.
    blocks = re.findall(r"(?ms)^Testsuite summary.*?^# ERROR: +\d+$", text)
    counts = Counts.summed(_AUTOMAKE_SUMMARY.findall("\n".join(blocks)))
    if counts is None:
        return Report()
    lines = _AUTOMAKE.findall(_AUTOMAKE_LOG.sub("", text))
    logs = [log for part in text.split("\nTestsuite summary") for log in after_each(_AUTOMAKE_LOG_START, 1, part)]
    return Report([(name, outcome_of(word)) for word, name in lines], counts, logs=logs)


def plain(text: str) -> Report:
    """`PASS: name`, `[FAIL] name` or `name ... PASSED`, and totals such as `PASSED: 4`."""
    results = [
        (first or _plain_name(name, rest), outcome_of(word or last))
        for word, name, rest, first, last in _PLAIN.findall(text)
    ]
    totals = [(outcome_of(word), number) for word, number in _TOTAL.findall(text)]
    # `PASS: 1`, `PASS: 2` and so on are tests with numbers for names.
    are_totals = "passed" in dict(totals) and len(dict(totals)) == len(totals) > 1
    return Report(results, Counts.summed(totals) if are_totals else None)


def _plain_name(start: str, rest: str) -> str:
    """A name is one identifier, or else words, up to where the details begin."""
    is_word = re.fullmatch(r"[A-Za-z][a-z]*", start) and rest.startswith(" ")
    return start + _DETAILS.split(rest, maxsplit=1)[0].rstrip(" .:") if is_word else start
