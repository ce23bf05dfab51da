"""Where the user's settings are. It is never the current folder, which may be a tree that someone else wrote."""

import os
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
