"""Settings come from a flag, then the environment, then the user's settings file, then the default."""

import codecs
import contextlib
import re
from pathlib import Path
from typing import Any, Self

from dotenv import dotenv_values
from pydantic import ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from kfc_runtime.settings_file import is_there, settings_file
from kfc_schemas.errors import BadInput


class Settings(BaseSettings):
    """Base of each part's settings. The field `foo_bar` is read from `KFC_FOO_BAR`."""

    model_config = SettingsConfigDict(
        env_prefix="KFC_",
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
    )

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """A flag that is None was not given."""
        given = {name: value for name, value in flags.items() if value is not None}
        file = settings_file()
        try:
            if not is_there(file):
                return cls(**given)
            return cls(_env_file=file, _env_file_encoding=_encoding_of(file), **given)
        except ValidationError as error:
            problem = error.errors()[0]
            field = str(problem["loc"][0]) if problem["loc"] else ""
            name = field if field.isupper() else f"KFC_{field.upper()}"
            raise BadInput(f"the setting {name} is not valid: {problem['msg']}") from None
        except (OSError, UnicodeDecodeError) as error:
            raise BadInput(f"cannot read {file}: {error}") from None


def dotenv_variables(prefix: str) -> dict[str, str]:
    """For a library that reads its settings from the environment alone."""
    file = settings_file()
    found = dotenv_values(file, encoding=_encoding_of(file)) if is_there(file) else {}
    return {name: value for name, value in found.items() if value and name.startswith(prefix)}


def _encoding_of(file: Path) -> str:
    try:
        data = file.read_bytes()
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        data.decode()
    except UnicodeDecodeError:
        return "latin-1"
    return "utf-8-sig"


def unread_settings() -> str | None:
    """Many programs read the current folder's `.env`, so a user may count on that."""
    file = Path(".env")
    with contextlib.suppress(OSError):
        if is_there(file) and file.resolve() != settings_file().resolve():
            with file.open("rb") as opened:
                if re.search(rb"\bKFC_\w+ *=", opened.read(1 << 16).replace(b"\0", b"")):
                    return f"./.env is not read, as it may be a project's own; settings belong in {settings_file()}"
    return None
