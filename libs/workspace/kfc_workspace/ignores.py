"""A tree's `.gitignore` files."""

import contextlib
import os
import re
from collections.abc import Callable

from pathspec import GitIgnoreSpec

from kfc_text.decoding import as_utf8
from kfc_workspace.files import parents


def has_blanket(gitignore: bytes) -> bool:
    """Debian ends its kernel's `.gitignore` with rules that ignore the whole source, to track only its packaging."""
    return {b"/*", b"!/debian/"} <= set(gitignore.splitlines())


def compile_rules(text: bytes) -> GitIgnoreSpec:
    with contextlib.suppress(UnicodeError):
        text = as_utf8(text)
    lines = text.splitlines()
    if has_blanket(text):
        lines = [line for line in lines if line not in (b"/*", b"!/debian/")]
    usable = []
    for line in map(os.fsdecode, lines):
        # As in git, a malformed pattern matches nothing.
        with contextlib.suppress(ValueError, re.error):
            GitIgnoreSpec.from_lines([line])
            usable.append(line)
    return GitIgnoreSpec.from_lines(usable)


class Ignores:
    def __init__(self, read: Callable[[str], bytes]) -> None:
        """`read` gives a file of the tree, or nothing if there is none."""
        self._read = read
        self._rules: dict[str, GitIgnoreSpec] = {}
        self._folders: dict[str, bool] = {"": False}

    def covers_file(self, path: str) -> bool:
        return self.covers_folder(path.rpartition("/")[0]) or self._matches(path, "")

    def covers_folder(self, path: str) -> bool:
        if path not in self._folders:
            self._folders[path] = self.covers_folder(path.rpartition("/")[0]) or self._matches(path, "/")
        return self._folders[path]

    def _matches(self, path: str, ending: str) -> bool:
        for folder in (*(f"{parent}/" for parent in parents(path)), ""):
            if folder not in self._rules:
                self._rules[folder] = compile_rules(self._read(f"{folder}.gitignore"))
            verdict = self._rules[folder].check_file(path.removeprefix(folder) + ending).include
            if verdict is not None:
                return verdict
        return False
