"""Packages of any Debian suite, kept in the benchmark's cache."""

import asyncio
from functools import partial
from pathlib import Path

from benchmarks.figures import Unavailable
from benchmarks.kernels.cache import kept
from kfc_runtime import debian
from kfc_runtime.debian import SUITE as SUITE
from kfc_schemas.errors import InfrastructureError


async def package(cache: Path, name: str, suite: str) -> Path:
    """The folder that holds the package's files."""
    return await kept(cache / "packages" / name, partial(_fetch, name, suite))


async def source_line(suite: str) -> str:
    try:
        return (await asyncio.to_thread(debian.source_lines, suite))[0]
    except InfrastructureError:
        raise Unavailable("its packages can be fetched only on Debian 12") from None


async def _fetch(name: str, suite: str, into: Path) -> None:
    await source_line(suite)
    await asyncio.to_thread(debian.unpack, [name], into, suite=suite)
