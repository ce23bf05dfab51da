"""How long a build will take, by the pace of this machine's last one."""

from kfc_schemas.wording import counted
from kfc_validator.kernel.build.make import cores
from kfc_validator.storage import Storage

LONG_BUILD_FILES = 200

_USUAL_SECONDS_PER_FILE = 1.1
"""On one core, with syzbot's sanitizers and debug information."""


def duration(storage: Storage, files: int) -> str:
    try:
        pace = float((storage.root / "pace").read_text())
    except (OSError, ValueError):
        pace = _USUAL_SECONDS_PER_FILE
    minutes = max(1, round(files * pace / cores() / 60))
    return counted(minutes, "minute") if minutes < 120 else f"{minutes / 60:.1f} hours"


def note_pace(storage: Storage, files: int, seconds: float) -> None:
    if files >= LONG_BUILD_FILES:
        (storage.root / "pace").write_text(f"{seconds * cores() / files:.3f}")
