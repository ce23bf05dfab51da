"""Finding the cases that are most like a crash or a description. The store proposes, and the ranking is made here."""

from dataclasses import dataclass
from operator import mul

from kfc_history.base import Candidate, Store
from kfc_history.cases import Case, same_fix
from kfc_history.cutoff import Screen, day_of
from kfc_history.embedding import NoEmbeddings, Vector
from kfc_history.likeness import Model, Scorer, fitted_model
from kfc_history.signatures import Query, title_of
from kfc_schemas.spec import Cutoff

LEAD = 0.35
"""A match that scores less is too often another bug to be worth an engineer's time."""

_KEYWORDS = 80
_CANDIDATES = 80
_VECTOR_SHARE = 0.5
"""For a description. Between two crashes vectors add nothing that can be measured, so they are not used."""
_UNRELATED = 0.2
"""The cosine between the vectors of two bugs that have nothing in common."""
_NO_CUTOFF = Cutoff()


@dataclass(frozen=True)
class Match:
    case: Case
    score: float
    same_title: bool = False

    @property
    def title(self) -> str:
        return title_of(self.case)

    @property
    def is_lead(self) -> bool:
        """A title counts by itself, since a commit or a mail may quote little else of a crash."""
        return self.score >= LEAD or self.same_title


@dataclass(frozen=True)
class Found:
    matches: list[Match]
    notes: tuple[str, ...] = ()


def search(store: Store, query: Query, count: int, cutoff: Cutoff = _NO_CUTOFF, model: Model | None = None) -> Found:
    scorer = Scorer(query.signature, model or fitted_model())
    vector, notes = None, []
    if query.words and store.embedder:
        try:
            (vector,) = store.embedder.embed([query.words])
        except NoEmbeddings as problem:
            notes.append(str(problem))
    before = day_of(cutoff.before) if cutoff.before else None
    limit = max(_CANDIDATES, count) * (3 if cutoff.excluded_fixes else 1)
    scored = [
        (score, each)
        for each in store.candidates(scorer.keywords(_KEYWORDS), vector, before, limit)
        if (score := round(_as_words(scorer, vector, each) if query.words else scorer.as_crash(each.signature), 4))
    ]
    scored.sort(key=lambda pair: (-pair[0], pair[1].id))
    if not cutoff.excluded_fixes:
        del scored[count:]
    cases = store.get([*(each.id for _, each in scored), *cutoff.excluded_fixes])
    screen = Screen(cutoff, cases.values())
    titles = query.signature.get("title", {}).keys()
    matches = [
        Match(case, score, not titles.isdisjoint(each.signature.get("title", ())))
        for score, each in scored
        if each.id in cases and (case := screen.shown(cases[each.id]))
    ]
    return Found(matches[:count], tuple(notes))


def find_leads(store: Store, query: Query, cutoff: Cutoff = _NO_CUTOFF, model: Model | None = None) -> list[Match]:
    """The matches that are worth a look. Of those that have one fix, the best that has its diff stands for all."""
    kept: list[Match] = []
    for match in search(store, query, _CANDIDATES, cutoff, model).matches:
        twin = next((index for index, other in enumerate(kept) if _same_fixes(match.case, other.case)), None)
        if twin is None and match.is_lead:
            kept.append(match)
        elif twin is not None and match.is_lead and _has_diff(match.case) and not _has_diff(kept[twin].case):
            kept[twin] = match
    return kept


def _as_words(scorer: Scorer, vector: Vector | None, candidate: Candidate) -> float:
    by_keywords = scorer.as_words(candidate.signature)
    if vector is None or candidate.vector is None:
        return by_keywords
    nearness: float = max(sum(map(mul, vector, candidate.vector)) - _UNRELATED, 0) / (1 - _UNRELATED)
    return (1 - _VECTOR_SHARE) * by_keywords + _VECTOR_SHARE * nearness


def _same_fixes(a: Case, b: Case) -> bool:
    return bool(a.fixes) and all(any(same_fix(ours, theirs) for theirs in b.fixes) for ours in a.fixes)


def _has_diff(case: Case) -> bool:
    return any(fix.diff for fix in case.fixes)
