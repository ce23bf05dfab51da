"""Debian's kernel sources with our bugs in them."""

import hashlib
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from benchmarks.figures import Unavailable
from benchmarks.kernels import debian
from benchmarks.kernels.cache import command, kept
from benchmarks.kernels.cases import Release, bugs_in
from kfc_bench.demo import lab
from kfc_bench.planted import edits
from kfc_bench.planted.tree import copy_with


async def planted(cache: Path, release: Release) -> Path:
    return await edited(cache, release, (edit for bug in bugs_in(release) for edit in bug.plant))


async def edited(cache: Path, release: Release, changes: Iterable[edits.Edit]) -> Path:
    """Never write to the tree: it shares its files with the unpacked source."""
    archive = await _archive(cache, release)
    name = f"linux-{release.version}"
    source = await kept(cache / "sources" / f"{name}-{archive.stat().st_size}", partial(_unpack, archive))
    files = edits.edited(source, changes)
    version = hashlib.sha256(repr((source.name, sorted(files.items()))).encode()).hexdigest()[:12]
    tree = cache / f"{name}-{version}"
    if not tree.is_dir():
        await copy_with(source, files, tree)
    return tree


async def _archive(cache: Path, release: Release) -> Path:
    name = f"linux-source-{release.version}"
    if release.suite:
        return await debian.package(cache, name, release.suite) / "usr/src" / f"{name}.tar.xz"
    if problem := lab.REQUIREMENT.problem():
        raise Unavailable(f"{problem}; run: sudo apt-get install {name}")
    return lab.ARCHIVE


async def _unpack(archive: Path, into: Path) -> None:
    await command("tar", "-xf", archive, "-C", into, "--strip-components=1", "--no-same-owner", "--touch")
