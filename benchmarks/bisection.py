"""Bisection of 1,000 made-up histories, against `git bisect run`. Its rules were tuned on seeds below 1,000 alone."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from benchmarks.bisection_histories import History, Shape
from benchmarks.figures import Figure, share

SEEDS = range(100_000, 101_000)
GITS_RUNS = 10
"""Of each commit, as syzbot's. Its script knows the bug from other crashes, and skips what it cannot judge."""
SHORT = 400

_SKIP = 125


class Outcome(NamedTuple):
    named: int | None
    builds: int


class Case(NamedTuple):
    history: History
    ours: Outcome
    holds_it: bool
    """Our answer, be it a commit or a range."""
    gits: Outcome


def run(seeds: range = SEEDS) -> Iterator[Figure]:
    cases = [_case(seed) for seed in seeds]
    ours = [(case.history.guilty, case.ours.named) for case in cases]
    gits = [(case.history.guilty, case.gits.named) for case in cases]
    yield share("names the guilty commit", [guilty == named for guilty, named in ours], at_least=95)
    wrong = 100 * mean(named not in (guilty, None) for guilty, named in ours)
    yield Figure("is sure of a wrong commit", wrong, "%", at_most=1)
    yield share("gives a range that holds it, where it names none", [c.holds_it for c in cases if not c.ours.named])
    yield share("git bisect names the guilty commit", [guilty == named for guilty, named in gits])
    yield share("git bisect names a wrong commit", [named not in (guilty, None) for guilty, named in gits])
    suspected = [case for case in cases if case.history.is_suspected]
    groups = {
        "it touches a suspect": suspected,
        f"it does, among at most {SHORT} commits": [case for case in suspected if case.history.tip <= SHORT],
        "it touches none": [case for case in cases if not case.history.is_suspected],
    }
    for name, group in groups.items():
        builds, by_git = mean(case.ours.builds for case in group), mean(case.gits.builds for case in group)
        yield Figure(f"mean builds when {name} ({len(group)})", builds)
        yield Figure("  git bisect's", by_git)
        yield Figure("  ratio", builds / by_git, at_most=0.5 if group is suspected else None)


def _case(seed: int) -> Case:
    history = History(seed, Shape())
    found = history.bisected()
    blame = found.blame
    assert blame
    held = history.has[int(blame.bad.id)] & ~(history.has[int(blame.good.id)] if blame.good else 0)
    ours = Outcome(int(blame.commit.id) if blame.commit else None, found.builds)
    with tempfile.TemporaryDirectory() as folder:
        return Case(history, ours, bool(held >> history.guilty & 1), _by_git(history, Path(folder)))


def _by_git(history: History, folder: Path) -> Outcome:
    def git(*arguments: str, stdin: str = "") -> str:
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}
        argv = ["git", "-c", "core.fsync=none", "-c", "core.compression=0", *arguments]
        return subprocess.run(
            argv, cwd=folder, env=env, input=stdin, capture_output=True, text=True, check=False
        ).stdout

    git("init", "--quiet", "--bare", "--template=", "--initial-branch=main")
    stream = "".join(
        f"commit refs/heads/main\nmark :{commit + 1}\ncommitter KFC <> {commit} +0000\ndata <<.\n{commit}\n.\n"
        + "".join(f"{word} :{parent + 1}\n" for word, parent in zip(("from", "merge"), parents, strict=False))
        for commit, parents in enumerate(history.parents)
    )
    git("fast-import", "--quiet", "--export-marks=marks", stdin=stream)
    marks = {sha: int(mark[1:]) - 1 for mark, sha in map(str.split, (folder / "marks").read_text().splitlines())}
    cases = "".join(f"{sha}) exit {_status(history, commit)};;\n" for sha, commit in marks.items())
    (folder / "judge").write_text(f"echo >>builds; read commit <BISECT_HEAD; case $commit in\n{cases}esac\n")
    git("bisect", "start", "--no-checkout", "main", min(marks, key=marks.__getitem__))
    named = re.search(r"(\w+) is the first bad commit", git("bisect", "run", "sh", "judge"))
    return Outcome(marks[named[1]] if named else None, (folder / "builds").stat().st_size)


def _status(history: History, commit: int) -> int:
    held = history.has[commit]
    seen = {history.run(held) for _ in range(GITS_RUNS)} if history.builds(held) else set()
    return 1 if "bug" in seen else 0 if seen == {"clean"} else _SKIP
