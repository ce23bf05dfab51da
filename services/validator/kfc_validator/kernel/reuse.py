"""Baselines that a later job may take in place of measuring its own.

A key is made of whole values, less the parts that are known not to matter, so a new option can only cost a reuse.
"""

import contextlib
import functools
import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import asyncssh
import msgspec
from msgspec import structs

import kfc_crash
from kfc_bus.progress import Notice
from kfc_bus.service import Work, blob_of
from kfc_crash.report import Report
from kfc_runtime import telemetry
from kfc_runtime.capacity import capacity
from kfc_runtime.process import find_program
from kfc_schemas.events import BaselineDone
from kfc_schemas.evidence import KernelBaseline, Reuse
from kfc_schemas.intake import blobs_in
from kfc_schemas.job import Job
from kfc_schemas.spec import KernelTarget
from kfc_validator.admission import GuestSlots
from kfc_validator.kernel.build.bases import Base
from kfc_validator.kernel.build.configure import Config, digest
from kfc_validator.kernel.neighbours import plans
from kfc_validator.kernel.vm import built_in
from kfc_validator.kernel.vm.guests import Setup
from kfc_validator.storage import Storage
from kfc_workspace.files import remove_tree
from kfc_workspace.threads import in_thread

T = TypeVar("T")

KEPT_SECONDS = 7 * 24 * 3600
"""Bounds what no key can see, such as a host that has become slower."""

_LIBRARIES = Path("/etc/ld.so.cache")
"""Written anew whenever a library is installed."""


class Extras(msgspec.Struct, frozen=True):
    """What a baseline holds for a model alone. No verdict depends on it."""

    located_at: str | None = None
    """For its suspects and what ran: the commit whose history ranks them, or empty for a tree without one."""
    dump: bool = False

    def cover(self, wanted: "Extras") -> bool:
        return wanted.located_at in (None, self.located_at) and self.dump >= wanted.dump

    def only(self, evidence: KernelBaseline) -> KernelBaseline:
        if self.located_at is None:
            evidence = structs.replace(evidence, suspects=(), executed=None)
        return evidence if self.dump else structs.replace(evidence, dump=())


class _Kept(msgspec.Struct, frozen=True):
    done: BaselineDone
    origin: Reuse
    extras: Extras


def _is_steady(done: BaselineDone, evidence: KernelBaseline) -> bool:
    """How often a flaky bug fires depends on the host's load, so its runs compare only with those of the same hour."""
    always_fires = not done.flaky and 0 < evidence.crashes == len(evidence.runs)
    return done.verdict is None and evidence.shows_reported and always_fires


class KeptBaseline:
    """The place in the cache of one job's baseline on one kernel. Whatever is damaged there counts as missing."""

    def __init__(
        self, storage: Storage, work: Work, base: Base, setup: Setup, reported: Report | None, extras: Extras
    ) -> None:
        self._storage = storage
        self._work = work
        self._extras = extras
        # The program that varies the reproducer lies on the guest's disk, and only the further checks run it.
        programs = {name: blob_of(data) for name, data in setup.programs.items() if name != plans.PROGRAM}
        kernel = (base.id, base.config.scope, base.vmlinux)
        guest = (replace(setup, programs={}), programs, _programs_of_the_host(setup))
        self._folder = _folder(storage, work.job, kernel, guest, reported and digest(reported.text))

    async def recall(self, built: Mapping[str, Any]) -> tuple[BaselineDone, KernelBaseline] | None:
        """`built` has this job's own values for fields of the evidence."""
        kept = _read(self._work.job, self._folder, _Kept)
        if not (kept and kept.extras.cover(self._extras) and isinstance(kept.done.evidence, KernelBaseline)):
            return None
        evidence = structs.replace(self._extras.only(kept.done.evidence), **built, reused=kept.origin)
        blobs = self._work.blobs
        for blob in blobs_in(evidence):
            try:
                if not await blobs.has(blob) and await blobs.put((self._folder / blob.digest).read_bytes()) != blob:
                    return None
            except FileNotFoundError:
                return None
        self._work.progress(Notice(f"the baseline is {kept.origin}; --fresh-baseline measures it again"))
        return structs.replace(kept.done, evidence=evidence), evidence

    async def keep(self, done: BaselineDone, evidence: KernelBaseline) -> None:
        """A bug that has once failed to fire stays marked. Otherwise its first lucky baseline would serve for good."""
        with _tolerating_the_disk():
            is_steady, mark = _is_steady(done, evidence), self._folder / "unsteady"
            if is_steady and mark.exists() and _is_recent(self._folder):
                return
            await in_thread(functools.partial(_clear, self._folder))
            if not is_steady:
                self._folder.mkdir(exist_ok=True)
                mark.touch()
                return
            async with self._storage.scratch() as scratch:
                (draft := scratch / "baseline").mkdir()
                for blob in blobs_in(evidence):
                    (draft / blob.digest).write_bytes(await self._work.blobs.get(blob))
                _write(draft, _Kept(done, Reuse(job=self._work.job.id, at=time.time()), self._extras))
                draft.rename(self._folder)


@dataclass
class Detours:
    """The cut kernels that an earlier job gave up on its way to one that shows the crash. They decide no verdict."""

    folder: Path
    earlier: dict[str, str]
    now: dict[str, str]

    @classmethod
    def of(cls, storage: Storage, job: Job, tree_id: str) -> "Detours":
        folder = _folder(storage, job, tree_id)
        return cls(folder, _read(job, folder, dict[str, str]) or {}, {})

    def reason_to_skip(self, config: Config) -> str | None:
        why = self.earlier.get(digest(config.toolchain, config.text))
        return f"{why} (in an earlier job)" if why and config.whole else None

    def add(self, config: Config, why: str) -> None:
        self.now[digest(config.toolchain, config.text)] = why

    def end(self, *, has_arrived: bool) -> None:
        with _tolerating_the_disk():
            if not (has_arrived and self.earlier):
                _clear(self.folder)
            if has_arrived and self.now:
                self.folder.mkdir(exist_ok=True)
                _write(self.folder, self.earlier | self.now)


def _folder(storage: Storage, job: Job, *parts: object) -> Path:
    key = msgspec.json.encode((_as_measured(job.kernel), _host(), _code(), parts), enc_hook=_described, order="sorted")
    return storage.root / "baselines" / hashlib.sha256(key).hexdigest()


def _as_measured(target: KernelTarget) -> KernelTarget:
    """Without what only a patch's runs or a model's brief depend on."""
    policy = structs.replace(target.policy, runs=None, max_runs=0, effort="usual", fresh_baseline=False)
    return structs.replace(target, policy=policy, background=None, vmcore=None)


def _described(value: object) -> object:
    match value:
        case Path():
            with contextlib.suppress(OSError):
                status = value.stat()
                # Writing to a block device moves no time stamp.
                written = status.st_ctime_ns if value.is_file() else time.time_ns()
                return os.fsencode(value), status.st_size, written
            return os.fsencode(value)
        case GuestSlots() | asyncssh.SSHKey():
            return None
    return repr(value)


def _programs_of_the_host(setup: Setup) -> list[Path | None]:
    names = (setup.machine.arch.qemu, *(() if setup.disk else ("busybox", "mke2fs")))
    named = [Path(path) if (path := find_program(name)) else None for name in names]
    return [*named, *(() if setup.disk else built_in.tools().values()), _LIBRARIES]


def _host() -> object:
    """Its processors decide how soon a bug fires."""
    lines = Path("/proc/cpuinfo").read_text(errors="replace").splitlines()
    models = sorted({line for line in lines if line.startswith(("model name", "CPU part"))})
    return os.uname().release, models, capacity().cores


@functools.cache
def _code() -> str:
    """All that runs guests, measures for the checks or reads crashes. A version number would have to be remembered."""
    total = hashlib.sha256()
    for package in (Path(__file__).parent, Path(kfc_crash.__file__).parent):
        for file in sorted(package.rglob("*")):
            if file.is_file() and "__pycache__" not in file.parts:
                total.update(file.read_bytes())
    return total.hexdigest()


def _read(job: Job, folder: Path, kind: type[T]) -> T | None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        if not job.kernel.policy.fresh_baseline and _is_recent(folder):
            return msgspec.json.decode((folder / "record").read_bytes(), type=kind)
    return None


def _write(folder: Path, record: object) -> None:
    (folder / "record").write_bytes(msgspec.json.encode(record))


def _is_recent(folder: Path) -> bool:
    return abs(time.time() - folder.stat().st_mtime) < KEPT_SECONDS


def _clear(folder: Path) -> None:
    """And all that are too old, as they may hold dumps."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    for each in folder.parent.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if each == folder or not _is_recent(each):
                remove_tree(each)


@contextlib.contextmanager
def _tolerating_the_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        telemetry.log.warning("the baseline is not kept for later jobs", problem=str(error))
