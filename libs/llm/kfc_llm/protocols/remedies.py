"""Other ways to put the same prompt, when a server objects to its form. Servers' own words guide this, not a list."""

from collections.abc import Iterator

from msgspec.structs import replace

from kfc_llm.problems import NAMES_OTHER_PROTOCOL, Problem, any_of
from kfc_schemas.wire import Wire

_OF_FORM = (Problem.REJECTED, Problem.NO_NATIVE_TOOLS, Problem.NO_ROUTE, Problem.OTHER_PROTOCOL)
_DISPENSABLE = {
    "cache_control": any_of(r"cache_control"),
    "include": any_of(r"['\"`]include\b", r"encrypted content is not supported"),
}
_REASONING_WANTED = any_of(
    r"reasoning[_ ]content.{0,60}(passed back|missing|required)", r"(missing|must include).{0,20}reasoning_content"
)
_REASONING_REFUSED = any_of(
    r"reasoning_(content|details)|thinking_blocks|extra_content",
    r"['\"`.]reasoning['\"`:]",
    r"encrypted[_ ]content",
    r"\brs_\w+",
    r"(invalid|corrupt).{0,20}signature",
)


def remedies(problem: Problem, wording: str, wire: Wire, *, may_switch: bool) -> Iterator[Wire]:
    """The least change first. One that leaves the request as it was is of no use, and the caller skips it."""
    if problem not in _OF_FORM:
        return
    for name, naming in _DISPENSABLE.items():
        if naming.search(wording):
            yield replace(wire, declined=(*wire.declined, name))
    if _REASONING_WANTED.search(wording):
        yield replace(wire, reasoning="padded")
    elif _REASONING_REFUSED.search(wording):
        yield replace(wire, reasoning="withheld")
    is_misdirected = wire.protocol == "chat" and NAMES_OTHER_PROTOCOL.search(wording)
    if may_switch and (is_misdirected or problem is Problem.NO_ROUTE):
        yield replace(wire, protocol="responses" if wire.protocol == "chat" else "chat")
