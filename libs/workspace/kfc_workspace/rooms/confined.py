"""The `local` backend: bubblewrap, with the host's toolchains."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from kfc_runtime.process import Finished, Listener
from kfc_workspace.confine import (
    Disposable,
    Empty,
    Link,
    Mount,
    ReadOnly,
    Writable,
    hidden_paths,
    run_confined,
    system_paths,
)
from kfc_workspace.rooms.room import Room, is_python_environment


class ConfinedRoom(Room):
    async def _run(
        self, argv: Sequence[str], env: Mapping[str, str], timeout: float, on_output: Listener | None
    ) -> Finished:
        return await run_confined(
            argv, mounts=self.mounts(), cwd=self.root, env=env, timeout=timeout, on_output=on_output, limits=self.limits
        )

    def mounts(self) -> dict[str, Mount]:
        environment = self.environment
        mounts: dict[str, Mount] = {p: ReadOnly(Path(p)) for p in environment.toolchains if os.path.exists(p)}
        mounts |= {path: Disposable(Path(path)) for path in environment.caches if os.path.isdir(path)}
        for path in filter(os.path.exists, environment.masked):
            mounts[path] = Empty() if os.path.isdir(path) else ReadOnly(self._empty_file())
        for name, place in self.dependencies():
            writes_caches = place.is_dir() and not is_python_environment(place)
            mounts[f"{self.root}/{name}"] = Disposable(place) if writes_caches else ReadOnly(place)
        return mounts | self._redirection() | {self.root: self.source, self.aside: Writable(self.exchange)}

    def _redirection(self) -> dict[str, Mount]:
        """The path of the user's own folder leads to our tree, since editable installs and scripts have it built in."""
        if self.environment.project is None:
            return {}
        project = Path(self.environment.project)
        if project.is_relative_to(self.root) or not project.is_dir():
            return {}
        shown = [*system_paths(), *map(Path, self.environment.toolchains)]
        is_hidden = any(project.parent.is_relative_to(folder) for folder in hidden_paths())
        if is_hidden or not any(project.is_relative_to(folder) for folder in shown):
            return {str(project): Link(self.root)}
        links = {f"{project}/{name}": Link(f"{self.root}/{name}") for name in os.listdir(project)}
        return {str(project): Empty(), **links}

    def _empty_file(self) -> Path:
        (self.scratch / "empty").touch()
        return self.scratch / "empty"
