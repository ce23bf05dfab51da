"""Which files of a folder are source, and how to tell without reading them that they have not changed."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from kfc_schemas.errors import BadInput

SUFFIXES = (b".c", b".h", b".S", b".inc")

_HISTORY_FOLDERS = {b".git", b".hg", b".svn", b".pc"}
# A file this fresh could change again without its timestamps moving: some file systems count in steps of 2 s.
_SETTLE_SECONDS = 2.0


@dataclass
class Sources:
    marks: dict[bytes, str | int] = field(default_factory=dict)
    """An empty mark matches nothing."""
    skipped: dict[bytes, str] = field(default_factory=dict)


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
    pending = [b""]
    while pending:
        prefix = pending.pop()
        try:
            entries = list(os.scandir(root + prefix))
            opened = os.open(root + prefix, os.O_PATH)
        except OSError as error:
            sources.skipped[prefix] = error.strerror or "unreadable"
            continue
        for entry in entries:
            name = entry.name
            try:
                if entry.is_dir(follow_symlinks=False):
                    if name not in _HISTORY_FOLDERS and entry.path != left_out:
                        pending.append(prefix + name + b"/")
                elif name.endswith(SUFFIXES) and entry.is_file():
                    if entry.is_symlink() and _is_listed(entry.path, root):
                        continue
                    # This is most of a query's time, and the kernel need not walk the whole path for each file.
                    status = os.stat(name, dir_fd=opened)
                    changed = status.st_ctime_ns
                    mark = hash((status.st_ino, status.st_size, status.st_mtime_ns, changed))
                    sources.marks[prefix + name] = mark if changed < settled else ""
            except OSError as error:
                sources.skipped[prefix + name] = error.strerror or "unreadable"
        os.close(opened)
    return sources


def _is_listed(link: bytes, root: bytes) -> bool:
    target = os.path.realpath(link)
    return target.startswith(root) and target.endswith(SUFFIXES)
