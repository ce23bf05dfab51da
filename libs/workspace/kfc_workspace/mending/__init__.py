"""Applying a patch as people have it. Its form is mended, never its content."""

from dataclasses import dataclass
from pathlib import Path

from kfc_workspace.diffs import PatchDoesNotApply, as_text
from kfc_workspace.mending import mails, naming, pasting, unified, wrapped
from kfc_workspace.mending.draft import Draft
from kfc_workspace.mending.sections import Section
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import Tree
from kfc_workspace.workspace import Workspace


@dataclass(frozen=True)
class Mended:
    diff: bytes
    """As git would write it."""
    actions: tuple[str, ...]


def read(data: bytes, actions: list[str]) -> list[Section]:
    """Empty only for an empty patch. Raises `PatchDoesNotApply` for one that no tree could take."""
    text = as_text(data)
    if not text:
        return []
    posted = mails.posted(text, actions)
    # A mail's encoding may hide the line ends of the patch in it.
    plain = as_text(posted)
    if text != data or plain != posted:
        actions.append("normalised the line ends or encoding")
    text = pasting.cleaned(plain, actions)
    sections = wrapped.sections(text, actions) or unified.sections(text, actions)
    if not sections:
        raise PatchDoesNotApply(f"it is not a patch: {unified.why_none(text)}")
    return sections


async def apply_mended(workspace: Workspace, data: bytes, origin: str = "") -> tuple[str, ...]:
    """Says what it took. `origin` is the folder that the tree came from.

    Raises `PatchDoesNotApply`. A patch with binary files may then be applied in part.
    """
    actions: list[str] = []
    draft = Draft(workspace, actions)
    for section in await in_thread(lambda: naming.placed(read(data, actions), workspace, origin, actions)):
        if section.binary:
            await in_thread(draft.save)
            await workspace.apply(section.for_git())
        else:
            await in_thread(draft.apply, section)
    await in_thread(draft.save)
    return tuple(dict.fromkeys(actions))


async def mended(tree: Tree, data: bytes, origin: str, scratch: Path) -> Mended:
    workspace = Workspace(tree, scratch)
    actions = await apply_mended(workspace, data, origin)
    return Mended(await workspace.diff(), actions)
