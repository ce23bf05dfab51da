"""Serving tools. A tool is one small class: a `name`, a docstring for the model, `Args`, and `__call__`."""

import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from kfc_bus.service import Blobs
from kfc_runtime.keys import own_mask
from kfc_runtime.process import Capture
from kfc_schemas.errors import BadCall
from kfc_schemas.events import ToolCall, ToolResult
from kfc_schemas.sizes import MAX_OUTPUT_CHARS as MAX_OUTPUT_CHARS
from kfc_schemas.values import ToolSpec
from kfc_text.showing import clip

_MARK_CHARS = 50
"""For the words that say what was left out."""

ArgsT = TypeVar("ArgsT", bound=BaseModel)


@dataclass(frozen=True)
class Output:
    """For a tool that has more to report than text."""

    text: str
    error: bool = False
    timed_out: bool = False


class Tool(Protocol):
    name: ClassVar[str]

    @property
    def Args(self) -> type[BaseModel]: ...

    async def __call__(self, args: Any) -> str | Output: ...


def describe(name: str, description: str | None, args: type[BaseModel]) -> ToolSpec:
    schema = args.model_json_schema()
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)
    return ToolSpec(name=name, description=inspect.cleandoc(description or ""), parameters=schema)


def specs_of(tools: Sequence[Tool]) -> tuple[ToolSpec, ...]:
    return tuple(describe(tool.name, tool.__doc__, tool.Args) for tool in tools)


def parse_arguments(name: str, model: type[ArgsT], arguments: str) -> ArgsT:
    try:
        return model.model_validate_json(arguments.strip() or "{}")
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, p['loc'])) or 'arguments'}: {p['msg']}" for p in error.errors())
        raise BadCall(f"Bad arguments for {name}. {problems}. It takes: {', '.join(model.model_fields)}.") from None


async def run_tool(tools: Sequence[Tool], call: ToolCall, blobs: Blobs, hidden: Iterable[bytes] = ()) -> ToolResult:
    """A `BadCall` becomes an error result for the model. Any other exception is our fault, and propagates."""
    try:
        tool = next((tool for tool in tools if tool.name == call.name), None)
        if tool is None:
            raise BadCall(f"The tool {call.name} is not available for this job.")
        answer = await tool(parse_arguments(tool.name, tool.Args, call.arguments))
    except BadCall as mistake:
        answer = Output(str(mistake), error=True)
    output = Output(answer) if isinstance(answer, str) else answer
    text = own_mask().plus(hidden).text(output.text)
    clipped = len(text) > MAX_OUTPUT_CHARS
    return ToolResult(
        attempt=call.attempt,
        step=call.step,
        index=call.index,
        output=clip(text, MAX_OUTPUT_CHARS - _MARK_CHARS) if clipped else text,
        error=output.error,
        timed_out=output.timed_out,
        full_output=await blobs.put(_storable(text)) if clipped else None,
    )


def _storable(text: str) -> bytes:
    """As text, a byte that is not UTF-8 takes four."""
    capture = Capture()
    capture.add(text.encode(errors="backslashreplace"))
    return capture.value()
