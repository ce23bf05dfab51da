"""The kernels, and the bugs of our own that are planted in their Phonet sockets."""

from dataclasses import dataclass
from pathlib import Path

from kfc_bench.planted import edits


@dataclass(frozen=True)
class Bug:
    name: str

    @property
    def folder(self) -> Path:
        return Path(__file__).with_name("bugs") / self.name

    @property
    def repro(self) -> Path:
        return self.folder / "repro.c"

    @property
    def plant(self) -> list[edits.Edit]:
        return edits.load(self.folder / "plant.hunks")

    @property
    def mend(self) -> list[edits.Edit]:
        return edits.load(self.folder / "fix.hunks")

    def fix(self, tree: Path) -> bytes:
        return edits.diff(tree, edits.edited(tree, self.mend))


@dataclass(frozen=True)
class Release:
    version: str
    suite: str | None
    """The Debian suite that has its source. None for the demo's, which is installed."""


@dataclass(frozen=True)
class Case:
    name: str
    release: Release
    config: str | None
    """One of syzbot's. None for Debian's own, which is booted with a Debian disk."""
    bug: Bug
    compiler: str | None = None
    """What the validator must choose, where the case is about that."""
    repaired: bool = False
    """A scripted model makes the fix in `kfcctl fix`. Otherwise it is given to `kfcctl validate`."""


USE_AFTER_FREE = Bug("use-after-free")
UNINIT_VALUE = Bug("uninit-value")
NULL_DEREF = Bug("null-deref")

LINUX_5_10 = Release("5.10", "bullseye")
LINUX_6_1 = Release("6.1", None)
LINUX_6_12 = Release("6.12", "trixie")

CASES = (
    Case("6.1", LINUX_6_1, "stable-6.1-kasan", USE_AFTER_FREE, repaired=True),
    Case("6.12-clang", LINUX_6_12, "upstream-apparmor-kasan", USE_AFTER_FREE, compiler="clang"),
    Case("6.12-kmsan", LINUX_6_12, "upstream-kmsan", UNINIT_VALUE, compiler="clang"),
    Case("5.10", LINUX_5_10, "stable-5.15-kasan", USE_AFTER_FREE),
    Case("7.2", Release("7.2", "forky"), "upstream-apparmor-kasan", USE_AFTER_FREE),
    Case("debian", LINUX_6_1, None, NULL_DEREF),
)


def bugs_in(release: Release) -> list[Bug]:
    """The cases of one release share a tree."""
    return list(dict.fromkeys(case.bug for case in CASES if case.release == release))
