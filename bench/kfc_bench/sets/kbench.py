"""kBench's records: a syzbot bug's page with its real fix, one JSON file each."""

import re
import tempfile
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from pydantic import Field, ValidationError

from kfc.inputs import Contents, KernelFiles, read_file
from kfc_bench import machine
from kfc_bench.sets.common import Listed, Listing, Selection, fixed_files, require_out_of_sight, snapshot, stored
from kfc_bus.service import Blobs
from kfc_crash.decoding import decode
from kfc_runtime.home import Home
from kfc_schemas.bench import BenchBug
from kfc_schemas.errors import BadInput
from kfc_schemas.spec import Cutoff, SyzPrograms
from kfc_schemas.values import Source
from kfc_scraper import reproduction, syzbot
from kfc_scraper.links import repository_of
from kfc_scraper.records import first_problem
from kfc_scraper.syzbot_mail import can_run
from kfc_scraper.web import Unreadable, Web
from kfc_workspace.trees import TreeStore

_SUFFIX = re.compile(r"\.json(\.gz)?$", re.I)
_COMMIT = re.compile(r"[0-9a-f]{7,40}")
_KIND = re.compile(r"K[A-Z]*SAN: [\w-]+|UBSAN|KFENCE|WARNING|kernel BUG|.+?(?= (?:in|at|for|on) |$)")


class _Crash(syzbot.Crash):
    title: str = ""
    syzkaller_commit: str = ""


class _Record(syzbot.Bug):
    crashes: list[_Crash]  # type: ignore[assignment]
    parent_of_fix_commit: str | None = Field(default=None, alias="parent_of_fix_commit")
    patch: str


def listing(path: Path, web: Web, selection: Selection) -> Listing:
    if not path.exists():
        raise BadInput(f"cannot read the kBench records {path}: no such file or folder")
    require_out_of_sight(path)
    files = sorted(file for file in path.iterdir() if _SUFFIX.search(file.name)) if path.is_dir() else [path]
    # macOS leaves a `._NAME` beside each file of an archive.
    names = {_SUFFIX.sub("", file.name): file for file in files if not file.name.startswith(".")}
    if not names:
        raise BadInput(f"{path} holds no kBench records, which are named *.json")
    return {
        name: Listed(partial(_fetch, file, web, selection), partial(_check, file, selection))
        for name, file in names.items()
    }


def kind_of(title: str) -> str:
    found = _KIND.match(re.sub(r" \(\d+\)$", "", title.strip()))
    return found[0].replace("slab-use-after-free", "use-after-free") if found else "untitled"


def _read(file: Path) -> _Record:
    try:
        record = _Record.model_validate_json(decode(read_file(file, "record")))
    except ValidationError as error:
        raise BadInput(f"{file.name} is not a kBench record: {first_problem(error)}") from None
    fixed_files(record.patch.encode(errors="replace"))
    return record


def _check(file: Path, selection: Selection) -> str | None:
    """A record has only links to its config and reproducer, but its title names the detector."""
    record = _read(file)
    crash = _runnable(record, selection)[0]
    _place_of(record, crash)
    if not crash.c_reproducer:
        _syz_paths(selection, crash)
    return machine.kernel_obstacle(title=crash.title or record.title, build_image=selection.build_image)


async def _fetch(file: Path, web: Web, selection: Selection, blobs: Blobs) -> BenchBug:
    record = _read(file)
    try:
        crash, files = await _inputs(record, web, selection, blobs)
        repository, commit = _place_of(record, crash)
        source = await snapshot(selection.clone or await reproduction.git_url(web, repository_of(repository)), commit)
    except Unreadable as error:
        raise BadInput(str(error)) from None
    hidden = (record.id, *(commit.hash for commit in record.fix_commits if commit.hash))
    files.cutoff = Cutoff(before=await _day_of(source), excluded_fixes=hidden)
    subject = "; ".join(commit.title for commit in record.fix_commits)
    return await stored(blobs, source, files, kind_of(record.title), record.patch.encode(errors="replace"), subject)


async def _inputs(record: _Record, web: Web, selection: Selection, blobs: Blobs) -> tuple[_Crash, KernelFiles]:
    crashes = {
        replace(reproduction.listed(crash), repro_link=crash.c_reproducer or crash.syz_reproducer): crash
        for crash in _runnable(record, selection)
    }
    chosen, config = await reproduction.first_runnable(web, list(crashes))
    crash, syz = crashes[chosen], None
    if not crash.c_reproducer:
        execprog, executor = [await blobs.put(path.read_bytes()) for path in _syz_paths(selection, crash)]
        syz = SyzPrograms(execprog=execprog, executor=executor)
    program, report = await web.text(chosen.repro_link), await reproduction.report_of(web, chosen)
    files = KernelFiles(
        config.encode(),
        Contents.named(chosen.repro_link, (program if syz else reproduction.marked(program, chosen, report)).encode()),
        Contents.named(chosen.report_link, report.encode()) if report.strip() else None,
        build_image=selection.build_image,
        syz=syz,
    )
    files.title = files.title or record.title
    return crash, files


def _runnable(record: _Record, selection: Selection) -> list[_Crash]:
    """Those with a C reproducer first."""
    crashes = [crash for crash in record.crashes if crash.c_reproducer or crash.syz_reproducer]
    if not crashes:
        raise BadInput("it has no reproducer")
    if not (ours := [crash for crash in crashes if can_run(crash.architecture)]):
        raise reproduction.OtherArchitecture(*(crash.architecture for crash in crashes))
    if not (whole := [crash for crash in ours if crash.kernel_config]):
        raise BadInput("it has no config")
    if not (usable := [crash for crash in whole if crash.c_reproducer or selection.syz_execprog]):
        raise BadInput("it has only a syz reproducer, which needs --syz-execprog")
    return sorted(usable, key=lambda crash: not crash.c_reproducer)


def _syz_paths(selection: Selection, crash: _Crash) -> tuple[Path, Path]:
    pattern = selection.syz_execprog or ""
    if "{commit}" in pattern and not _COMMIT.fullmatch(crash.syzkaller_commit):
        raise BadInput("it names no syzkaller commit to put in the path of --syz-execprog")
    execprog = Path(pattern.replace("{commit}", crash.syzkaller_commit)).expanduser()
    paths = execprog, execprog.parent / "syz-executor"
    for path in paths:
        try:
            with path.open("rb") as file:
                magic = file.read(4)
        except OSError as error:
            raise BadInput(f"cannot read {path}: {error.strerror}") from None
        if magic != b"\x7fELF":
            raise BadInput(f"{path} is not a compiled program")
    return paths


def _place_of(record: _Record, crash: _Crash) -> tuple[str, str]:
    """The repository and the fix's parent, so that the real fix applies and no later commit is there."""
    commit, repository = crash.kernel_source_commit, crash.kernel_source_git
    if record.parent_of_fix_commit:
        commit = record.parent_of_fix_commit
        repository = next((fix.repo for fix in record.fix_commits if fix.repo), repository)
    if not _COMMIT.fullmatch(commit):
        raise BadInput(f"it names no commit, but {commit!r:.60}")
    return repository, commit


async def _day_of(source: Source) -> str:
    history = (await TreeStore(Home.from_settings().cache).open(source)).history
    if history is None:
        raise BadInput(f"cannot read the history of {source.origin}")
    with tempfile.TemporaryDirectory(prefix="kfc-kbench-") as scratch:
        shown = await history.lend_to(Path(scratch, "git"))("log", "--max-count=1", "--format=%ct")
    return datetime.fromtimestamp(int(shown.checked().line), UTC).date().isoformat()
