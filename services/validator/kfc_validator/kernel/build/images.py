"""A container image's programs as a folder, so that builds with them get the same sandbox and layers as any other."""

import shlex
from pathlib import Path

import aiodocker

from kfc_runtime.locks import locked
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_text.showing import one_line
from kfc_validator.storage import Storage
from kfc_workspace.confine import Overlay, Writable, system_paths
from kfc_workspace.docker import Docker, connect, engine_errors

_COPY_SECONDS = 3600
_COPY = """
mkdir -p /kfc-copy/root/etc && printf %s "$PATH" > /kfc-copy/path || exit
for place in {places}; do
    if [ -e "$place" ]; then cp -dR "$place" "/kfc-copy/root$place" || status=1; fi
done
exit ${{status:-0}}
"""


async def unpacked(storage: Storage, image: str) -> tuple[Path, str]:
    """The folder, which is named by the image's id, and the image's PATH."""
    identity = await _identity(image)
    folder = storage.root / "images" / identity.rpartition(":")[2]
    async with locked(folder.with_suffix(".lock")):
        if not folder.is_dir():
            async with storage.scratch() as scratch:
                (await _copy(identity, scratch.resolve())).rename(folder)
    return folder / "root", (folder / "path").read_text()


async def _identity(image: str) -> str:
    with engine_errors():
        async with connect() as engine:
            try:
                return str((await engine.images.inspect(image))["Id"])
            except aiodocker.DockerError as error:
                if error.status in (400, 404):
                    raise BadInput(f"Docker has no image {image}; pull or build it") from None
                raise


async def _copy(image: str, scratch: Path) -> Path:
    copy, lower, upper, work = folders = [scratch / name for name in ("copy", "lower", "upper", "work")]
    for folder in folders:
        folder.mkdir(0o700)
    docker = Docker(image, env={"LC_ALL": "C"}, binds={"/kfc-copy": Writable(copy)})
    try:
        script = _COPY.format(places=shlex.join(map(str, [*system_paths(), "/opt"])))
        copied = await docker.run(script, Overlay((lower,), upper, work), _COPY_SECONDS)
    finally:
        await docker.close()
    # The copy has no privileges, and neither would a build that ran in the image.
    faults = [line for line in copied.text.splitlines() if not line.endswith(("Permission denied", "not permitted"))]
    if not copied.ok and (faults or copied.timed_out or not copied.output):
        raise InfrastructureError(f"cannot copy the programs out of the build image: {one_line(' '.join(faults))}")
    return copy
