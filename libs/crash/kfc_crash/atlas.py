"""What Linux's source says about its files, for reports that come without a tree."""

import gzip
import json
import math
from functools import cache, lru_cache
from pathlib import Path
from posixpath import dirname, split
from typing import NamedTuple

ATLAS_FILE = Path(__file__).with_name("atlas.json.gz")
"""`python -m benchmarks.suspect_atlas` makes it. It leaves out small files that few others call."""

_MOST_USERS = 400


class File(NamedTuple):
    hundreds_of_lines: int = 3
    exports: int = 0
    users: int = 0
    """How many other folders call it. Its system calls count as many."""


class Folder(NamedTuple):
    size: int
    """In files."""
    users: int
    """Of its most used file."""
    files: dict[str, list[int]]
    """By name, the largest first."""


@cache
def _text() -> str:
    return gzip.decompress(ATLAS_FILE.read_bytes()).decode()


@lru_cache(maxsize=1 << 12)
def _folder(name: str) -> Folder:
    """Parsing the whole atlas would take longer than reading a report."""
    key = f"{json.dumps(name)}:"
    if name.endswith(".c") or (start := _text().find(f"{key}[")) < 0:
        return Folder(0, 0, {})
    return Folder(*json.JSONDecoder().raw_decode(_text(), start + len(key))[0])


def folder_of(path: str) -> Folder:
    return _folder(dirname(path))


def file_at(path: str) -> File:
    if row := folder_of(path).files.get(split(path)[1]):
        return File(*row)
    return File(users=100 if path.startswith(("include/", "arch/")) else 0)


def particularity(path: str) -> float:
    """From 0, for a file that the whole kernel calls, to 1. Being on every stack is no reason for suspicion."""
    return max(1 - math.log1p(file_at(path).users) / math.log(_MOST_USERS), 0)
