"""One `kfcctl` job with default options. It has the user's cache of builds, and a log of its own."""

import json
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.kernels.inputs import Inputs
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import ModelServer, call, reply, review


@dataclass(frozen=True)
class Outcome:
    command: str
    result: dict[str, Any]
    """What `--json` printed. Empty if the job was refused."""
    seconds: float
    report: bytes | None
    """Of the unpatched kernel's crash."""
    log: Path | None
    """The job's KFC_HOME, which is kept unless it ended `fixed`."""


def validate(given: Inputs, cache: Path) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        (patch := Path(folder, "fix.patch")).write_bytes(given.bug.fix(given.tree))
        return _job("validate", [given.tree, patch, *given.options], cache, {})


def fix(given: Inputs, cache: Path, report: bytes) -> Outcome:
    script = [
        *(call("edit", path=edit.path, old=edit.old, new=edit.new) for edit in given.bug.mend),
        call("submit", subject=f"phonet: fix a {given.bug.name}", explanation="This fix is scripted."),
        review(),
        reply(json.dumps({"experience": "This lesson is scripted."})),
    ]
    with tempfile.TemporaryDirectory() as folder, ModelServer(script) as server:
        (file := Path(folder, "report.txt")).write_bytes(report)
        return _job("fix", [given.tree, "--report", file, *given.options], cache, server.env)


def _job(command: str, arguments: list[str | Path], cache: Path, env: dict[str, str]) -> Outcome:
    home = Path(tempfile.mkdtemp(prefix="kfc-kernels-"))
    kfcctl = Kfcctl(home, KFC_CACHE=cache, KFC_ACCEL="tcg", **env)
    began = time.perf_counter()
    with kfcctl.started(command, *arguments, "--fresh-baseline", "--json") as running:
        _relay_progress(running)
        done = running.finish()
    seconds = time.perf_counter() - began
    result = done.json if done.out.strip() else {}
    blob = (result.get("baseline") or {}).get("report")
    report = blob and kfcctl.ok("show", result["job"], "--blob", blob["digest"]).out.encode(errors="surrogateescape")
    if result.get("verdict") != "fixed":
        return Outcome(command, result, seconds, report, home)
    shutil.rmtree(home)
    return Outcome(command, result, seconds, report, None)


def _relay_progress(running: Any) -> None:
    """A build is too long to wait for in silence."""
    shown, ended = 0, False
    while not ended:
        time.sleep(0.2)
        ended = running.process.poll() is not None
        progress = running.err
        print(progress[shown:], end="", file=sys.stderr, flush=True)
        shown = len(progress)
