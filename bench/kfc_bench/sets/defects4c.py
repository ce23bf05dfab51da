"""The bugs of a clone of Defects4C."""

import difflib
from functools import partial
from pathlib import Path

from kfc.arguments import Project
from kfc_bench.defects4c import recipes, scripts
from kfc_bench.defects4c.project import find_image, materialise, root_at
from kfc_bench.sets.common import Listed, Listing, require_out_of_sight, snapshot, stored
from kfc_bus.service import Blobs
from kfc_schemas.bench import BenchBug
from kfc_schemas.errors import BadInput
from kfc_schemas.spec import Cutoff


def listing(path: Path | None, image: str | None) -> Listing:
    root = root_at(path)
    require_out_of_sight(root)
    entries = recipes.entries(root)
    return {entry.id: Listed(partial(_fetch, root, entry, image), partial(_check, root, entry)) for entry in entries}


def _check(root: Path, entry: recipes.Entry) -> None:
    """Which tools and libraries a recipe needs shows only when it runs."""
    scripts.files(_recipe(root, entry))


def _recipe(root: Path, entry: recipes.Entry) -> recipes.Recipe:
    if not entry.commit:
        raise BadInput("its recipe names no commit")
    recipe = recipes.find(root, entry.project, entry.commit)
    if not scripts.test_ids(recipe):
        raise BadInput("its recipe names no test")
    return recipe


async def _fetch(root: Path, entry: recipes.Entry, image: str | None, blobs: Blobs) -> BenchBug:
    commit = _recipe(root, entry).commit_after
    bug = await materialise(entry.project, commit, root)
    files = Project(test_ids=bug.test_ids, image=image or await find_image(bug.alias)).read()
    files.cutoff = Cutoff(excluded_fixes=(commit,))
    before, after = (_lines(folder / bug.source_file) for folder in (bug.folder, bug.fixed_folder))
    old_name, new_name = (f"{side}/{bug.source_file}".encode() for side in "ab")
    diff = b"".join(difflib.diff_bytes(difflib.unified_diff, before, after, old_name, new_name))
    return await stored(blobs, await snapshot(bug.folder), files, entry.kind or "unlabelled", diff)


def _lines(file: Path) -> list[bytes]:
    """The diff is read, never applied, so line ends do not matter."""
    return [line + b"\n" for line in file.read_bytes().splitlines()] if file.is_file() else []
