"""Keeping the user's old build output, which a snapshot may hold, from standing in for a build."""

import os
import shutil
from pathlib import Path

from kfc_workspace.layers import Layers
from kfc_workspace.objects import FIXED_MTIME
from kfc_workspace.scan import ELF_MAGIC

_CONFIGURED = ("CMakeCache.txt", "meson-private", ".rustc_info.json")
_COMPILED = (".o", ".a", ".so", ".lo", ".la", ".obj", ".class")
_BEFORE_THE_SOURCE = FIXED_MTIME - 86400


def retire(layers: Layers) -> None:
    """Hides build folders, which lead to the live tree, and makes compiled files older than any source."""
    for parent, folders, files in os.walk(layers.lower):
        folder = os.path.relpath(parent, layers.lower)
        marks = [name for name in (*files, *folders) if name in _CONFIGURED]
        is_source = folder == "." or "CMakeLists.txt" in files or "meson.build" in files
        if marks and not is_source and not (layers.upper / folder).exists():
            layers.delete(folder)
            folders.clear()
            continue
        folders[:] = [name for name in folders if name != "node_modules" and "pyvenv.cfg" not in files]
        for name in files:
            path = os.path.normpath(f"{folder}/{name}")
            is_output = name in marks or _is_compiled(f"{parent}/{name}")
            if not is_output or layers.locate(path) != [layers.lower / path]:
                continue
            if name in marks:
                layers.delete(path)
            else:
                (layers.upper / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(layers.lower / path, layers.upper / path)
                os.utime(layers.upper / path, (_BEFORE_THE_SOURCE, _BEFORE_THE_SOURCE))


def _is_compiled(file: str) -> bool:
    if file.endswith(_COMPILED):
        return not Path(file).is_symlink()
    if not os.access(file, os.X_OK) or Path(file).is_symlink():
        return False
    with Path(file).open("rb") as opened:
        return opened.read(len(ELF_MAGIC)) == ELF_MAGIC
