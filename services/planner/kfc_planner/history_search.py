import asyncio
from dataclasses import dataclass
from typing import ClassVar

from pydantic import BaseModel, Field

from kfc_history.search import Match, search
from kfc_history.signatures import Query
from kfc_history.store import Store
from kfc_planner.accounts import account
from kfc_schemas.spec import Cutoff
from kfc_text.showing import one_line

_ACCOUNTS_CHARS = 9000
_WEAKEST = 0.2
"""Lower than for the plan: the model chose the query, and sees the scores."""


@dataclass(frozen=True)
class HistorySearch:
    """Search past kernel bugs with their fixes and discussion. A match is a lead to check, not an answer."""

    name: ClassVar[str] = "history_search"
    store: Store
    cutoff: Cutoff

    class Args(BaseModel, extra="forbid"):
        query: str = Field(min_length=1, max_length=50_000, description="Function names, a description or a report.")
        limit: int = Field(default=4, ge=1, le=10, description="The fewer the cases, the more is shown of each.")

    async def __call__(self, args: Args) -> str:
        found = await asyncio.to_thread(lambda: search(self.store, Query.of_text(args.query), args.limit, self.cutoff))
        matches = [match for match in found.matches if match.score >= _WEAKEST]
        shown = [_shown(match, _ACCOUNTS_CHARS // len(matches)) for match in matches]
        return "\n\n".join([*(shown or ["No past case matches."]), *(f"[{note}]" for note in found.notes)])


def _shown(match: Match, chars: int) -> str:
    heading = one_line(f"Case {match.case.id}, likeness {match.score:.2f}: {match.title}")
    return f"{heading}\n{account(match.case, chars)}"
