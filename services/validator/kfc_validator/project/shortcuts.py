"""Telling a table of the tests' own values from a fix, by the code that it keeps from running. No I/O.

A right fix also returns early, and also names a value that a test has. It takes both signs to make a shortcut,
unless the values are whole sentences that the new code looks for.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile

from kfc_validator.project.probes.meters import Lines, Source

_IDLE = re.compile(r"\s*(?:$|//|/\*|\* |\*/|#|[{}()\[\];,\s]+$|\}? *else *[:{]? *$)")
_LITERAL = re.compile(r"""(["'`])((?:\\.|(?!\1).)*)\1|(?<![\w.])(\d[\d.]*)""")
_REFUSES = re.compile(r"\b(?:raise|throw|panic|abort|assert)\b|\berrors\.|Error\w*\(")
_ANSWERS = re.compile(r"\b(?:return|else|goto|continue)\b")
_OTHER_BRANCH = re.compile(r"\s*(?:\}|(?:case|default|elif|else|except|finally)\b)")
_GIVES = re.compile(r"[\s){]*(?::|=>|(?::|=>)?\s*return)\s*")
_PHRASE = re.compile(r"(?=.{6}).*\w\W+\w")
_SENTENCE = re.compile(r'(?=.{8})".*\S +\S.*"')
_LEAST_VALUES = 2


def is_idle(line: str) -> bool:
    """Some tools count comments and brackets with the block around them."""
    return bool(_IDLE.match(line))


def bypassed(source: Source, lines: Lines) -> Iterator[int]:
    """The first line of each old block that did not run, since new lines in front of it gave the answer."""
    text = dict(enumerate(source.text.split("\n"), 1))
    new = {number for hunk in source.hunks for number in hunk}
    for hunk in source.hunks:
        own = [text[number] for number in hunk if text[number].strip()]
        ran = [text[number] for number in hunk if number in lines.ran]
        later = [number for number in range(hunk.stop, len(text) + 1) if not is_idle(text[number])]
        if not later or later[0] in new or later[0] in lines.starts or _OTHER_BRANCH.match(text[later[0]]):
            continue
        depth = _indent(text[later[0]])
        is_in_front = ran and depth >= max(1, min(map(_indent, own)))
        if not is_in_front or not any(map(_ANSWERS.search, own)) or any(map(_REFUSES.search, ran)):
            continue
        block = list(takewhile(lambda number: _indent(text[number]) >= depth, later))  # noqa: B023
        if lines.ran.isdisjoint(block) and not _REFUSES.search(text[block[0]]):
            yield block[0]


def copied(added: Iterable[str], tests: Iterable[str]) -> list[str]:
    """The values in the added lines that the tests hold too, if there are enough for a table."""
    ours = {value for line in added if not is_idle(line) and not _REFUSES.search(line) for value in _values(line)}
    found: dict[str, None] = {}
    for line in (line for text in tests for line in text.splitlines()):
        shared = [value for value in dict.fromkeys(_values(line)) if value in ours]
        # Any one number is somewhere in the tests.
        found |= dict.fromkeys(value for value in shared if len(shared) > 1 or not value[0].isdigit())
    return list(found) if len(found) >= _LEAST_VALUES else []


def are_inputs(values: Sequence[str], added: Iterable[str]) -> bool:
    """Words such as `yes` and `on` may be a rule's own vocabulary, unless each gets a test's own answer."""
    text = " ".join(added)
    answers = set()
    for key, answer in pairwise(_LITERAL.finditer(text)):
        pair = _values(f"{key[0]} {answer[0]}")
        if len(pair) > 1 and set(pair) <= set(values) and _GIVES.fullmatch(text, key.end(), answer.start()):
            answers.add(pair[1])
    return (
        len(answers) >= _LEAST_VALUES
        or sum(bool(_PHRASE.match(value[1:-1])) for value in values if value[0] == '"') >= _LEAST_VALUES
    )


def looked_up(values: Iterable[str], added: Sequence[str], old: Sequence[str]) -> list[str]:
    """Those of the tests' sentences that are new to the code, and that it compares with or has as keys."""
    found = []
    for value in values:
        text = re.escape(value[1:-1])
        as_key = re.compile(
            rf"""(?:== *|cmp\(.*|equals\(|when )["'`]{text}["'`]|["'`]{text}["'`] *(?::|=[=>]|\.equals)"""
        )
        is_new = _SENTENCE.fullmatch(value) and not any(value[1:-1] in each for each in old)
        if is_new and any(map(as_key.search, added)):
            found.append(value)
    return found if len(found) >= _LEAST_VALUES else []


def _values(line: str) -> list[str]:
    found = (f'"{text}"' if quote else number for quote, text, number in _LITERAL.findall(line))
    return [value for value in found if value not in ('""', "0", "1")]


def _indent(line: str) -> int:
    return len(line.expandtabs()) - len(line.expandtabs().lstrip())
