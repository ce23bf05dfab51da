"""Running a project's commands in its environment. The validator and the model's shell both come through here."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from kfc_runtime.limits import Limits
from kfc_schemas.project import Environment
from kfc_workspace.confine import Overlay
from kfc_workspace.rooms.confined import ConfinedRoom
from kfc_workspace.rooms.plain import PlainRoom
from kfc_workspace.rooms.room import Room
from kfc_workspace.threads import to_the_end

__all__ = ["SHELL", "Room", "is_layered", "open_room"]

SHELL = ("/bin/sh", "-c", 'exec "$(command -v bash || echo sh)" -c -- "$1"', "sh")
"""Runs the shell text that follows it. An image need not have bash."""


def is_layered(environment: Environment) -> bool:
    """Whether commands work on the overlay itself, at /src. Otherwise they get a copy, somewhere else each time."""
    return environment.backend in ("local", "image")


@asynccontextmanager
async def open_room(
    environment: Environment,
    source: Overlay,
    scratch: Path,
    logs: Mapping[str, bytes] | None = None,
    limits: Limits | None = None,
) -> AsyncIterator[Room]:
    """`scratch` is an empty folder that the caller removes. Commands find `logs` in the folder $KFC_LOGS."""
    room = _kind(environment)(environment, source, scratch.resolve(), limits)
    for name, data in (logs or {}).items():
        (room.exchange / "logs" / name).write_bytes(data)
    try:
        await room.enter()
        yield room
    finally:
        await to_the_end(room.leave())


def _kind(environment: Environment) -> type[Room]:
    if environment.backend in ("local", "current"):
        return ConfinedRoom if environment.backend == "local" else PlainRoom
    # Only now, since aiodocker is slow to import.
    from kfc_workspace.rooms.containers import ContainerRoom, ImageRoom

    return ImageRoom if environment.backend == "image" else ContainerRoom
