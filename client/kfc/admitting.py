"""Holding the files of a submission to the intake to the checks of `kfcctl`, by running those."""

import asyncio
import io
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from kfc.inputs import Inputs, KernelFiles, read_file
from kfc.project_inputs import ProjectFiles
from kfc_crash.decoding import TooLarge, decode, unpacks_to_more
from kfc_crash.dumps.formats import format_of
from kfc_schemas.errors import BadInput
from kfc_schemas.events import CrashSubmitted
from kfc_schemas.intake import Reason, Rejected, blobs_in
from kfc_schemas.sizes import MAX_FILE_BYTES, in_units
from kfc_schemas.spec import KernelTarget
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
            await asyncio.to_thread(_check, isinstance(submitted.target, KernelTarget), files)
        except BadInput as error:
            reason = Reason.TOO_LARGE if isinstance(error, TooLarge) else Reason.BAD_FIELD
            raise Rejected(reason, str(error).replace(f"{folder}/", "")) from None
    background = submitted.target.background if isinstance(submitted.target, KernelTarget) else None
    for blob in blobs_in(background) if background else ():
        if await asyncio.to_thread(unpacks_to_more, io.BytesIO(await get(blob)), MAX_FILE_BYTES):
            limit = in_units(MAX_FILE_BYTES)
            raise Rejected(Reason.TOO_LARGE, f"a file of $.target.background unpacks to more than {limit}")


def _check(is_kernel: bool, files: dict[str, Path]) -> None:
    inputs = _kernel_files(files) if is_kernel else ProjectFiles([], files.get("failure_output"))
    if "patch" in files:
        inputs.add_patch(files["patch"])
    if "trajectory" in files:
        inputs.add_trajectory(files["trajectory"], wanted=True)


def _kernel_files(files: dict[str, Path]) -> Inputs:
    repro, report = files.get("repro"), files.get("report")
    if repro and report and not format_of(report):
        # Beside a reproducer it need hold no known crash, of which `KernelFiles` would tell the terminal.
        decode(read_file(report, "report"))
        report = None
    return KernelFiles(files["config"], repro, report, files.get("regression"))
