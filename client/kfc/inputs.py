"""Reading the files that a job is given, before anything slow starts."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

import msgspec

from kfc.debug_info import DebugInfo, read_dump
from kfc.headers import with_local_headers
from kfc.progress import note
from kfc_bus.service import Blobs, blob_of
from kfc_crash.decoding import TooLarge, decode, unpacks_to_more
from kfc_crash.dumps.formats import format_of
from kfc_crash.injections import injected_fault
from kfc_crash.parser import parse
from kfc_runtime.keys import own_mask
from kfc_schemas.errors import BadInput
from kfc_schemas.events import CrashSubmitted
from kfc_schemas.sizes import MAX_FILE_BYTES, MAX_UNPACKED_PATCH_BYTES
from kfc_schemas.spec import Cutoff, GuestImage, KernelTarget, Price, Reporter, Target, Task, Vmcore
from kfc_schemas.values import Blob, Source, Trajectory
from kfc_workspace import mending
from kfc_workspace.diffs import PatchDoesNotApply

File = Path | bytes

BUG_URL = re.compile(r"(https?://[^?#\s]+?)/bug\?\S*\b(?:ext)?id=", re.IGNORECASE)


class Contents(bytes):
    """A file that was given as bytes. It goes by its name in a refusal, as a path does."""

    name = "<bytes>"

    def __str__(self) -> str:
        return self.name

    @classmethod
    def named(cls, name: str, data: bytes) -> Self:
        contents = cls(data)
        contents.name = name
        return contents


def as_file(given: File | str) -> Path | Contents:
    if isinstance(given, bytes):
        return given if isinstance(given, Contents) else Contents(given)
    return Path(given)


def is_syzbot_bug(tree: str | bytes) -> bool:
    return isinstance(tree, bytes) or bool(BUG_URL.match(tree)) or Path(tree).is_file()


def read_file(file: File, what: str) -> bytes:
    path = as_file(file)
    try:
        with io.BytesIO(path) if isinstance(path, bytes) else path.open("rb") as opened:
            data = opened.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read the {what} {path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise TooLarge(f"the {what} {path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    unpacked = MAX_UNPACKED_PATCH_BYTES if what == "patch" else MAX_FILE_BYTES
    if unpacks_to_more(io.BytesIO(data), unpacked):
        raise TooLarge(f"the {what} {path} unpacks to more than the limit of {unpacked >> 20} MiB")
    if not data.strip():
        raise BadInput(f"the {what} {path} is empty")
    return data


class Inputs:
    """A job's target, with the contents that must reach the object store before the job is submitted."""

    target: Target

    def __init__(self) -> None:
        self.contents: dict[Blob, bytes] = {}
        self.title: str | None = None
        self.cutoff = Cutoff()
        self.reporter: Reporter | None = None
        self.trajectory: Trajectory | None = None

    def add_patch(self, file: File) -> Blob:
        path = as_file(file)
        blob = self._add(path, "patch")
        try:
            if not mending.read(self.contents[blob], []):
                raise BadInput(f"the patch {path} is empty")
        except PatchDoesNotApply as damage:
            raise BadInput(f"cannot read {path}: {damage}") from None
        return blob

    def add_trajectory(self, path: File | None, *, wanted: bool) -> Blob | None:
        if wanted != (path is not None):
            raise BadInput("--driver replay and --trajectory go together")
        if path is None:
            return None
        try:
            trajectory = msgspec.json.decode(decode(read_file(path, "trajectory")), type=Trajectory)
        except msgspec.DecodeError as error:
            raise BadInput(f"{as_file(path)} is not a trajectory from `kfcctl replay --save`: {error}") from None
        self.trajectory = trajectory
        return self.keep(msgspec.json.encode(trajectory))

    def submission(self, source: Source, task: Task) -> CrashSubmitted:
        return CrashSubmitted(
            source=source, target=self.target, task=task, title=self.title, cutoff=self.cutoff, reporter=self.reporter
        )

    async def store(self, blobs: Blobs) -> None:
        for data in self.contents.values():
            await blobs.put(data)

    def _add(self, path: File, what: str) -> Blob:
        return self.keep(read_file(path, what))

    def keep(self, data: bytes) -> Blob:
        if len(data) > MAX_FILE_BYTES:
            raise TooLarge(f"a file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB once it is read as text")
        data = own_mask()(data)
        blob = blob_of(data)
        self.contents[blob] = data
        return blob


class KernelFiles(Inputs):
    def __init__(
        self,
        config: File,
        repro: File | None,
        report: File | None = None,
        regression: File | None = None,
        vmcore: Path | None = None,
        vmlinux: Path | None = None,
        **guest: Any,
    ) -> None:
        super().__init__()
        if repro is None and report is None and vmcore is None:
            raise BadInput("there is no crash to fix: give --repro, --report or --vmcore")
        if vmlinux and report is None and vmcore is None:
            raise BadInput("--vmlinux goes with --report or --vmcore")
        report = None if report is None else as_file(report)
        self.target = KernelTarget(
            config=self._add(config, "config"),
            repro=self._add_program(repro, "reproducer"),
            regression=self._add_program(regression, "regression program"),
            report=self._add_crash(report, vmcore, DebugInfo(vmlinux) if vmlinux else None),
            vmcore=Vmcore(path=str(vmcore.resolve()), vmlinux_path=str(vmlinux.resolve()))
            if vmcore and vmlinux
            else None,
            **guest,
        )
        if (source := report or vmcore) and self.title is None:
            if not repro:
                raise BadInput(f"{source} holds no crash that KFC knows, and there is no --repro to cause one")
            note(f"{source} holds no crash that KFC knows; going on with the crash that the reproducer causes")

    def _add_program(self, file: File | None, what: str) -> Blob | None:
        if file is None:
            return None
        read = partial(read_file, what=what)
        return self.keep(read(file) if isinstance(file, bytes) else with_local_headers(Path(file), read))

    def _add_crash(
        self, report: Path | Contents | None, vmcore: Path | None, debug_info: DebugInfo | None
    ) -> Blob | None:
        if isinstance(report, Path) and format_of(report):
            raise BadInput(f"the report {report} is a memory dump; give it as --vmcore")
        data = None if report is None else read_file(report, "report")
        with _naming(vmcore):
            dmesg = read_dump(vmcore, debug_info).dmesg if vmcore else ""
        with _naming(report or vmcore):
            log = decode(data) if data else dmesg
            # A dump's log may hold old warnings. The last crash is the one that ended the kernel.
            crash = next(iter(parse(log) if data else parse(log)[-1:]), None)
            if crash and debug_info:
                # A report that has lost its start would take the stack before it for its own.
                fault = "" if crash.corrupted else injected_fault(log, crash.titles)
                data = "\n".join(filter(None, (fault, debug_info.symbolize(crash).text))).encode(errors="replace")
        self.title = crash.title if crash else None
        return self.keep(data) if data else None


@contextmanager
def _naming(path: Path | Contents | None) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"cannot use {path}: {error}") from None


def guest_image(image: Path | None, key: Path | None, user: str, root_device: str | None) -> GuestImage | None:
    if image is None and key is None:
        return None
    if image is None or key is None:
        raise BadInput("--image and --ssh-key go together")
    image, key = Path(image), Path(key)
    for path, what in ((image, "disk image"), (key, "SSH key")):
        if not path.is_file():
            raise BadInput(f"cannot read the {what} {path}: no such file")
    return GuestImage(path=str(image.resolve()), key_path=str(key.resolve()), user=user, root_device=root_device)


def parse_price(text: str) -> Price:
    try:
        rates = [float(part.strip().removeprefix("$")) for part in text.split(",")]
    except ValueError:
        rates = []
    if not (2 <= len(rates) <= 4 and all(0 <= rate < math.inf for rate in rates)):
        raise BadInput(
            "--price takes dollars per million tokens of input, output, and optionally cached input and cache writes, "
            f"such as 2.5,10 or 2.5,10,0.25, not {text}"
        )
    return Price(**dict(zip(("input", "output", "cached", "cache_write"), rates, strict=False)))
