"""Watching a project's commands from inside, with no change to its files or its plan.

A probe is shell text that runs in front of a command, which is "$@". It may keep files in the folder $probe, and finds
the project at $PROBE_ROOT.
"""

import shlex
from pathlib import Path

_FOLDER = 'probe=${KFC_LOGS%/*}/probe; mkdir -p "$probe"; export KFC_PROBE="$probe"'


def around(probe: str, argv: tuple[str, ...]) -> tuple[str, ...]:
    return ("sh", "-c", f'{_FOLDER}\n{probe}\nexec "$@"', "sh", *argv)


def written(*names: str) -> str:
    """A command that prints these files of this folder."""
    return f"printf %s {shlex.quote(''.join(Path(__file__).with_name(name).read_text() for name in names))}"


def in_python(name: str) -> str:
    """Has each Python interpreter run this file first."""
    return (
        f'{written("site.py.in", name)} >"$probe/sitecustomize.py"\n'
        'export PYTHONPATH="$probe${PYTHONPATH:+:$PYTHONPATH}"'
    )
