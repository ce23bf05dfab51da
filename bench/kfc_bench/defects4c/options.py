"""A Defects4C bug in place of a tree and its tests."""

from collections.abc import Sequence
from pathlib import Path

from kfc.progress import note
from kfc_bench.defects4c.project import Bug, find_image, materialise
from kfc_schemas.errors import BadInput


async def chosen_bug(aliases: Sequence[str], bug_id: str | None, root: Path | None, *, has_tree: bool) -> Bug:
    if len(aliases) != 1 or not bug_id:
        raise BadInput("a Defects4C bug takes --bug-id and one of --defects4c ALIAS, --libyang and --fmt")
    if has_tree:
        raise BadInput("a Defects4C bug brings its own tree, so it does not go with TREE, --commit or --apply")
    return await materialise(aliases[0], bug_id, root)


async def image_for(bug: Bug) -> str | None:
    image = await find_image(bug.alias)
    note(f"Using the Defects4C image {image:.19}" if image else "Found no Defects4C image; using local toolchains")
    return image
