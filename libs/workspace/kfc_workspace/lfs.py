"""Files that Git LFS keeps beside a repository, which has only pointers to them. No filter is run."""

import re
from pathlib import Path

from kfc_workspace.repository import Repository

MAX_POINTER_BYTES = 1024
POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*")


async def store_of(repository: Repository, commit: str) -> Path | None:
    """None if the commit does not use LFS."""
    attributes = ":(top,glob)**/.gitattributes"
    if not (await repository.ask("grep", "--quiet", "--fixed-strings", "filter=lfs", commit, "--", attributes)).ok:
        return None
    return repository.common_dir / ((await repository.ask("config", "lfs.storage")).line or "lfs") / "objects"


def place_of(pointer: bytes, store: Path) -> Path | None:
    """None if it is no pointer, or the file has not been fetched."""
    if not (found := POINTER.fullmatch(pointer)):
        return None
    name = found[1].decode()
    place = store / name[:2] / name[2:4] / name
    return place if place.is_file() and place.stat().st_size == int(found[2]) else None
