"""A Defects4C bug in place of a tree and its tests."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kfc.progress import note
from kfc_schemas.errors import BadInput

if TYPE_CHECKING:
    from kfc_bench.defects4c.project import Bug


async def chosen_bug(aliases: Sequence[str], bug_id: str | None, root: Path | None, *, has_tree: bool) -> "Bug":
    from kfc_bench.defects4c.project import materialise

    if len(aliases) != 1 or not bug_id:
        raise BadInput("a Defects4C bug takes --bug-id and one of --defects4c ALIAS, --libyang and --fmt")
    if has_tree:
        raise BadInput("a Defects4C bug brings its own tree, so it does not go with TREE, --commit or --apply")
    return await materialise(aliases[0], bug_id, root)


async def image_for(bug: "Bug") -> str | None:
    from kfc_bench.defects4c.project import find_image

    image = await find_image(bug.alias)
    note(f"Using the Defects4C image {image:.19}" if image else "Found no Defects4C image; using local toolchains")
    return image


def with_bug(params: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments with the tree, and the test ids and image unless they were given."""
    aliases = [*filter(None, [params["defects4c"]]), *(name for name in ("libyang", "fmt") if params[name])]
    if not (aliases or params["bug_id"] or params["defects4c_root"]):
        return params
    has_tree = params["tree"] != "." or any(map(params.get, ("commit", "apply", "apply_flagged")))
    bug = asyncio.run(chosen_bug(aliases, params["bug_id"], params["defects4c_root"], has_tree=has_tree))
    filled = params | {"tree": str(bug.folder), "test_id": params["test_id"] or list(bug.test_ids)}
    if not any(params.get(f"environment_{name}", True) for name in ("backend", "image", "container")):
        filled["environment_image"] = asyncio.run(image_for(bug))
    return filled
