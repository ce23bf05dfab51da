"""Reading JSON in which any field may be missing, or hold anything. Compatible servers bend the formats."""

from typing import Any


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in _as_list(value) if isinstance(item, dict)]


def as_string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_text(content: Any) -> str:
    """A string, or the text of its parts."""
    if isinstance(content, str):
        return content
    return "".join(
        as_string(part) or as_string(as_object(part).get("text")) or as_string(as_object(part).get("refusal"))
        for part in _as_list(content)
    )


def number(fields: dict[str, Any], *names: str) -> float | None:
    """Under the first of the names that has a sensible one."""
    for name in names:
        value = fields.get(name)
        if isinstance(value, int | float) and 0 <= value < 1e12:
            return float(value)
    return None


def count(fields: dict[str, Any], *names: str) -> int:
    return int(number(fields, *names) or 0)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if isinstance(value, dict) and value else []
