"""What a patch needs of a config, and which of a config's files it may break. Pure, given the tree's files."""

import re
from collections.abc import Collection, Iterator
from posixpath import basename, commonpath

from kfc_validator.kernel.slim.cut import Survey
from kfc_validator.kernel.slim.kconfig import Read
from kfc_workspace.diffs import PatchDoesNotApply, changes

_OPTION = re.compile(r"\bCONFIG_(\w+)")
_DIRECTIVE = re.compile(r"\s*#\s*(if|elif|endif)")
_IDENTIFIER = re.compile(r"[A-Za-z_]\w{3,}")
_USERS_PER_HEADER = 8


def options_for(survey: Survey, read: Read, diff: bytes, have: Collection[str]) -> set[str]:
    """Those of the whole config that get the changed lines built. `have` are on in any case."""
    wanted: set[str] = set()
    for path, numbers, lines in _edits(diff):
        wanted.update(_OPTION.findall("".join(lines)), _conditions(read(path), numbers))
        if not path.endswith(".h"):
            wanted |= survey.guards([path])
        elif users := _users(survey.build.files, read, path, lines):
            wanted |= min((survey.build.files[user] for user in users), key=lambda guards: len(guards - set(have)))
    return {name for name in wanted if survey.options.get(name) == "y"}


def files_to_check(files: Collection[str], read: Read, diff: bytes) -> list[str]:
    """Of the C files `files`: those that the patch changes, and for a header, its likeliest users."""
    found = []
    for path, _, lines in _edits(diff):
        found += [path] if path in files else _users(files, read, path, lines) if path.endswith((".h", ".c")) else []
    return list(dict.fromkeys(found))


def _users(files: Collection[str], read: Read, header: str, lines: list[str]) -> list[str]:
    """Files that include it themselves. First those that share most names with the changed lines, then the nearest."""
    included = re.compile(rf'#\s*include\s*[<"](?:\.\.?/)*([^>"]*{re.escape(basename(header))})[>"]')
    changed = set(_IDENTIFIER.findall("".join(lines)))
    ranked = []
    for path in files:
        text = read(path)
        if basename(header) in text and any(f"/{header}".endswith(f"/{name}") for name in included.findall(text)):
            ranked.append((-sum(name in text for name in changed), -len(commonpath([path, header])), path))
    return [path for *_, path in sorted(ranked)[:_USERS_PER_HEADER]]


def _edits(diff: bytes) -> Iterator[tuple[str, set[int], list[str]]]:
    """For each file: the places of its changes in the old version, and the changed lines."""
    try:
        files = changes(diff) if diff else []
    except PatchDoesNotApply:
        return
    for file in files:
        numbers, lines = set(), []
        for hunk in file:
            number = hunk.source_start
            for line in hunk:
                if line.is_added or line.is_removed:
                    numbers.add(number)
                    lines.append(line.value)
                number += line.is_context or line.is_removed
        if not file.is_removed_file:
            yield file.path, numbers, lines


def _conditions(text: str, numbers: set[int]) -> Iterator[str]:
    """The options in the `#if` lines around these lines."""
    around: list[list[str]] = []
    for number, line in enumerate(text.split("\n"), 1):
        if number in numbers:
            yield from (name for names in around for name in names)
        match (directive := _DIRECTIVE.match(line)) and directive[1]:
            case "if":
                around.append(_OPTION.findall(line))
            case "elif" if around:
                around[-1] += _OPTION.findall(line)
            case "endif":
                del around[-1:]
