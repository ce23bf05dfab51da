"""The user's settings, as text. Their file is never in the current folder, which someone else may have written."""

import contextlib
import io
import os
import re
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path

from kfc_schemas.errors import BadInput

VARIABLE = "KFC_ENV_FILE"

Assignments = tuple[tuple[str, str], ...]
"""Names and values, of which a later one overrides an earlier one. An empty value restores the default."""

IN_FORCE: ContextVar[Assignments | None] = ContextVar("settings", default=None)
"""A client's settings, which stand in place of the file and the environment."""


def settings_file() -> Path:
    """Only the default may be missing."""
    if named := os.environ.get(VARIABLE):
        file = Path.home() / named[2:] if named.startswith("~/") else Path(named)
        if not file.is_absolute():
            raise BadInput(f"the setting {VARIABLE} is not valid: give the file's absolute path")
        if not is_there(file):
            raise BadInput(f"the setting {VARIABLE} is not valid: {file} is not a file")
        return file
    folder = os.environ.get("XDG_CONFIG_HOME", "")
    return Path(folder if folder.startswith("/") else os.path.expanduser("~/.config"), "kfc/settings.env")  # noqa: PTH111


def is_there(file: Path) -> bool:
    """Unlike `Path.is_file`, this does not raise for a home folder that is another user's, as under `su`."""
    return os.path.isfile(file)  # noqa: PTH113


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


def setting(name: str) -> str | None:
    """For one that needs no validation, and that short commands read: loading pydantic is a quarter of their time."""
    return dict(assignments()).get(name) or None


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
