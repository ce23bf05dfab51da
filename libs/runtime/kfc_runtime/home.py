"""Where KFC keeps things."""

import contextlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from kfc_runtime.settings_file import setting

# What is closed one by one in a folder that we must leave open.
_FOLDERS_OF_STATE = ("log", "server", "owners", "projections", "service-logs", "snapshots", "pins")
_FOLDERS_OF_CACHE = (
    *("backports", "defects4c", "git-layers", "mails", "pins", "projects", "rooms", "scratch", "trace", "trees"),
    *("validator", "workspaces"),
)


@dataclass(frozen=True)
class Home:
    state: Path
    """The event log and whatever else cannot be made again."""
    cache: Path
    """Snapshots, builds and scratch files. Safe to delete while nothing runs."""

    @classmethod
    def from_settings(cls) -> "Home":
        """Makes both folders, closed to other users."""
        if state := _folder("KFC_HOME"):
            cache = state / "cache"
        else:
            state = platformdirs.user_state_path().resolve() / "kfc"
            cache = platformdirs.user_cache_path().resolve() / "kfc"
        home = cls(state, _folder("KFC_CACHE") or cache)
        _close(home.state, _FOLDERS_OF_STATE)
        _close(home.cache, _FOLDERS_OF_CACHE)
        return home


def _folder(name: str) -> Path | None:
    return Path(given).expanduser().resolve() if (given := setting(name)) else None


def _close(folder: Path, inner: tuple[str, ...] = ()) -> None:
    """A folder that cannot be made is reported by whoever needs it."""
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            return
        # A mounted volume may be root's, and a folder such as /tmp is everyone's.
        if status.st_uid == os.geteuid() and not status.st_mode & stat.S_ISVTX:
            folder.chmod(status.st_mode & stat.S_IRWXU)
        else:
            for name in inner:
                _close(folder / name)
