"""Dumping a crashed guest, and keeping the dump where every replica can read it."""

from pathlib import Path

from kfc_bus.service import Blobs
from kfc_crash.dumps import coarse
from kfc_crash.dumps.flattened import unflatten
from kfc_runtime import telemetry
from kfc_schemas.errors import KfcError
from kfc_schemas.sizes import MAX_DUMP_BYTES
from kfc_schemas.values import Blob
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.vm.qemu import Qemu
from kfc_workspace.threads import in_thread

_PIECE_BYTES = 8 << 20
_MAX_TITLES = 3


class GuestDumps:
    """Dumps the first guest that crashes under each title, since it is known only later which crash will count.

    A dump is an aid, so one that fails is logged and left out.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._titles: set[str | None] = set()

    async def take(self, qemu: Qemu, seen: Observation) -> Path | None:
        if not seen.crashed or seen.title in self._titles or len(self._titles) >= _MAX_TITLES:
            return None
        self._titles.add(seen.title)
        name = f"dump{len(self._titles)}"
        try:
            await qemu.dump(name)
        except (KfcError, OSError) as error:
            telemetry.log.warning("the guest was not dumped", reason=str(error))
            (self._folder / name).unlink(missing_ok=True)
            return None
        return self._folder / name


async def store(flattened: Path, blobs: Blobs) -> tuple[Blob, ...]:
    """In pieces, so that neither end holds a whole dump in memory."""
    try:
        if flattened.stat().st_size > MAX_DUMP_BYTES:
            raise KfcError(f"it is larger than {MAX_DUMP_BYTES >> 20} MiB")
        pieces = []
        with flattened.open("rb") as file:
            while piece := file.read(_PIECE_BYTES):
                pieces.append(await blobs.put(piece))
        return tuple(pieces)
    except Exception as error:
        telemetry.log.warning("the guest's dump was not kept", reason=str(error))
        return ()


async def fetch(pieces: tuple[Blob, ...], blobs: Blobs, folder: Path) -> Path:
    with (folder / "flattened").open("w+b") as flattened, (folder / "vmcore").open("w+b") as whole:
        for piece in pieces:
            flattened.write(await blobs.get(piece))
        await in_thread(lambda: unflatten(flattened, whole))
        if coarse.is_coarse(whole):
            with (folder / "core").open("wb") as core:
                await in_thread(lambda: coarse.to_elf(whole, core))
            return folder / "core"
    return folder / "vmcore"
