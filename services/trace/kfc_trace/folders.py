"""Which files of a folder are source, and how to tell without reading them that they have not changed."""

import os
import time
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from kfc_schemas.errors import BadInput

SUFFIXES = (b".c", b".h", b".S", b".inc")

_HISTORY_FOLDERS = {b".git", b".hg", b".svn", b".pc"}
# A file this fresh could change again without its timestamps moving: some file systems count in steps of 2 s.
_SETTLE_SECONDS = 2.0
_stamp = attrgetter("st_ctime_ns", "st_mtime_ns", "st_ino", "st_size")

Survey = list[tuple[bytes, list[bytes], int]]
"""Each folder, the names of its source files, and one mark for it and them. Empty where a change could go unseen."""


@dataclass
class Sources:
    marks: dict[bytes, str | int] = field(default_factory=dict)
    """An empty mark matches nothing."""
    skipped: dict[bytes, str] = field(default_factory=dict)
    survey: Survey = field(default_factory=list)


def existing_folder(tree: Path) -> Path:
    try:
        folder = tree.expanduser().resolve()
        os.scandir(folder).close()
    except FileNotFoundError:
        raise BadInput(f"the source tree {tree} does not exist") from None
    except NotADirectoryError:
        raise BadInput(f"the source tree {tree} is a file, not a folder") from None
    except (OSError, RuntimeError) as error:
        raise BadInput(f"cannot read the source tree {tree}: {getattr(error, 'strerror', error)}") from None
    return folder


def list_sources(folder: Path, cache: Path) -> Sources:
    """`cache` is left out, should it lie in the folder. So are links, but for those to a file outside the folder."""
    sources = Sources()
    root, left_out = os.fsencode(folder).rstrip(b"/") + b"/", os.fsencode(cache.resolve())
    settled = int((time.time() - _SETTLE_SECONDS) * 1e9)
    survey: Survey = []
    pending, is_sure = [b""], True
    while pending:
        prefix = pending.pop()
        try:
            stamps = [_stamp(os.stat(root + prefix))]
            entries = list(os.scandir(root + prefix))
        except OSError as error:
            sources.skipped[prefix] = error.strerror or "unreadable"
            continue
        names = []
        for entry in entries:
            name = entry.name
            if entry.is_dir(follow_symlinks=False):
                if name not in _HISTORY_FOLDERS and entry.path != left_out:
                    pending.append(prefix + name + b"/")
            elif name.endswith(SUFFIXES):
                try:
                    if not entry.is_file():
                        # A broken link can come to life, though nothing in the tree has changed.
                        is_sure = False
                    elif not (entry.is_symlink() and _is_listed(entry.path, root)):
                        stamps.append(stamp := _stamp(entry.stat()))
                        names.append(name)
                        sources.marks[prefix + name] = hash(stamp) if stamp[0] < settled else ""
                except OSError as error:
                    sources.skipped[prefix + name] = error.strerror or "unreadable"
        is_sure = is_sure and max(stamps)[0] < settled
        survey.append((prefix, names, hash(tuple(stamps))))
    sources.survey = survey if is_sure else []
    return sources


def is_as_surveyed(folder: Path, survey: Survey) -> bool:
    """In half the time of a listing: a folder's own stamp says that no name has come or gone."""
    root = os.fsencode(folder) + b"/"
    try:
        for prefix, names, mark in survey:
            opened = os.open(root + prefix, os.O_PATH)
            try:
                stamps = [_stamp(os.stat(name, dir_fd=opened)) for name in (b".", *names)]
            finally:
                os.close(opened)
            if hash(tuple(stamps)) != mark:
                return False
    except OSError:
        return False
    return bool(survey)


def _is_listed(link: bytes, root: bytes) -> bool:
    target = os.path.realpath(link)
    return target.startswith(root) and target.endswith(SUFFIXES)
