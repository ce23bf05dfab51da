from dataclasses import dataclass
from typing import ClassVar

from pydantic import BaseModel

from kfc_text.showing import readable
from kfc_workspace.workspace import Workspace


@dataclass(frozen=True)
class Diff:
    """Show your changes so far: the patch that submit would hand in."""

    name: ClassVar[str] = "diff"
    workspace: Workspace

    class Args(BaseModel, extra="forbid"):
        pass

    async def __call__(self, args: Args) -> str:
        return readable(await self.workspace.diff()) or "The tree is unchanged."
