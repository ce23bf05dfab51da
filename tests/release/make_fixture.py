"""Use an older KFC as its users did, and keep its home, a backup, and what it said of them.

    python -m tests.release.make_fixture COMMIT

The commit's code runs with this environment's libraries and the system's nats-server. The result is COMMIT.tar.xz
beside this file, which test_formats.py finds.
"""

import contextlib
import io
import json
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from tests.project.samples import SHELL
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import HANG, ModelServer, call, reply, review
from tests.support.trees import write_tree

HERE = Path(__file__).parent
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

MEND = call("bash", command="sed -i '/add/s/- /+ /' calc.sh")
SUBMIT = call("submit", subject="calc: add, not subtract", explanation="The sign was wrong.")
LESSON = reply(json.dumps({"root_cause": "A wrong sign.", "experience": "Check the operator before the operands."}))
QUERY = "BUG: KASAN: use-after-free in ring_read+0x10/0x80\nCall Trace:\n ring_read+0x10/0x80\n vfs_read+0x1/0x2\n"

_PATCH = b"""\
--- a/calc.sh
+++ b/calc.sh
@@ -1,2 +1,2 @@
-add() { echo $(($1 - $2)); }
+add() { echo $(($1 + $2)); }
 mul() { echo $(($1 * $2)); }
"""
_CASES = [
    {
        "id": f"made-up-{function}",
        "report": QUERY.replace("ring_read", function),
        "reported_at": "2023-01-02",
        "fixed_at": "2023-02-03",
        "fix_commit": str(number) * 40,
        "fix_subject": f"ring: hold a reference in {function}()",
        "fix_diff": "--- a/fs/ring.c\n+++ b/fs/ring.c\n@@ -1 +1,2 @@\n+get(ring);\n use(ring);\n",
    }
    for number, function in enumerate(("ring_read", "ring_poll", "queue_flush"), 1)
]
# The server's folder holds its token. Logs and the rest of the cache are of the machine, and may be deleted.
_LEFT_OUT = re.compile(r"home/(server|service-logs|cache/(?!trees|pins)[^/]+)(/.*)?")


def programs():
    """A job goes on after its baseline only with the programs that gave it."""
    found = filter(None, (shutil.which(name, path=SYSTEM_PATH) for name in ("sh", "cc", "c++")))
    return {str(path): path.stat().st_size for path in (Path(each).resolve() for each in found)}


def answers(kfcctl):
    """What a KFC says of everything in its home."""
    jobs = kfcctl.ok("jobs", "--json").json_lines
    return {
        "jobs": jobs,
        "show": [kfcctl.ok("show", job["job"], "--json").json for job in jobs],
        "log": [kfcctl.events(job["job"]) for job in jobs],
        "memory": kfcctl.ok("memory", "list", "--json").json_lines,
        "history": kfcctl.ok("history", "search", "-", "--json", stdin=QUERY.encode()).json["matches"],
    }


class _Release(Kfcctl):
    """It gets nothing of this process's environment."""

    def _env(self, extra):
        return {name: str(value) for name, value in (self.env | extra).items()}


def _installed(commit, folder):
    code = folder / "code"
    code.mkdir()
    packed = subprocess.run(["git", "archive", commit], cwd=HERE.parents[1], check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x"], cwd=code, input=packed, check=True)
    roots = ":".join(str(package.parent) for package in code.rglob("kfc*") if (package / "py.typed").exists())
    # Not in the environment, as jobs record their PYTHONPATH.
    start = f"import sys; sys.path[:0] = {roots!r}.split(':'); from kfcctl.main import main; main()"
    (program := code / "kfcctl").write_text(f"#!{sys.executable}\n{start}\n")
    program.chmod(0o755)
    own = {"HOME": folder / "user", "PATH": SYSTEM_PATH, "KFC_EMBEDDING_MODEL": "none"}
    return _Release(folder / "home", program, **own)


def _use(kfcctl, folder):
    """Returns the jobs' ids, by what became of them."""
    target = (write_tree(folder / "project", SHELL), "--test-id", "add")
    kfcctl.ok("history", "import", "-", stdin="\n".join(map(json.dumps, _CASES)).encode())
    kfcctl.ok("validate", target[0], "-", *target[1:], stdin=_PATCH)
    with ModelServer([MEND, SUBMIT, review(), LESSON, MEND, HANG]) as model:
        kfcctl.ok("repair", *target, **model.env)
        with kfcctl.started("repair", *target, "--no-memory", **model.env) as running:
            running.wait_for(lambda: len(model.requests) == 6, "the second request")
        write_tree(target[0], {"tests/run.sh": "sleep 0.2\n" + SHELL["tests/run.sh"]})
        with kfcctl.started("repair", *target, **model.env) as running:
            running.wait_for(lambda: len(list(kfcctl.home.glob("service-logs/*"))) == 4, "the job's start")
    ids = [job["job"] for job in kfcctl.ok("jobs", "--json").json_lines]
    assert not kfcctl.events(ids[-1], "BaselineDone"), "the last job was stopped too late; try again"
    return dict(zip(("validation", "repair", "stopped after a step", "stopped in its baseline"), ids, strict=True))


def _portable(member):
    if _LEFT_OUT.fullmatch(member.name):
        return None
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def _contents(archive):
    with tarfile.open(fileobj=archive) as tar:
        for member in tar:
            yield f"{member.name} {member.linkname}".encode()
            yield (data := tar.extractfile(member).read() if member.isfile() else b"")
            with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(data)) as backup:
                yield from map(backup.read, backup.namelist())


def make(commit):
    with tempfile.TemporaryDirectory(prefix="kfc-release-", dir="/tmp") as name, contextlib.chdir(name):
        kfcctl = _installed(commit, folder := Path(name))
        said = {"ids": _use(kfcctl, folder), "programs": programs(), "answers": answers(kfcctl)}
        kfcctl.ok("export", said["ids"]["repair"], "--output", "exported")
        said["exported"] = json.loads(Path("exported/run_manifest.json").read_text())["files"]
        said["backup"] = kfcctl.ok("backup", "backup.zip", "--json").json
        Path("said.json").write_text(json.dumps(said))
        with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:xz") as tar:
            for member in ("home", "backup.zip", "said.json"):
                tar.add(member, filter=_portable)
    ours = (Path.home(), HERE.parents[1], sys.prefix, sys.base_prefix + "/lib", socket.gethostname())
    contents = b"\n".join(_contents(io.BytesIO(archive.getvalue())))
    found = [text for text in map(str, ours) if re.search(rb"%s\b" % re.escape(text.encode()), contents)]
    assert not found, f"it would hold {found}"
    (HERE / f"{commit}.tar.xz").write_bytes(archive.getvalue())


if __name__ == "__main__":
    make(*sys.argv[1:])
