"""A nats-server that can sync each write before it acknowledges it: 2.10 or later.

Debian 12 has 2.9, so there the program is taken from Debian 13's package.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_data_path

from kfc_runtime import debian
from kfc_runtime.process import find_program, require_program
from kfc_schemas.errors import InfrastructureError
from kfc_text.showing import one_line

_NAME = "nats-server"
_FIRST_THAT_SYNCS = (2, 10)
_SUITE = "trixie"


def syncing_server(tell: Callable[[str], None] = lambda line: None) -> str:
    """The system's program if it is new enough, or else a fetched one."""
    places = _places()
    for program in (find_program(_NAME), *map(str, places)):
        if program and _syncs(program):
            return program
    old = require_program(_NAME)
    place = next((place for place in places if _can_create(place)), places[-1])
    tell(f"{old} can lose writes in a power cut. Fetching Debian 13's into {place.parent}")
    try:
        _fetch(place)
    except (OSError, InfrastructureError) as error:
        raise InfrastructureError(
            f"{old} is older than 2.10 and can lose writes in a power cut, and a newer one could not be fetched "
            f"({one_line(str(error))}); put nats-server 2.10 or later on PATH",
            retryable=False,
        ) from None
    return str(place)


def _places() -> list[Path]:
    """With the installation, where it serves every home, or else with the user. Never in a cache, which may go."""
    return [Path(sys.prefix, "libexec/kfc", _NAME), user_data_path("kfc") / _NAME]


def _can_create(place: Path) -> bool:
    return os.access(next(folder for folder in place.parents if folder.exists()), os.W_OK)


def _syncs(program: str) -> bool:
    try:
        printed = subprocess.run([program, "--version"], capture_output=True, check=False).stdout
    except OSError:
        return False
    return tuple(map(int, re.findall(rb"\d+", printed)[:2])) >= _FIRST_THAT_SYNCS


def _fetch(place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=place.parent, prefix=".fetch-") as folder:
        work = Path(folder)
        debian.unpack([_NAME], work / "package", suite=_SUITE)
        program = shutil.which(_NAME, path=f"{work}/package/usr/sbin:{work}/package/usr/bin")
        if not program or not _syncs(program):
            raise InfrastructureError("Debian 13's program does not run here")
        with Path(program).open("rb") as file:
            os.fsync(file.fileno())
        Path(program).replace(place)
