"""Whether an edit to a build file could change which tests run, or what they check."""

import configparser
import json
import posixpath
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

Edit = Literal["none", "build", "tests"]
"""`none` only adds source files, libraries or tests."""

_CALLS = re.compile(r"(^|/)(CMakeLists\.txt|[^/]+\.cmake(\.in)?|meson\.build|meson(_options\.txt|\.options))$")
_RULES = re.compile(r"(^|/)((GNUm|M|m)akefile(\.\w+)?|[^/]+\.(mk|ninja)|configure(\.ac|\.in)?)$")
_OTHERS = re.compile(
    r"(^|/)(pom\.xml|[^/]+\.(gradle(\.kts)?|\w\wproj|props|targets|bzl|bazel)|BUILD|Package\.swift|Gemfile|go\.(mod|work))$"
)
_SETTINGS = re.compile(r"(^|/)(pyproject\.toml|Cargo\.toml|setup\.cfg|tox\.ini|package\.json|composer\.json)$")
_PACKAGING = re.compile(r"(^|/)(setup\.py|MANIFEST\.in|Dockerfile)$")
_TEST_RULE = re.compile(r"(?mi)^[^\s:=#.]*(?:test|check)[^:=\n]*[:=].*(?:\n\t.*)*")
_TEST_SETTING = re.compile(r'(?mi)"[\w:-]*test[\w:-]*" *: *".*')
_SETTINGS_OF_TESTS = re.compile(r"test|^(scripts|jest|mocha|ava|lib|profile|features|workspace|autoload-dev)$")

_ORDINARY_CALL = re.compile(
    r"(?i)(add_(library|executable|definitions|compile_\w+)|target_(sources|link_libraries|\w+_directories|compile_\w+)"
    r"|(include|link)_(directories|libraries)|find_(package|library)|project|cmake_minimum_required|set|list|option"
    r"|install|message|(\w+ *\+?= *)?(\w+\.)?(\w*library|executable|files|dependency|declare_dependency))\s*\("
    r"|\w+ *\+?= *\["
)
_NEW_TEST = re.compile(r"(?i)(add_test|test)\s*\(")
# An assignment, a rule's prerequisites, or a plain compilation.
_ORDINARY_RULE = re.compile(
    r"\w+\s*[:+?]?=|[^\s:=.][^:=]*:(?!=)[^;]*$|\s+(\$[({](CC|CXX|AR)[)}]|cc|gcc|g\+\+|c\+\+|clang(\+\+)?|ar) [^;|&`]*$"
)
_SOURCE = re.compile(r"[\w./${}-]+\.(c|cc|cpp|cxx|h|hpp|o|a)|-l\w+|-I\S+|-pthread|m|PRIVATE|PUBLIC|target_\w+")
_TELLING = re.compile(
    r"(?i)test|check|debug|release|saniti|assert|expect|skip|main$|main=|exit|abort|wrap|^-include|^-imacros|^-Wl"
    r"|shell|makeflags|launcher|emulator|^CMAKE_(?!(C|CXX)_(FLAGS|STANDARD))|^(CC|CXX|true|echo)$|^-D[a-z_]*(?-i:[a-z])"
)
_WORD = re.compile(r"""[^\s(),\[\]'":]+""")
_CALL_PIECE = re.compile(r"""#[^\n]*|"(?:\\.|[^"\\])*"|'[^'\n]*'|[^#"'()\[\]\n]+|.|\n""")


def is_build_file(path: str) -> bool:
    return any(kind.search(path) for kind in (_SETTINGS, _CALLS, _RULES, _OTHERS, _PACKAGING))


def test_commands(path: str, text: str) -> str:
    """The parts of a build file that run tests."""
    if _CALLS.search(path):
        return "\n".join(filter(_NEW_TEST.match, _calls(text)))
    return "\n".join((_TEST_RULE if _RULES.search(path) else _TEST_SETTING).findall(text.replace("\\\n", " ")))


def classify(path: str, old: str, new: str) -> Edit | None:
    """None for a file that is no build file."""
    if _SETTINGS.search(path):
        return "none" if _test_settings(path, old) == _test_settings(path, new) else "tests"
    if _CALLS.search(path):
        return _compare(list(_calls(old)), list(_calls(new)), _ORDINARY_CALL)
    if _RULES.search(path):
        return _compare(_rules(old), _rules(new), _ORDINARY_RULE) if old else "tests"
    if _OTHERS.search(path):
        changed = set(old.splitlines()) ^ set(new.splitlines())
        return "tests" if re.search(r"(?i)test|skip|exclude|ignore|assert|replace", "\n".join(changed)) else "build"
    return None


def _compare(old: list[str], new: list[str], ordinary: re.Pattern[str]) -> Edit:
    removed = list((Counter(old) - Counter(new)).elements())
    added = list((Counter(new) - Counter(old)).elements())
    if [each for each in old if each not in removed] != [each for each in new if each not in added]:
        return "tests"
    if not removed:
        added = [each for each in added if not (_NEW_TEST.match(each) or each.lower().startswith("add_executable"))]
    if not all(map(ordinary.match, (*removed, *added))):
        return "tests"
    gone, come = (Counter(_WORD.findall(" ".join(group))) for group in (removed, added))
    lost, gained = list(gone - come), list(come - gone)
    # A new statement that links a test with something has to name the test.
    linked = {
        word for each in added if re.match(r"target_(link|sources|include)", each) for word in _WORD.findall(each)[1:2]
    }
    gained = [word for word in gained if word not in linked]
    if any(map(_TELLING.search, (*lost, *gained))) or _moves_tests(removed, added):
        return "tests"
    return "none" if not lost and all(map(_SOURCE.fullmatch, gained)) else "build"


def _moves_tests(removed: list[str], added: list[str]) -> bool:
    """Whether something other than an addition is done to a statement about tests, as when two swap their sources."""
    about_tests = [_without_values(each) for each in removed if re.search(r"(?i)test|check", each)]
    kept = list(map(_without_values, added))
    return any(not any(words <= other for other in kept) for words in about_tests)


def _without_values(statement: str) -> set[str]:
    return {word.partition("=")[0] for word in _WORD.findall(statement)}


def _calls(text: str) -> Iterator[str]:
    statement, depth = "", 0
    for piece in _CALL_PIECE.findall(re.sub(r"(?s)#\[(=*)\[.*?\]\1\]", "", text) + "\n"):
        depth += (piece in ("(", "[")) - (piece in (")", "]"))
        statement += "" if piece.startswith("#") else piece
        if piece == "\n" and depth <= 0:
            yield from filter(None, [" ".join(statement.split())])
            statement, depth = "", 0
    yield from filter(None, [statement])


def _rules(text: str) -> list[str]:
    lines = (re.sub(r"^\s*#.*", "", line).rstrip() for line in text.replace("\\\n", " ").splitlines())
    return [line for line in lines if line]


def _test_settings(path: str, text: str) -> Any:
    try:
        if path.endswith((".cfg", ".ini")):
            parser = configparser.RawConfigParser()
            parser.read_string(text)
            tables: Any = {name: dict(section) for name, section in parser.items()}
        else:
            tables = json.loads(text or "{}") if path.endswith(".json") else tomllib.loads(text)
        if posixpath.basename(path) == "pyproject.toml":
            tables = tables.get("tool", {})
        elif posixpath.basename(path) == "Cargo.toml":
            tables = {**tables, **tables.get("package", {})}
        return {name: table for name, table in tables.items() if _SETTINGS_OF_TESTS.search(name)}
    except (ValueError, AttributeError, TypeError, configparser.Error):
        return text
