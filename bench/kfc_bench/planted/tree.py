"""The one kernel tree that holds every bug."""

import asyncio
import hashlib
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from kfc_bench.demo import lab
from kfc_bench.planted import edits
from kfc_bench.planted.catalog import bugs
from kfc_runtime.home import Home
from kfc_runtime.locks import locked
from kfc_runtime.process import run
from kfc_schemas.errors import InfrastructureError
from kfc_text.showing import one_line

CONFIG: Path = lab.Lab.config
"""The demo's, so that the suite's build starts from a copy of the demo's."""


async def prepare(home: Home, progress: Callable[[str], None]) -> Path:
    """Plant the bugs, unless an earlier call has. Never write to the tree: it shares its files with the demo's."""
    demo = (await lab.prepare(home, progress)).tree
    files = planted_files(demo)
    version = hashlib.sha256(repr((demo.name, sorted(files.items()))).encode()).hexdigest()[:12]
    folder = home.cache / "suite"
    tree = folder / f"linux-6.1-{version}"
    async with locked(folder / "lock", on_wait=lambda: progress("waiting for another process to plant the bugs")):
        if not tree.is_dir():
            progress(f"planting {len(bugs())} bugs")
            await copy_with(demo, files, tree)
    return tree


def planted_files(demo: Path) -> dict[str, str]:
    """What turns the demo's tree into the suite's."""
    mended = lab.unplant((demo / lab.BUGGY_FILE).read_text(encoding="utf-8"))
    return {lab.BUGGY_FILE: mended} | edits.edited(demo, (edit for bug in bugs() for edit in bug.edits("plant")))


async def copy_with(source: Path, files: Mapping[str, str], tree: Path) -> None:
    """Hard links, but for `files`. They and their folders keep their dates, which would else give the bugs away."""
    partial = tree.with_name("partial")
    await asyncio.to_thread(shutil.rmtree, partial, ignore_errors=True)
    linked = await run(["cp", "--archive", "--link", source, partial])
    if not linked.ok:
        raise InfrastructureError(f"cannot link the files of {source}: {one_line(linked.text)}")
    for path, text in files.items():
        (partial / path).unlink()
        (partial / path).write_text(text, encoding="utf-8")
        for changed in (Path(path), Path(path).parent):
            shutil.copystat(source / changed, partial / changed)
    partial.rename(tree)
