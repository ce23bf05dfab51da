"""Runners that count a whole program as one test, and print its output if it fails."""

import re
from collections.abc import Iterator

_BAZEL = re.compile(r"(?ms)^={20} Test output for (\S+):$(.*?)^={80}$")
_AUTOMAKE = re.compile(r"(?m)^(?:FAIL|SKIP|XFAIL|XPASS|ERROR): (\S.*)\n={7,}$")


def after_each(line: re.Pattern[str], name: int, text: str) -> Iterator[tuple[str, str]]:
    """Each test's name, and what stands between its result and the next."""
    found = list(line.finditer(text))
    for this, following in zip(found, [*found[1:], None], strict=False):
        yield this[name], text[this.end() : following.start() if following else None]


def bazel(text: str) -> list[tuple[str, str]]:
    return _BAZEL.findall(text)


def automake(text: str) -> Iterator[tuple[str, str]]:
    for log in text.split("\nTestsuite summary"):
        yield from after_each(_AUTOMAKE, 1, log)
