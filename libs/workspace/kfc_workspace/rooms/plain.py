"""The `current` backend: a copy of the tree, and no isolation."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence

from kfc_runtime.limits import DiskGuard, watched
from kfc_runtime.process import Finished, Listener, run
from kfc_workspace.rooms.copies import flatten, write_back
from kfc_workspace.rooms.room import Room, is_python_environment
from kfc_workspace.threads import in_thread

_PRIVATE = re.compile(r"^(KFC_|OPENAI_|OTEL_|GIT_|PYTEST_)|KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)


class PlainRoom(Room):
    async def enter(self) -> None:
        self._written = self.scratch / "src"
        self.root, self.aside = str(self._written), str(self.exchange)
        await in_thread(self._copy)

    def _copy(self) -> None:
        flatten(self.source, self._written)
        for name, place in self.dependencies():
            copy = self._written / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if is_python_environment(place):
                copy.symlink_to(place)
            elif place.is_dir():
                # Through a link, the links of a package workspace would lead to the user's own files.
                shutil.copytree(place, copy, symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy2(place, copy)

    async def keep_changes(self) -> None:
        await in_thread(write_back, self._written, self.source, self.environment.dependencies)

    async def _run(
        self, argv: Sequence[str], env: Mapping[str, str], timeout: float, on_output: Listener | None
    ) -> Finished:
        inherited = {name: value for name, value in os.environ.items() if not _PRIVATE.search(name)}
        ceiling = {"GIT_CEILING_DIRECTORIES": str(self.scratch)}
        running = run(argv, cwd=self.scratch, env={**inherited, **ceiling, **env}, timeout=timeout, on_output=on_output)
        return await watched(running, DiskGuard(self.scratch, self.limits).check)
