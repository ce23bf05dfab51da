"""Built trees to test in. The unpatched build is kept, and a patch builds on it where that is safe."""

import contextlib
import hashlib
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from kfc_runtime.home import Home
from kfc_runtime.locks import locked, try_lock
from kfc_schemas.project import Environment, Plan
from kfc_validator.project import leftovers
from kfc_validator.project.review.paths import C_SOURCE
from kfc_validator.project.systems.scripting import PYTHON_SYSTEMS
from kfc_validator.project.trial import Course, Trial
from kfc_validator.storage import Storage
from kfc_workspace.bases import PROJECTS, base_folder
from kfc_workspace.confine import Overlay
from kfc_workspace.files import remove_tree
from kfc_workspace.layers import Layers
from kfc_workspace.rooms import Room, is_layered, open_room
from kfc_workspace.scan import Change
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import Tree, secrets_of

KEPT_BASES = 8

# These know which files each output was made from. A hand-written Makefile often does not.
_EXACT_SYSTEMS = ("cmake", "meson", "cargo", "go", "bazel", "swiftpm", "dotnet", "gradle")
_COMPILED_SOURCE = (*C_SOURCE, ".rs", ".go", ".swift", ".cs", ".fs", ".java", ".kt")


def digest_of(plan: Plan) -> str:
    return hashlib.sha256(msgspec.json.encode(plan, order="sorted")).hexdigest()


class Builds:
    def __init__(self, home: Home, tree: Tree, environment: Environment, course: Course) -> None:
        self.storage = Storage(home.cache / PROJECTS)
        self.tree = tree
        self._environment = environment
        self.course = course
        self._base = base_folder(self.storage.root, tree.id, digest_of(course.plan), environment.digest)
        self._keeps_base = is_layered(environment) and bool(course.plan.setup or course.plan.build)

    @property
    def has_base(self) -> bool:
        return self._base.is_dir()

    def makes(self, path: str) -> bool:
        """Whether the unpatched build is known to write this file."""
        return os.path.lexists(self._base / path)

    @asynccontextmanager
    async def trial(
        self, changes: Sequence[Change], label: str, purpose: str = "", probe: str = ""
    ) -> AsyncIterator[Trial]:
        """The tree with these changes, built, unless the trial has a `failure`. See `probes` for `probe`."""
        async with AsyncExitStack() as stack:
            if self._keeps_base:
                await stack.enter_async_context(locked(self._base.with_suffix(".use"), shared=True))
            if self._keeps_base and not changes and (failed := await self._build_base(label)):
                yield failed
                return
            on_base = self._keeps_base and self.has_base and self._can_build_on_base(changes)
            plan = self.course.plan
            trial = await stack.enter_async_context(self._built(changes, label, purpose, probe, on_base=on_base))
            if on_base and trial.failure and (trial.failure.step,) != plan.build[-1:]:
                # A step such as `mkdir build` works only once.
                trial = await stack.enter_async_context(self._built(changes, label, purpose, probe, on_base=False))
            if is_layered(self._environment) and not trial.failure:
                trial = await stack.enter_async_context(self._on_top(trial))
            elif not (plan.setup or plan.build):
                # A copy's build holds its own path, so it cannot be moved; the runs then share it.
                trial.fresh = partial(self.trial, changes, label, purpose, probe)
            yield trial

    @asynccontextmanager
    async def _room(self, source: Overlay, folder: Path) -> AsyncIterator[Room]:
        async with open_room(self._environment, source, folder / "room") as room:
            room.hide(await in_thread(secrets_of, self.tree))
            yield room

    @asynccontextmanager
    async def _on_top(self, built: Trial) -> AsyncIterator[Trial]:
        """Tests write to a layer of their own, so that each run can start from the build as it was."""
        layers = (built.room.source.upper, *built.room.source.lowers)
        async with self.storage.scratch() as folder, self._room(Overlay.kept_in(folder, *layers), folder) as room:
            yield replace(built, room=room, fresh=partial(self._on_top, built))

    def _can_build_on_base(self, changes: Sequence[Change]) -> bool:
        """Anything but an edit to compiled source could leave an old output in place."""
        is_exact = self.course.plan.system in _EXACT_SYSTEMS
        return all(
            is_exact and c.old and c.new and c.path.endswith(_COMPILED_SOURCE) and not self.makes(c.path)
            for c in changes
        )

    async def _build_base(self, label: str) -> Trial | None:
        """Returns the trial if it failed."""
        waiting = partial(self.course.work.progress, "waiting for another build of this project")
        async with locked(self._base.with_suffix(".lock"), on_wait=waiting):
            if not self.has_base:
                async with self._built((), label, "", "", on_base=False) as trial:
                    if trial.failure:
                        return trial
                    trial.room.source.upper.rename(self._base)
                await in_thread(self._prune)
        # The cache's cap reads from this which tree the base is of, and when it was last used.
        self._base.with_suffix(".use").write_text(self.tree.id)
        return None

    @asynccontextmanager
    async def _built(
        self, changes: Sequence[Change], label: str, purpose: str, probe: str, *, on_base: bool
    ) -> AsyncIterator[Trial]:
        async with self.storage.scratch() as folder:
            source = Overlay.kept_in(folder, *(self._base,) * on_base, self.tree.path)
            layers = Layers(self.tree.path, source.upper)
            await in_thread(layers.update, {change.path: change.new for change in changes})
            if not on_base and self.course.plan.system not in PYTHON_SYSTEMS:
                await in_thread(leftovers.retire, layers)
            async with self._room(source, folder) as room:
                trial = Trial(self.course, room, label, purpose, used_base=on_base, probe=probe)
                if changes or not on_base:
                    await trial.build()
                yield trial

    def _prune(self) -> None:
        uses = [use for use in self._base.parent.glob("*.use") if use.with_suffix("").is_dir()]
        for use in sorted(uses, key=lambda use: use.stat().st_mtime, reverse=True)[KEPT_BASES:]:
            if lock := try_lock(use):
                with lock, contextlib.suppress(OSError):
                    # Renamed first, so that half of a base is never taken for a whole one.
                    remove_tree(use.with_suffix(".old"))
                    remove_tree(use.with_suffix("").rename(use.with_suffix(".old")))
