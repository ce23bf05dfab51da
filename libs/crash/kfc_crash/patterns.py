"""Keeping hundreds of patterns cheap. Compiling them all takes longer than reading a report, which needs few."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

# A token, and the repeat that follows it. A repeat after plain text is of its last character alone.
_TOKEN = re.compile(
    r"(?:(?P<text>(?:(?:[^\\.^$*+?{\[()|]|\\\W)(?![*+?{]))+)|(?P<open>\((?:\?(?:P<\w+>|<?[=!]|\w*:))?)"
    r"|\[(?:\\.|[^\]])+\]|\\?.)(?P<repeat>(?:[*+?]|\{[\d,]+\})*)"
)
_ESCAPE = re.compile(r"\\(.)")
_SAYS_NOTHING = ("(?!", "(?<!", "(?i:")
_ANY = ("",)


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


class Sieve:
    """Says which of some patterns could find something in a text, without compiling any."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.words: dict[str, list[int]] = {}
        """The patterns that each is a word of, by index."""
        for index, pattern in enumerate(patterns):
            for word in required_words(pattern):
                self.words.setdefault(word, []).append(index)

    def candidates(self, text: str) -> list[int]:
        return sorted({index for word in filter(text.__contains__, self.words) for index in self.words[word]})


def required_words(pattern: str) -> tuple[str, ...]:
    """Text in which the pattern finds something holds one of these. They are as long as can be, and may be empty."""
    if (plain := pattern.removesuffix(r"\w*")).isidentifier():
        return (plain,)
    return _group(_TOKEN.finditer(pattern))[0]


def _group(tokens: Iterator[re.Match[str]]) -> tuple[tuple[str, ...], str]:
    """The best words of each alternative up to the closing bracket, and the repeat after it."""
    words: tuple[str, ...] = ()
    best: tuple[str, ...] = _ANY
    for token in tokens:
        found: tuple[str, ...] = _ANY
        if text := token["text"]:
            found = (_ESCAPE.sub(lambda escape: escape[1], text) if "\\" in text else text,)
        elif token["open"]:
            inner, repeat = _group(tokens)
            found = _ANY if repeat or token["open"] in _SAYS_NOTHING else inner
        elif token[0] == "|":
            words, best = words + best, _ANY
        elif token[0].startswith(")"):
            return words + best, token["repeat"]
        if min(map(len, found)) > min(map(len, best)):
            best = found
    return words + best, ""
