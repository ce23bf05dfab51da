"""`python -m benchmarks.suspect_atlas TREE` rewrites libs/crash's atlas from a Linux tree. The one in use is 6.12's."""

import gzip
import json
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from posixpath import dirname, split

from kfc_crash.atlas import ATLAS_FILE, File, Folder

_LEFT_OUT = re.compile(r"(?:tools|scripts|samples|Documentation)/|arch/(?!x86/|arm64/)")
_CALL = re.compile(rb"[a-z_][a-z0-9_]{3,}(?=\()")
_PUBLIC_FUNCTION = re.compile(rb"\n(?!static)(?:[a-zA-Z_][^\n(;=]*[ *])?(\w+)\([^;{]*\n\{")
_USERS_OF_SYSTEM_CALLS = 30
_LARGEST = 12


def survey(sources: Mapping[str, bytes]) -> dict[str, Folder]:
    homes = defaultdict(set)
    for path, code in sources.items():
        for name in _PUBLIC_FUNCTION.findall(code):
            homes[name].add(path)
    users = defaultdict(set)
    for path, code in sources.items():
        for name in set(_CALL.findall(code)) & homes.keys():
            # A name that is defined all over says nothing about which is meant.
            for home in homes[name] if len(homes[name]) <= 2 else ():
                users[home].add(dirname(path))
    folders: dict[str, dict[str, File]] = defaultdict(dict)
    for path, code in sorted(sources.items(), key=lambda pair: (-pair[1].count(b"\n"), pair[0])):
        folder, name = split(path)
        callers = len(users[path] - {folder}) + _USERS_OF_SYSTEM_CALLS * (b"SYSCALL_DEFINE" in code)
        folders[folder][name] = File(round(code.count(b"\n") / 100), code.count(b"\nEXPORT_SYMBOL"), callers)
    return {name: _folder(files) for name, files in sorted(folders.items())}


def _folder(files: dict[str, File]) -> Folder:
    kept = {
        name: list(file)
        for place, (name, file) in enumerate(files.items())
        if place < _LARGEST or file.hundreds_of_lines > 6 or file.users > 1
    }
    return Folder(len(files), max(file.users for file in files.values()), kept)


if __name__ == "__main__":
    tree = Path(sys.argv[1])
    paths = (str(path.relative_to(tree)) for path in tree.rglob("*.c"))
    atlas = survey({path: (tree / path).read_bytes() for path in paths if not _LEFT_OUT.match(path)})
    ATLAS_FILE.write_bytes(gzip.compress(json.dumps(atlas, separators=(",", ":")).encode(), mtime=0))
