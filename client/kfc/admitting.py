"""Holding the files of a submission to the intake to the checks of `kfcctl`, by running those."""

import asyncio
import io
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from kfc.arguments import Project
from kfc.inputs import KernelFiles
from kfc.progress import reporting_to
from kfc_crash.decoding import TooLarge, unpacks_to_more
from kfc_schemas.errors import BadInput
from kfc_schemas.events import CrashSubmitted
from kfc_schemas.intake import Reason, Rejected, blobs_in
from kfc_schemas.sizes import MAX_FILE_BYTES, in_units
from kfc_schemas.values import Blob


async def check_files(submitted: CrashSubmitted, get: Callable[[Blob], Awaitable[bytes]]) -> None:
    """Each file is named after its field, so that a refusal names the field."""
    with tempfile.TemporaryDirectory(prefix="kfc-intake-") as folder:
        files = {}
        for part, value in (("target", submitted.target), ("task", submitted.task)):
            for name in value.__struct_fields__:
                if isinstance(blob := getattr(value, name), Blob):
                    files[name] = Path(folder, f"$.{part}.{name}")
                    files[name].write_bytes(await get(blob))
        try:
            await asyncio.to_thread(_check, submitted.target.kind == "kernel", files)
        except BadInput as error:
            reason = Reason.TOO_LARGE if isinstance(error, TooLarge) else Reason.BAD_FIELD
            raise Rejected(reason, str(error).replace(f"{folder}/", "")) from None
    background = submitted.target.background
    for blob in blobs_in(background) if background else ():
        if await asyncio.to_thread(unpacks_to_more, io.BytesIO(await get(blob)), MAX_FILE_BYTES):
            limit = in_units(MAX_FILE_BYTES)
            raise Rejected(Reason.TOO_LARGE, f"a file of $.target.background unpacks to more than {limit}")


def _check(is_kernel: bool, files: dict[str, Path]) -> None:
    # A server's terminal is no place for notes on a stranger's files.
    with reporting_to(None):
        inputs = (
            KernelFiles(files["config"], files.get("repro"), files.get("report"), files.get("regression"))
            if is_kernel
            else Project(failure_output=files.get("failure_output")).read()
        )
    if "patch" in files:
        inputs.add_patch(files["patch"])
    if "trajectory" in files:
        inputs.add_trajectory(files["trajectory"], wanted=True)
