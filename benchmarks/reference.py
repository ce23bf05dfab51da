"""The `kfcctl` of an earlier commit, which commands' speed is held against.

Both run on this interpreter and its libraries, with compiled bytecode, as they would once installed.
"""

import contextlib
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.figures import Unavailable

COMMIT = "82d8044"

_ROOT = Path(__file__).parents[1]
_DROPPED_SINCE = ("pydantic-settings==2.16.4",)


class Programs(NamedTuple):
    then: Path
    now: Path


@contextlib.contextmanager
def programs() -> Iterator[Programs]:
    """Each can be the `program` of a `tests.support.kfcctl.Kfcctl`. Beside it, `.python` is its interpreter."""
    with tempfile.TemporaryDirectory(prefix="kfc-reference-") as name:
        folder = Path(name)
        archive = subprocess.run(["git", "archive", COMMIT], cwd=_ROOT, capture_output=True, check=False)
        if archive.returncode:
            raise Unavailable(f"this checkout lacks commit {COMMIT}; run `git fetch --unshallow`")
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        install = ["pip", "install", "--quiet", "--no-deps", "--python", sys.executable, "--target", f"{folder}/site"]
        subprocess.run([_ROOT / ".tools/uv/bin/uv", *install, *_DROPPED_SINCE], check=True)
        packages = [folder / "cli", *folder.glob("libs/*"), *folder.glob("services/*"), folder / "site"]
        yield Programs(_program(folder / "then", packages), _program(folder / "now", []))


def _program(file: Path, packages: Sequence[Path]) -> Path:
    settings = [f"PYTHONPATH={':'.join(map(str, packages))}", f"PYTHONPYCACHEPREFIX={file.parent}/bytecode"]
    python = shlex.join([*settings, sys.executable, "-P"])
    for script, arguments in ((file.with_suffix(".python"), ""), (file, "-c 'from kfcctl.main import main; main()'")):
        script.write_text(f'#!/bin/sh\nexec env -u PYTHONDONTWRITEBYTECODE {python} {arguments} "$@"\n')
        script.chmod(0o755)
    return file


def cpu_seconds(kfcctls: Mapping[str, Any], *args: object, repeats: int = 9) -> dict[str, float]:
    """The median for each `Kfcctl`, with the processes that it waits for. They take turns, after a run to warm up."""
    taken: dict[str, list[float]] = {name: [] for name in kfcctls}
    for _ in range(1 + repeats):
        for name, kfcctl in kfcctls.items():
            before = children_seconds()
            kfcctl.ok(*args)
            taken[name].append(children_seconds() - before)
    return {name: statistics.median(seconds[1:]) for name, seconds in taken.items()}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
