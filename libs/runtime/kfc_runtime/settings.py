"""Settings come from a flag, then the environment, then the user's settings file, then the default."""

import contextlib
import io
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from kfc_runtime.settings_file import IN_FORCE, Assignments, is_there, settings_file
from kfc_schemas.errors import BadInput


class Settings(BaseModel):
    """Base of each part's settings. The field `foo_bar` is read from `KFC_FOO_BAR`."""

    model_config = ConfigDict(frozen=True, validate_default=True)

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """A flag that is None was not given."""
        found = dict(assignments())
        values = {}
        for name, field in cls.model_fields.items():
            key = str(field.validation_alias or name)
            if flags.get(name) is not None:
                values[key] = flags[name]
            elif value := found.get(_variable_of(key)):
                values[key] = value
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = _variable_of(str(problem["loc"][0]) if problem["loc"] else "")
            raise BadInput(f"the setting {name} is not valid: {problem['msg']}") from None


def _variable_of(key: str) -> str:
    return key if key.isupper() else f"KFC_{key.upper()}"


def assignments(overrides: Mapping[str, object] | None = None) -> Assignments:
    """Those that are `in_force`, or else those of the file and the environment as they are now."""
    found = IN_FORCE.get()
    if found is None:
        # Listing names is quicker than listing items, and this runs for each event that is logged.
        ours = [name for name in os.environ if name.upper().startswith(("KFC_", "OPENAI_", "OTEL_"))]
        both = (*_in_file().items(), *((name, os.environ[name]) for name in ours))
        found = tuple((name.upper(), value) for name, value in both if value)
    given = (overrides or {}).items()
    return (*found, *((name.upper(), str(value)) for name, value in given if value is not None))


@contextlib.contextmanager
def in_force(settings: Assignments) -> Iterator[None]:
    """Within the block, and in the tasks that it starts, these are the only settings."""
    token = IN_FORCE.set(settings)
    try:
        yield
    finally:
        IN_FORCE.reset(token)


def _in_file() -> dict[str, str | None]:
    if not is_there(file := settings_file()):
        return {}
    from dotenv import dotenv_values

    from kfc_text.decoding import decode

    try:
        return dotenv_values(stream=io.StringIO(decode(file.read_bytes(), "surrogateescape"), newline=None))
    except (OSError, UnicodeDecodeError) as error:
        raise BadInput(f"cannot read {file}: {getattr(error, 'strerror', error)}") from None


def unread_settings() -> str | None:
    """Many programs read the current folder's `.env`, so a user may count on that."""
    file = Path(".env")
    with contextlib.suppress(OSError):
        if is_there(file) and file.resolve() != settings_file().resolve():
            with file.open("rb") as opened:
                if re.search(rb"\bKFC_\w+ *=", opened.read(1 << 16).replace(b"\0", b"")):
                    return f"./.env is not read, as it may be a project's own; settings belong in {settings_file()}"
    return None
