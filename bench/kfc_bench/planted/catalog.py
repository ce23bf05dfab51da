"""The bugs, read from their folders."""

import functools
from pathlib import Path
from typing import Literal, get_args

import msgspec

from kfc_bench.demo.lab import QUICK_BOOT
from kfc_bench.planted import edits
from kfc_schemas.spec import RunPolicy

Which = Literal["fix", "mask", "wrong", "incomplete", "breaking"]
PATCHES: tuple[Which, ...] = get_args(Which)
HELD_OUT = "held-out"
"""Names all the bugs that are."""

# Exact counts of what stays behind need /sys/kernel/slab.
_BOOT = QUICK_BOOT.removesuffix(",slab_sysfs_init")
_FOLDERS = Path(__file__).with_name("bugs")
# Four crashes in four runs need only three clean runs of each patch.
_CHEAPEST = RunPolicy(baseline_runs=4, run_seconds=3)


class Bug(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    kind: str
    title: str
    """Of the crash that the reproducer causes."""
    cause: str
    mask: str = ""
    """How the masking patch quiets the reproducer, and what stays wrong."""
    wrong: str = ""
    """What the wrong patch tries."""
    incomplete: str = ""
    """Which way to the bug the incomplete patch closes, and which it leaves."""
    breaking: str = ""
    """How the breaking patch stops the reproducer, and what no longer works."""
    held_out: bool = False
    """Written only after the validator's checks were finished."""
    fix_on_stack: bool
    """Whether the right fix edits a function of the crashing stack."""
    cpus: int | None = 1
    kernel_args: str = ""
    policy: RunPolicy = _CHEAPEST

    @property
    def folder(self) -> Path:
        return _FOLDERS / self.name

    @property
    def patches(self) -> list[Which]:
        """The right fix, and those that `bug.toml` describes."""
        return [which for which in PATCHES if which == "fix" or getattr(self, which)]

    @property
    def repro(self) -> Path:
        return self.folder / "repro.c"

    @property
    def regression(self) -> Path:
        return self.folder / "regression.c"

    def edits(self, which: Which | Literal["plant"]) -> list[edits.Edit]:
        return edits.load(self.folder / f"{which}.hunks")

    def patch(self, tree: Path, which: Which) -> bytes:
        """A diff against `tree`, in which the bugs are planted."""
        return edits.diff(tree, edits.edited(tree, self.edits(which)))


@functools.cache
def bugs() -> tuple[Bug, ...]:
    return tuple(map(_read, sorted(_FOLDERS.glob("*/bug.toml"))))


def _read(file: Path) -> Bug:
    bug = msgspec.convert({"name": file.parent.name, **msgspec.toml.decode(file.read_bytes())}, Bug)
    return msgspec.structs.replace(bug, kernel_args=f"{_BOOT} {bug.kernel_args}".strip())
