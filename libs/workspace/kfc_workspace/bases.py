"""A project's unpatched build, which the validator keeps as a layer over the tree and the model's shell borrows."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from kfc_runtime.locks import locked
from kfc_workspace.confine import Overlay
from kfc_workspace.scan import FOLDER_MARKS

PROJECTS = "projects"
"""In the cache."""


def base_folder(root: Path, tree_id: str, plan_digest: str, environment_digest: str) -> Path:
    return root / "bases" / hashlib.sha256(f"{tree_id} {plan_digest} {environment_digest}".encode()).hexdigest()[:32]


@asynccontextmanager
async def on_base(source: Overlay, base: Path) -> AsyncIterator[Overlay]:
    """Gives `source` itself where this machine has no such build, or where building on it would litter the diff."""
    if not base.is_dir() or _has_unmarked_output(base):
        yield source
        return
    async with locked(base.with_suffix(".use"), shared=True):
        *above, tree = source.lowers
        yield Overlay((*above, base, tree), source.upper, source.work) if base.is_dir() else source


def _has_unmarked_output(base: Path) -> bool:
    """A diff leaves out a build folder by a mark in it, which would then be missing from the upper layer."""
    marks = (path for depth in ("*", "*/*") for mark in FOLDER_MARKS for path in base.glob(f"{depth}/{mark}"))
    return any(not path.relative_to(base).parts[0].startswith(".kfc-") for path in marks)
