"""Test ids: telling namesakes apart, and finding the results that a user's id means."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

Outcome = Literal["passed", "failed", "skipped"]
"""An error, a crash or a timeout is `failed`. An expected failure, or a disabled test, is `skipped`."""
Result = tuple[str, Outcome]

TAP_COMMENT = re.compile(r"\s+#(?:\s|\w+=|$).*")

_NUMBER = re.compile(r"(?: <\d+>)+$")
_SEPARATOR = re.compile(r"\s*(?:::|[/\\#.$:]| [>\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}-] )\s*")
_PARAMETERS = re.compile(r"(?<=[^\s\[(])(?:[\[(].*[\])]| with data set .*)$", re.DOTALL)
_SCRIPT = re.compile(r"^\S+\.[cm]?[jt]sx?::")
_SUFFIX = re.compile(r"\.py(?=::|$)")
_UNITTEST = re.compile(r"(\w+) \(([\w.]+)\)(?: [\[(].*)?")
_FOLDERS = re.compile(r"^\S*/(?=[^/\s]+\.(?:py|[cm]?[jt]sx?)(?:::|$))")
_MESON = re.compile(r"^(?:\S+ / |(?:\S+ - )?[^\s:]+:(?!:))")


def numbered(results: Iterable[Result]) -> dict[str, Outcome]:
    """Namesakes get ` <2>` and so on, lest one that always fails hide another that starts to."""
    repeats: Counter[str] = Counter()
    tests: dict[str, Outcome] = {}
    for name, outcome in results:
        distinct = name
        while distinct in tests:
            repeats[name] += 1
            distinct = f"{name} <{repeats[name] + 1}>"
        tests[distinct] = outcome
    return tests


def unnumbered(test_id: str) -> str:
    return _NUMBER.sub("", test_id)


def dotted(test_id: str) -> str:
    """unittest prints `name (module.Class.name)`, or before Python 3.11 `name (module.Class)`."""
    if not (found := _UNITTEST.fullmatch(test_id)):
        return test_id
    return found[2] if found[2].endswith(f".{found[1]}") else f"{found[2]}.{found[1]}"


def node_id(name: str) -> str:
    """pytest's form of `package.module.Class.name`, in which the module ends before the first capital."""
    parts = name.split(".")
    first_class = next((index for index, part in enumerate(parts) if index and part[:1].isupper()), len(parts))
    return "::".join(["/".join(parts[:first_class]) + ".py", *parts[first_class:]])


class Wanted:
    """Holds each result that is one of these tests, one of their cases, or a test in such a file, class or group.

    An id may leave out leading parts, such as the package. Runners disagree on separators, so all count alike.
    """

    def __init__(self, test_ids: Iterable[str]) -> None:
        whole = set(test_ids)
        # Node's runner and Mocha do not say which file a test is in.
        self._ids = {True: whole, False: {_SCRIPT.sub("", test_id) for test_id in whole}}
        self._parts = {has_file: set(map(_parts, ids)) for has_file, ids in self._ids.items()}
        self._lengths = {len(parts) for each in self._parts.values() for parts, _ in each if parts}

    def __contains__(self, result_id: str) -> bool:
        has_file, plain = bool(_SCRIPT.match(result_id)), unnumbered(result_id)
        if not self._ids[has_file].isdisjoint((result_id, plain, _SCRIPT.sub("", plain).replace(" > ", " "))):
            return True
        wanted, (found, case) = self._parts[has_file], _parts(plain)
        return any(
            (found[-length:], case) in wanted
            or any((found[start : start + length], "") in wanted for start in range(len(found)))
            for length in self._lengths
        )


def select(test_id: str, tests: Mapping[str, str]) -> dict[str, str]:
    """The results that match. A test with this id, or else this name, shuts out files and groups of that name."""
    exact = [name for name in tests if test_id in (name, unnumbered(name))]
    found = exact or next(filter(None, _near_matches(test_id, tests)), [])
    # Only a bare name can equal a last part. A path means its whole file, whatever the tests in it are called.
    named = [name for name in found if _parts(unnumbered(name))[0][-1:] == (test_id,)]
    return {name: tests[name] for name in named or found}


def meson_name(test_id: str) -> str:
    """Meson prints `project:suite / name`, or in its later versions `suite - project:name`."""
    return _MESON.sub("", test_id)


def _near_matches(test_id: str, tests: Mapping[str, str]) -> Iterator[list[str]]:
    """Best first."""
    for spelling in dict.fromkeys((test_id, dotted(test_id), TAP_COMMENT.sub("", test_id))):
        wanted = Wanted([spelling])
        yield [name for name in tests if name in wanted]
    if (bare := _FOLDERS.sub("", test_id)) != test_id:
        # For runners that name a file without its folder.
        wanted, first = Wanted([bare]), _parts(bare)[0][:1]
        yield [name for name in tests if _parts(name)[0][:1] == first and name in wanted and ".py::" not in name]
    # A hand-written runner may put details after the name, with nothing to mark them off.
    yield [name for name in tests if name.startswith(f"{test_id} ") and tests[name] == "failed"]
    if (own := meson_name(test_id)) != test_id:
        yield [name for name in tests if name != own == meson_name(name)]


def _parts(test_id: str) -> tuple[tuple[str, ...], str]:
    case = found[0] if (found := _PARAMETERS.search(test_id)) else ""
    name = _SUFFIX.sub("", test_id.removesuffix(case))
    return tuple(part for part in _SEPARATOR.split(name) if part), "" if case == "()" else case
