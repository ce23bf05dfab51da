"""Turns files' contents into units."""

from collections.abc import Sequence
from typing import NamedTuple

from kfc_trace.assembly import add_assembly
from kfc_trace.cflow import direct_calls
from kfc_trace.outline import Body, outline
from kfc_trace.pointers import add_pointer_uses, is_parameter
from kfc_trace.preprocess import is_register_header, narrow_text
from kfc_trace.units import Draft, How, Key


class Content(NamedTuple):
    data: bytes
    is_assembly: bool

    @classmethod
    def of(cls, path: str, data: bytes) -> "Content":
        return cls(data, path.endswith(".S"))


def extract(contents: Sequence[Content]) -> list[Draft]:
    drafts = [Draft() for _ in contents]
    owners: list[Draft] = []
    bodies: list[Body] = []
    for content, draft in zip(contents, drafts, strict=True):
        if content.is_assembly:
            add_assembly(narrow_text(content.data), draft)
        elif is_register_header(content.data):
            draft.file_under(Key.REGISTER_HEADER, [""])
        else:
            found = outline(narrow_text(content.data), draft)
            add_pointer_uses(found, draft)
            calling = [body for body in found.bodies if "(" in body.text]
            bodies += calling
            owners += [draft] * len(calling)
    for draft, body, calls in zip(owners, bodies, direct_calls(bodies), strict=True):
        if indirect := [call for call in calls if call[0] in body.parameters and is_parameter(call[0], body)]:
            for name, line in indirect:
                draft.use(name, How.PARAMETER_CALL, line, body.owner)
        draft.calls([call for call in calls if call not in indirect] if indirect else calls, body.owner)
    return drafts
