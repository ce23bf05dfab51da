"""Which files of a project name which others, as far as their text shows."""

import os
import posixpath
import re
from functools import cached_property
from pathlib import Path

from kfc_schemas.project import Plan
from kfc_text.decoding import decode
from kfc_validator.project.review import buildfiles, paths

PLAN = "the plan"
"""Stands among the files for the test commands."""

_MAX_FILE_BYTES = 1 << 20
_MAX_BYTES = 128 << 20
_FOREIGN = (".git", "node_modules", "site-packages", "vendor", "third_party")
_IMPORT = r"^[ \t]*(?:#\s*)?(?:import|from|export|require\w*|include|use|using|source|load|mod|\.)(?!\w)"
_PACKAGE_FILES = ("__init__", "index", "mod")
_COMMENT = re.compile(r"(?m)^[ \t]*(?:#(?!\s*include)|//|/?\* ).*")


class Usage:
    """The tree is read at the first question."""

    def __init__(self, root: Path, plan: Plan) -> None:
        self._root = root
        self._plan = plan

    @cached_property
    def texts(self) -> dict[str, str]:
        """Of code and build files, without their comments."""
        steps = (*self._plan.target_test, *self._plan.regression_test)
        found, size = {PLAN: "\n".join(" ".join(step.argv) for step in steps)}, 0
        for parent, folders, names in os.walk(self._root):
            folders[:] = sorted(name for name in folders if name not in _FOREIGN)
            for file in (Path(parent, name) for name in sorted(names)):
                path = str(file.relative_to(self._root))
                is_wanted = paths.is_code(path) or buildfiles.is_build_file(path) or not file.suffix
                if is_wanted and size < _MAX_BYTES and not file.is_symlink() and file.stat().st_size < _MAX_FILE_BYTES:
                    text = decode(file.read_bytes(), "replace").replace("\r\n", "\n")
                    if paths.is_code(path, text) or buildfiles.is_build_file(path):
                        found[path] = _COMMENT.sub("", text)
                        size += len(text)
        return found

    def has(self, path: str) -> bool:
        return os.path.lexists(self._root / path)

    def users(self, path: str, *, is_code: bool) -> list[str]:
        return [user for user, text in self.texts.items() if user != path and names(user, text, path, is_code=is_code)]


def stem_of(path: str) -> str:
    """What other files call it."""
    folder, name = posixpath.split(path)
    stem = posixpath.splitext(name)[0]
    is_package = stem in _PACKAGE_FILES or name.endswith(".go")
    return posixpath.basename(folder) if is_package and folder else stem


def names(user: str, text: str, path: str, *, is_code: bool) -> bool:
    """Whether `text`, which is from the file `user`, refers to the path."""
    folder, name = posixpath.split(path)
    stem, near = stem_of(path), posixpath.basename(folder)
    if not is_code:
        whole = name in text and re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)", text)
        return bool(whole or (near and near in text and _names_folder(text, near)))
    if stem not in text and name not in text:
        return False
    word = rf"(?<![\w-]){re.escape(stem)}(?![\w-])"
    forms = [rf"{_IMPORT}.*{word}", rf"{word}\.(?:h|hh|hpp|o)\b", rf"(?<![\w-]){re.escape(name)}(?![\w-])"]
    forms += [rf"""["'][\w./]*[./]{word}(?:\.\w+)?["']""", rf"-m +[\w.]*{word}"]
    if name.endswith((".java", ".kt", ".scala", ".cs", ".swift", ".php")):
        forms.append(word)
    lines = [line for line in text.splitlines() if stem in line or name in line]
    if paths.TEST_FOLDER.search(path) and posixpath.dirname(user) != folder and not paths.is_test(user):
        # Code that imports its own `helpers` does not thereby use that of the tests.
        lines = [line for line in lines if near in line]
    return bool(re.search("(?m)" + "|".join(forms), "\n".join(lines)))


def _names_folder(text: str, folder: str) -> bool:
    name = re.escape(folder)
    built = rf"""(?:/ *|(?:Path|join|dir\w*|walk|glob)\([^()\n]*(?:\([^()\n]*\)[^()\n]*)?)["'](?:\./)?{name}["']"""
    return bool(re.search(rf"(?<![\w-]){name}/(?:[*$%{{\"'`]|[\w-]*[*$%{{])|{built}", text))
