"""Ruling out a history without loading the settings, which would double the time that `kfcctl triage` takes."""

import os
from pathlib import Path

from kfc_runtime.settings_file import IN_FORCE, is_there, settings_file

FILE_NAME = "history.db"


def may_exist() -> bool:
    """False only if `existing_store` would find nothing."""
    settings = {name.upper(): value for name, value in os.environ.items() if value}
    if IN_FORCE.get() is not None or "KFC_WEAVIATE_URL" in settings or is_there(settings_file()):
        return True
    default = Path(settings.get("XDG_STATE_HOME", "~/.local/state"), "kfc")
    return (Path(settings.get("KFC_HOME", default)).expanduser() / FILE_NAME).exists()
