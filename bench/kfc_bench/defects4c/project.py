"""Materialising a bug: the fixed commit, which has the new tests, with its faulty file put back and no history."""

import asyncio
import contextlib
import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from kfc.progress import listener, note
from kfc_bench.defects4c import recipes, scripts
from kfc_bench.defects4c.recipes import Recipe
from kfc_runtime.home import Home
from kfc_runtime.settings import Settings
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_workspace.files import lstat, scratch_folder
from kfc_workspace.repository import Repository
from kfc_workspace.trees import TreeStore


class Defects4cSettings(Settings):
    defects4c_root: Path = Path("defects4c")


@dataclass(frozen=True)
class Bug:
    folder: Path
    test_ids: tuple[str, ...]
    alias: str
    source_file: str
    fixed_folder: Path
    """The project with its real fix. No job may see it."""


def root_at(path: Path | None) -> Path:
    return Defects4cSettings.load(defects4c_root=path).defects4c_root.expanduser()


async def materialise(alias: str, bug_id: str, root: Path | None) -> Bug:
    root = root_at(root)
    recipe = recipes.find(root, alias, bug_id)
    added = scripts.files(recipe)
    if commands := scripts.downloads(added):
        note(
            f"Note: the recipe of {recipe.alias} downloads ({', '.join(commands)}), and builds have no network. It "
            "builds only if the image or this machine has what it fetches."
        )
    cache = Home.from_settings().cache
    store, origin = TreeStore(cache), await _origin(root, recipe)
    fixed = await store.open(await store.snapshot(origin, recipe.commit_after, listener()))
    before = await store.open(await store.snapshot(origin, recipe.commit_before, listener()))
    if not (before.path / recipe.source_file).is_file():
        raise BadInput(f"the recipe's faulty file is not in the commit {recipe.commit_before:.10}")
    added[recipe.source_file] = (before.path / recipe.source_file).read_bytes()
    # The model may see this path, so it does not name the commit.
    digest = hashlib.sha256(repr((fixed.id, sorted(added.items()))).encode()).hexdigest()
    folder = cache / "defects4c" / f"{recipe.alias}-{digest[:12]}"
    if not await asyncio.to_thread(_is_whole, fixed.path, added, folder):
        await asyncio.to_thread(_assemble, fixed.path, added, folder)
    return Bug(folder, scripts.test_ids(recipe), recipe.alias, recipe.source_file, fixed.path)


async def _origin(root: Path, recipe: Recipe) -> str:
    """A clone that Defects4C has made, if it has both commits; else the project's URL."""
    for base in (root, root.parent):
        for clone in sorted((base / "out_tmp_dirs" / recipe.folder.name).glob("git_repo_dir*/.git")):
            repository = await Repository.around(clone.parent)
            commits = (recipe.commit_after, recipe.commit_before)
            if repository and all([await repository.resolve(commit) for commit in commits]):
                return str(clone.parent)
    return recipe.url


def _is_whole(tree: Path, added: dict[str, bytes], folder: Path) -> bool:
    """A power cut leaves files empty or short."""
    sizes = {str(path.relative_to(tree)): path.lstat().st_size for path in tree.rglob("*") if not path.is_dir()}
    sizes |= {name: len(data) for name, data in added.items()}
    return all((status := lstat(folder / name)) and status.st_size == size for name, size in sizes.items())


def _assemble(tree: Path, added: dict[str, bytes], folder: Path) -> None:
    with scratch_folder(folder.parent / "scratch") as scratch:
        draft = shutil.copytree(tree, scratch / "project", symlinks=True, copy_function=shutil.copy)
        for name, data in added.items():
            path = draft / name
            if path.resolve() != draft.resolve() / name:
                raise BadInput("the project has a symbolic link where the recipe must write a file")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        if folder.is_dir() and not _is_whole(tree, added, folder):
            folder.rename(scratch / "damaged")
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise


async def find_image(alias: str) -> str | None:
    """The image of the project's container. The container itself has the recipes and the fixed commits mounted."""
    import aiodocker

    from kfc_workspace.docker import connect, engine_errors

    try:
        with engine_errors():
            async with connect() as engine:
                for container, image in (
                    (f"my_defects4c_{alias}", f"{alias}/defect4c"),
                    ("my_defects4c", "base/defect4c"),
                ):
                    with contextlib.suppress(aiodocker.DockerError):
                        return str((await engine.containers.get(container))["Image"])
                    with contextlib.suppress(aiodocker.DockerError):
                        return str((await engine.images.inspect(image))["Id"])
    except InfrastructureError:
        pass  # No engine, so no container.
    return None
