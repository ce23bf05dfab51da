"""The templates in `prompts/`."""

import json
import re
from typing import Any

import jinja2


def render(name: str, **values: Any) -> str:
    return _environment.get_template(f"{name}.md.j2").render(values).strip()


def _as_data(text: str, kind: str) -> str:
    """Wrap outside text so that nothing in it can close the wrapping."""
    inside = re.sub(r"<(?=\s*/\s*data\b)", "&lt;", text.strip("\n"), flags=re.IGNORECASE)
    return f'<data kind="{kind}">\n{inside}\n</data>'


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("kfc_agent", "prompts"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {"data": _as_data, "compact_json": lambda value: json.dumps(value, separators=(",", ":"))}
