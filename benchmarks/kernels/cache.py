"""Folders that take long to make, and the programs that make them."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

from kfc_runtime.process import run


async def kept(folder: Path, fill: Callable[[Path], Awaitable[None]]) -> Path:
    """`folder`, filled unless an earlier run has. It appears only when complete."""
    if not folder.is_dir():
        partial = folder.with_name("partial")
        await asyncio.to_thread(shutil.rmtree, partial, ignore_errors=True)
        partial.mkdir(parents=True)
        await fill(partial)
        partial.rename(folder)
    return folder


async def command(*argv: str | Path, cwd: Path | None = None) -> str:
    """Run with `nice`, since another case may be building."""
    done = await run(["nice", *argv], cwd=cwd)
    if not done.ok:
        raise RuntimeError(f"{argv[0]} failed:\n{done.text}")
    return done.text
