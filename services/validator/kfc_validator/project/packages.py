"""Packages that are installed for a project, and keeping Python's imports on the snapshot."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from kfc_workspace.layers import MOUNT_POINT
from kfc_workspace.rooms.room import is_python_environment

_INSTALLED = re.compile(r"node_modules|vendor|bundle|\.yarn|\.pnp\..*js|__pypackages__|.+\.egg-info|_version\.py")
_ENVIRONMENT_HOLDERS = (".tox", ".nox", ".direnv", ".pixi")
_MAX_DEPTH = 4


def dependencies_in(project: Path, snapshot: Path, folder: str = "") -> Iterator[str]:
    """What the user's folder has and the snapshot lacks. Other ignored files may be secrets or old build output."""
    try:
        names = sorted(os.listdir(project / folder))
    except OSError:
        return
    for name in names:
        path = folder + name
        if not os.path.lexists(snapshot / path):
            if _INSTALLED.fullmatch(name) or name in _ENVIRONMENT_HOLDERS or is_python_environment(project / path):
                yield path
        elif path.count("/") < _MAX_DEPTH and (snapshot / path).is_dir() and not (snapshot / path).is_symlink():
            yield from dependencies_in(project, snapshot, f"{path}/")


def own_environment(project: Path, program: str = "python3") -> Path | None:
    """The `bin` folder of a virtualenv in the project that has this program."""
    folders = (project / name for name in (".venv", "venv", "env"))
    return next((f / "bin" for f in folders if is_python_environment(f) and (f / "bin" / program).is_file()), None)


def site_packages(search: Iterable[Path]) -> list[Path]:
    """Those of the first Python on the search path."""
    folder = next((folder for folder in search if os.path.exists(folder / "python3")), None)
    return sorted(folder.parent.glob("lib/python3*/site-packages")) if folder else []


def editable_installs(sites: Iterable[Path]) -> Iterator[tuple[Path, Path]]:
    """Each folder of source, with the folder that must be on Python's path for it to be imported."""
    for site in sites:
        for file in sorted(site.glob("*.pth")):
            lines = file.read_text(errors="replace").splitlines()
            yield from ((Path(line), Path(line)) for line in lines if line.startswith("/"))
        for file in sorted([*site.glob("__editable__*.py"), *site.glob("_editable_impl_*.py")]):
            for name, place in re.findall(r"'(\w+)'[:,] '(/[^']+)'", file.read_text(errors="replace")):
                source = Path(place.removesuffix("/__init__.py"))
                yield source if source.exists() else source.with_name(f"{name}.py"), source.parent


def holds_modules(source: Path) -> bool:
    """A tree can bring a virtualenv whose `.pth` files name any folder of the user's."""
    patterns = (f"{'*/' * depth}*.{suffix}" for depth in range(_MAX_DEPTH) for suffix in ("py", "so"))
    return source.suffix == ".py" or any(any(source.glob(pattern)) for pattern in patterns)


def source_roots(snapshot: Path) -> list[str]:
    """These come before any installed copy of the project, which a patch would not reach."""
    roots = []
    if any((snapshot / name).is_file() for name in ("pyproject.toml", "setup.py", "setup.cfg")):
        roots.append(MOUNT_POINT)
    source = snapshot / "src"
    if not (source / "__init__.py").exists() and (any(source.glob("*.py")) or any(source.glob("*/__init__.py"))):
        roots.append(f"{MOUNT_POINT}/src")
    return roots
