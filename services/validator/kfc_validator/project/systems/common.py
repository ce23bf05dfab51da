"""What the entries share."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kfc_schemas.errors import BadInput
from kfc_schemas.project import Plan, Step
from kfc_text.decoding import decode

BUILD = ".kfc-build"
"""Not `build`, where a user's own cache may point at the live tree."""


def step(command: str, **options: Any) -> Step:
    return Step(argv=tuple(shlex.split(command)), **options)


def plan(
    system: str,
    *,
    setup: Sequence[Step] = (),
    build: Sequence[Step] = (),
    target: Step | None = None,
    suite: Step,
    needs: Sequence[str] = (),
) -> Plan:
    """Without a `target` step the whole suite runs, and the test is picked from its results."""
    programs = [each.argv[0] for each in (*setup, *build, suite) if "/" not in each.argv[0]]
    return Plan(
        system=system,
        setup=tuple(setup),
        build=tuple(build),
        target_test=(target or suite,),
        regression_test=(suite,),
        executables=tuple(dict.fromkeys([*programs, *needs])),
    )


def has(root: Path, *patterns: str) -> bool:
    return any(path.is_file() for pattern in patterns for path in root.glob(pattern))


def text_of(root: Path, *names: str) -> str:
    """The first of these files that exists, or nothing."""
    path = next((root / name for name in names if (root / name).is_file()), None)
    if path is None:
        return ""
    try:
        return decode(path.read_bytes(), "replace").replace("\r\n", "\n")
    except OSError as error:
        raise BadInput(f"{path.name} cannot be read: {error.strerror}") from None


def manifest(root: Path, name: str) -> dict[str, Any]:
    text = text_of(root, name)
    if "\0" in text[:2]:
        raise BadInput(f"{name} seems to be in UTF-16 with no byte order mark; save it with one, or as UTF-8")
    try:
        content = json.loads(text or "{}")
    except ValueError as error:
        raise BadInput(f"{name} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise BadInput(f"{name} must hold a JSON object")
    return content
