"""One fix goes from Linux 6.12 to 6.1, to 5.10, where it conflicts, and to a 5.10 that lacks the bug.

The model's adaptation and its v2 are model-written recordings. The tools, the builds and the runs are real.
"""

import asyncio
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.kernels import trees
from benchmarks.kernels.cases import LINUX_5_10, LINUX_6_1, LINUX_6_12
from kfc_bench.planted import edits
from kfc_runtime.home import Home
from kfc_runtime.locks import locked
from tests.support.kfcctl import Kfcctl
from tests.support.trees import commit, git

_HERE = Path(__file__).parent
_FILE = "kernel/sys.c"
_MESSAGE = """\
sys: fix a NULL dereference in getpriority()

find_vpid() returns NULL for a process group that does not exist, and
pid_has_task() dereferences it. Check for that first. Neither test needs
tasklist_lock, so make them before it is taken."""
_EXPECTED = {
    "6.1": ("affected", "applies", "fixed"),
    "5.10": ("affected", "adapted", "fixed"),
    "5.10-without-the-bug": ("unaffected", "not needed", None),
}


def run() -> Iterator[Figure | str]:
    cache = Home.from_settings().cache
    sources = asyncio.run(_trees(cache / "kernels"))
    with tempfile.TemporaryDirectory(prefix="kfc-backports-") as temporary:
        yield from measure(Path(temporary), sources, Kfcctl(Path(temporary, "home"), KFC_CACHE=cache, KFC_ACCEL="tcg"))


def measure(folder: Path, sources: dict[str, Path], kfcctl: Kfcctl) -> Iterator[Figure | str]:
    mainline = _excerpt(sources["6.12"], folder / "6.12")
    upstream = commit(mainline, edits.edited(mainline, edits.load(_HERE / "fix.hunks")), _MESSAGE)
    (patch := folder / "fix.patch").write_text(git(mainline, "format-patch", "-1", "--stdout") + "\n", encoding="utf-8")
    crash = ("--config", _HERE / "kernel.config", "--repro", _HERE / "repro.c", "--quick")
    short = ("--baseline-runs", "4", "--baseline-seconds", "2", "--run-seconds", "2")
    usual = ("--driver", "replay", "--output", folder / "mails", "--json")

    began, targets = time.perf_counter(), [sources[name] for name in _EXPECTED]
    done = kfcctl("backport", patch, *targets, *crash, *short, *usual, "--trajectory", _HERE / "adaptation.json")
    if "trees" not in done.json:
        raise RuntimeError(done.err)
    yield Figure("the backport, with any builds", time.perf_counter() - began, "s")
    rows = dict(zip(_EXPECTED, done.json["trees"], strict=True))
    for name, row in rows.items():
        found = row["bug"], row["fix"], row["verdict"]
        yield Figure(f"{name}: {', '.join(filter(None, found))}", int(found == _EXPECTED[name]), at_least=1)
        yield from (f"  {text}" for text in (row["evidence"], row["reason"], *row["flags"]) if text)
        if row["mail"]:
            message = _taken(sources[name], folder / name, row["mail"])
            yield Figure("  `git am` takes its mail, which names the upstream commit", upstream in message, at_least=1)

    review = ("--review", _HERE / "review.eml", "--trajectory", _HERE / "revision.json")
    revised = kfcctl("revise", rows["5.10"]["job"], *review, *usual).json
    yield Figure(
        f"5.10, v2: {revised.get('verdict') or revised['error']}", revised.get("verdict") == "fixed", at_least=1
    )
    if revised.get("mail"):
        message = _taken(sources["5.10"], folder / "v2", revised["mail"])
        yield Figure("  `git am` takes it, with the reviewer's tag", "Acked-by: A Reviewer" in message, at_least=1)


async def _trees(cache: Path) -> dict[str, Path]:
    """5.10 holds tasklist_lock around the whole function, so the bug has another form there."""
    plant, old_plant = (edits.load(_HERE / name) for name in ("plant.hunks", "plant-5.10.hunks"))
    async with locked(cache / "lock"):
        return {
            "6.12": await trees.edited(cache, LINUX_6_12, plant),
            "6.1": await trees.edited(cache, LINUX_6_1, plant),
            "5.10": await trees.edited(cache, LINUX_5_10, old_plant),
            "5.10-without-the-bug": await trees.edited(cache, LINUX_5_10, ()),
        }


def _excerpt(tree: Path, folder: Path) -> Path:
    """A repository of the one file that the fix changes."""
    (folder / _FILE).parent.mkdir(parents=True)
    shutil.copy(tree / _FILE, folder / _FILE)
    commit(folder, {})
    return folder


def _taken(tree: Path, folder: Path, mail: str) -> str:
    git(_excerpt(tree, folder), "am", mail)
    return str(git(folder, "log", "-1", "--format=%B"))
