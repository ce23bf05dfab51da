"""Tool calls written as text, for models and servers that have no native ones."""

import json
import re
from collections.abc import Iterator
from typing import Any

from kfc_schemas.events import ModelReplied
from kfc_schemas.values import Call

SHELLS = ("bash", "sh", "shell")
JSON_FENCES = ("json", "tool_call", "tool", "")

_OPENING = re.compile(r"<tool_call>|<think>|(?P<fence>```+)[ \t]*(?P<language>[\w+-]*)[ \t]*(?:\n|(?=\{))")
_BARE_CALL = re.compile(r'\A\s*\[?\{|^\{\s*"(?:name|tool)"', re.MULTILINE)
_NAME = re.compile(r'"(?:name|tool)"\s*:\s*"([^"]*)"')
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_XML_FUNCTION = re.compile(r"\s*<function=([^<>\s]+)>")
_XML_PARAMETER = re.compile(r"<parameter=([^<>\s]+)>\n?(.*?)\n?</parameter>", re.DOTALL)


def written_as_text(reply: ModelReplied) -> bool:
    """Whether a model's reply has its calls in its text. A native call always has an id in the log."""
    return bool(reply.calls) and not reply.calls[0].id


def write_call(name: str, arguments: dict[str, Any]) -> str:
    return f"```json\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n```"


def read_calls(text: str, *, truncated: bool = False) -> tuple[Call, ...]:
    """Beside an explicit call, a shell block is taken for an illustration."""
    explicit, commands = [], []
    for kind, body, closed in _blocks(_after_reasoning(text.replace("\r\n", "\n"))):
        if kind in SHELLS and closed and body.strip():
            commands.append(Call(name="bash", arguments=json.dumps({"command": body}, ensure_ascii=False)))
        elif (kind == "<tool_call>" or kind in JSON_FENCES) and (closed or not truncated):
            explicit += _explicit(body, tagged=kind == "<tool_call>")
    return tuple(explicit or commands)


def _after_reasoning(text: str) -> str:
    """Some chat templates write the opening `<think>` themselves."""
    thought, closing, rest = text.partition("</think>")
    return rest if closing and "<tool_call>" not in thought.partition("<think>")[0] else text


def _blocks(text: str) -> Iterator[tuple[str, str, bool]]:
    """Each block's kind and body, and whether it was closed. Bare JSON counts as an open block."""
    bare = _BARE_CALL.search(text)
    if bare and not _OPENING.search(text, 0, bare.start()):
        yield "json", text[bare.start() :], False
        return
    position = 0
    while opening := _OPENING.search(text, position):
        if fence := opening["fence"]:
            kind = opening["language"].lower()
            end = rf"(?:\n|(?<=\n))[ \t]*{fence}`*[ \t]*$" + (rf"|(?<=\}}){fence}$" if kind in JSON_FENCES else "")
        else:
            kind, end = opening[0], opening[0].replace("<", "</")
        closing = re.compile(end, re.MULTILINE).search(text, opening.end())
        yield kind, text[opening.end() : closing.start() if closing else None], closing is not None
        position = closing.end() if closing else len(text)


def _explicit(body: str, *, tagged: bool) -> list[Call]:
    if function := _XML_FUNCTION.match(body):
        return [Call(name=function[1], arguments=json.dumps(dict(_XML_PARAMETER.findall(body)), ensure_ascii=False))]
    if values := list(_leading_values(body)):
        return [call for value in values if (call := _call(value))]
    name = _NAME.search(body)
    return [Call(name=name[1] if name else "", arguments=body.strip() or "{")] if name or tagged else []


def _leading_values(text: str) -> Iterator[Any]:
    """The JSON values that the text starts with, and the items of a list."""
    # Models put real tabs and newlines in strings, and what they mean by it is plain.
    decoder = json.JSONDecoder(strict=False)
    while text := text.lstrip():
        try:
            value, end = decoder.raw_decode(text)
        except (ValueError, RecursionError):
            return
        yield from value if isinstance(value, list) else [value]
        text = text[end:]


def _call(value: Any) -> Call | None:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict) or not isinstance(name := value.get("name", value.get("tool")), str):
        return None
    flat = {key: item for key, item in value.items() if key not in ("name", "tool")}
    arguments = next((value[key] for key in _ARGUMENT_KEYS if key in value), flat)
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments or {}, ensure_ascii=False)
    return Call(name=name, arguments=arguments)
