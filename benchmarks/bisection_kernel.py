"""`kfcctl bisect` on 220 commits over the demo's kernel, with a flaky crash, an unrelated one and a broken stretch.

The history ends in the demo's tree, whose build is cached, and its commits touch only C files. Each of the two
stretches holds a commit that touches the crashing function, and so draws the search.
"""

import hashlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import Figure
from kfc_bench.demo import lab as demo
from tests.support import lab
from tests.support.kfcctl import Kfcctl

COMMITS = 220
GUILTY = 170

REPRODUCER = b"""\
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

/* The bug needs a semaphore that still has units. Whether this one has is drawn once in each guest: 2 times in 3. */
int main(void)
{
	struct stat drawn;
	eventfd_t unit;
	int fd = open("/tmp/drawn", O_WRONLY | O_CREAT | O_EXCL, 0600);

	if (fd >= 0 && ftruncate(fd, 1 + __builtin_ia32_rdtsc() / 1024 % 3))
		return 1;
	if (stat("/tmp/drawn", &drawn))
		return 1;
	fd = eventfd(drawn.st_size, EFD_SEMAPHORE | EFD_NONBLOCK);
	eventfd_read(fd, &unit);
	close(fd);
	return 0;
}
"""


class Edit(NamedTuple):
    subject: str
    path: str
    old: str
    new: str


_WAKE = "\twake_up_poll(&ctx->wqh, EPOLLHUP);\n"
_NAMED = "\tif (fops->owner && !try_module_get(fops->owner))\n"
_WARNING = '\tWARN_ON(!strcmp(name, "[eventfd]"));\n'
_IDA = "static DEFINE_IDA(eventfd_ida);\n"
_EDITS = {
    **{
        number: Edit("eventfd: drop a stale comment", demo.BUGGY_FILE, f"\t/* Note {number}. */\n{_WAKE}", _WAKE)
        for number in (30, 90, 135)
    },
    70: Edit("anon_inodes: warn of a reserved name", "fs/anon_inodes.c", _NAMED, _WARNING + _NAMED),
    110: Edit("anon_inodes: drop a false warning", "fs/anon_inodes.c", _WARNING + _NAMED, _NAMED),
    120: Edit("lib/bcd: rename an argument", "lib/bcd.c", "(val & 0x0f)", "(value & 0x0f)"),
    150: Edit("lib/bcd: mend the build", "lib/bcd.c", "(value & 0x0f)", "(val & 0x0f)"),
    200: Edit("eventfd: drop the comment on ids", demo.BUGGY_FILE, f"/* For fdinfo. */\n{_IDA}", _IDA),
}
_BUILT = ("lib/ctype.c", "lib/sort.c", "lib/argv_split.c")


def run() -> Iterator[Figure | str]:
    repository = prepared()
    guilty = _git(repository, "rev-parse", f"HEAD~{COMMITS - GUILTY}")
    with tempfile.TemporaryDirectory() as folder:
        (reproducer := Path(folder, "repro.c")).write_bytes(REPRODUCER)
        kernel = ("--config", lab.lab().config, "--repro", reproducer, "--kernel-args", demo.QUICK_BOOT)
        runs = ("--baseline-seconds", 3, "--run-seconds", 3, "--fresh-baseline")
        kfcctl = Kfcctl(os.environ.get("KFC_HOME") or Path(folder, "home"), KFC_CACHE=lab.CACHE)
        began = time.perf_counter()
        done = kfcctl("bisect", repository, "--commit", "HEAD", "--good", f"HEAD~{COMMITS}", *kernel, *runs, "--json")
    yield from done.err.splitlines()
    yield Figure("names the guilty commit", done.json.get("commit") == guilty, at_least=1)
    yield Figure("builds", sum(probe["was_built"] for probe in done.json["probes"]))
    for problem in ("does not build", "has another crash"):
        yield Figure(f"  skipped as it {problem}", sum(problem in probe["problem"] for probe in done.json["probes"]))
    yield Figure("time, with the baseline", time.perf_counter() - began, "s")


def prepared() -> Path:
    """A bare repository, which stays in the cache."""
    tree = lab.lab().tree
    stream = "".join(_commits(tree)).encode()
    repository: Path = lab.CACHE / "bisection" / f"{hashlib.sha256(tree.name.encode() + stream).hexdigest()[:12]}.git"
    if not repository.is_dir():
        draft = repository.with_name("partial")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        _git(draft, "init", "--quiet", "--bare", "--template=", "--initial-branch=main")
        in_one_pack = ("-c", "core.bigFileThreshold=1", "-c", "core.compression=1")
        _git(draft, *in_one_pack, f"--work-tree={tree}", "add", "--all", "--force")
        _git(draft, "fast-import", "--quiet", stdin=stream.replace(b"@TREE@", _git(draft, "write-tree").encode()))
        draft.rename(repository)
    return repository


def _commits(tree: Path) -> Iterator[str]:
    """For `git fast-import`. They are made from the last to the first, by undoing each."""
    others = [*_BUILT, *sorted(str(file.relative_to(tree)) for file in tree.glob("drivers/watchdog/*.c"))[:30]]
    files: dict[str, str] = {}
    made = []
    for number in range(COMMITS, 0, -1):
        edit = _EDITS.get(number)
        path = demo.BUGGY_FILE if number == GUILTY else edit.path if edit else others[number % len(others)]
        new = files.get(path) or (tree / path).read_text(encoding="utf-8")
        if number == GUILTY:
            subject, files[path] = "eventfd: drain a semaphore when it is closed", demo.unplant(new)
        elif edit:
            subject, files[path] = edit.subject, new.replace(edit.new, edit.old, 1)
        else:
            subject, files[path] = f"{Path(path).stem}: drop note {number}", f"{new}/* Note {number}. */\n"
        if files[path] == new:
            raise RuntimeError(f"commit {number} does not fit {path}")
        made.append((subject, "", {path: new}))
    for number, (subject, start, changed) in enumerate([("Linux 6.1", 'M 040000 @TREE@ ""\n', files), *made[::-1]]):
        yield f"commit refs/heads/main\ncommitter KFC <> {1_700_000_000 + number} +0000\n{_data(subject)}{start}"
        yield from (f"M 100644 inline {path}\n{_data(text)}" for path, text in changed.items())


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"


def _git(repository: Path, *arguments: str, stdin: bytes = b"") -> str:
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": str(repository)}
    done = subprocess.run(["git", *arguments], cwd=repository, env=env, input=stdin, stdout=subprocess.PIPE, check=True)
    return done.stdout.decode().strip()
