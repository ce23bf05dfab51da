"""A command's arguments, with a Defects4C bug filled in."""

import asyncio
from pathlib import Path
from typing import Any

from kfc_schemas.errors import BadInput
from kfcctl.render.terminal import note

_SHORTCUTS = ("libyang", "fmt")
_ENVIRONMENT = ("environment_backend", "environment_image", "environment_container")


def with_bug(params: dict[str, Any]) -> dict[str, Any]:
    """The tree, and the test ids and image unless they were given. Without a bug, `params` as they are."""
    aliases = [*filter(None, [params["defects4c"]]), *(name for name in _SHORTCUTS if params[name])]
    if not (aliases or params["bug_id"] or params["defects4c_root"]):
        return params
    if len(aliases) != 1 or not params["bug_id"]:
        raise BadInput("a Defects4C bug takes --bug-id and one of --defects4c ALIAS, --libyang and --fmt")
    if params["tree"] != "." or params.get("commit") or params.get("apply") or params.get("apply_flagged"):
        raise BadInput("a Defects4C bug brings its own tree, so it does not go with TREE, --commit or --apply")
    return asyncio.run(_filled(params, aliases[0]))


async def _filled(params: dict[str, Any], alias: str) -> dict[str, Any]:
    from kfc_bench.defects4c.project import find_image, materialise

    root = params["defects4c_root"] and Path(params["defects4c_root"])
    bug = await materialise(alias, params["bug_id"], root)
    filled = params | {"tree": str(bug.folder), "test_id": params["test_id"] or list(bug.test_ids)}
    if all(name in params and not params[name] for name in _ENVIRONMENT):
        filled["environment_image"] = image = await find_image(bug.alias)
        note(f"Using the Defects4C image {image:.19}" if image else "Found no Defects4C image; using local toolchains")
    return filled
