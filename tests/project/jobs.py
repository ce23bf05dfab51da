"""A project job whose requests go straight to the services' handlers."""

import difflib
import importlib.util
import json
import shutil
import venv
from pathlib import Path

from kfc_runtime.home import Home
from kfc_sandbox import service as sandbox
from kfc_schemas.address import Address, Entry, Queue
from kfc_schemas.events import BaselineRequested, CrashSubmitted, PatchSubmitted, ToolCall
from kfc_schemas.project import ProjectTarget
from kfc_schemas.spec import Repair, Validate
from kfc_validator import service as validator
from kfc_workspace.trees import TreeStore
from tests.support.memory import MemoryBlobs, MemoryLog

SYSTEM_PATH = "/usr/bin:/bin"


class Job:
    @classmethod
    async def start(cls, folder, tree, *test_ids, reported=None, patch=None, **target):
        """Runs the baseline. With the edits of a `patch`, the job is to judge that, and is no repair."""
        job = cls()
        job.home, job.tree, job.blobs = Home(folder, folder / "cache"), tree, MemoryBlobs()
        source = await TreeStore(job.home.cache).snapshot(str(tree))
        target = ProjectTarget(test_ids=test_ids, failure_output=reported and job.blobs.add(reported), **target)
        task = Validate(patch=job.blobs.add(diff_of(tree, patch))) if patch else Repair()
        job.log = MemoryLog(CrashSubmitted(source=source, target=target, task=task), job.blobs)
        address = Address(Queue.VALIDATOR, "baseline", "e0")
        job.log.append(Entry(address, BaselineRequested()))
        job.baseline = await job._ask(validator, BaselineRequested())
        job.log.append(Entry(address.reply, job.baseline))
        return job

    async def validate(self, patch):
        """Takes a diff, or the edits that `diff_of` does."""
        diff = patch if isinstance(patch, bytes) else diff_of(self.tree, patch)
        return await self._ask(validator, PatchSubmitted(attempt=1, round=1, diff=self.blobs.add(diff)))

    async def bash(self, command, diff=None, timeout=100):
        arguments = json.dumps({"command": command})
        call = ToolCall(attempt=1, step=1, index=0, name="bash", arguments=arguments, diff=diff, timeout=timeout)
        return await self._ask(sandbox, call)

    def text(self, blob):
        return self.blobs.stored[blob.digest].decode()

    async def _ask(self, module, request):
        service = module.create(self.home)
        try:
            return await service.workers[0].handle(request, self.log.work())
        finally:
            await service.close()


def diff_of(tree, edits):
    """For each path: its new text, a pair of a part and what replaces it, or None to delete it."""
    lines = []
    for path, edit in edits.items():
        old = (tree / path).read_text() if (tree / path).exists() else None
        assert not isinstance(edit, tuple) or edit[0] in old, f"{path} lacks {edit[0]}"
        new = old.replace(*edit) if isinstance(edit, tuple) else edit
        names = ("/dev/null" if old is None else f"a/{path}", "/dev/null" if new is None else f"b/{path}")
        lines += difflib.unified_diff((old or "").splitlines(True), (new or "").splitlines(True), *names)
    return "".join(lines).encode()


def virtualenv(folder):
    """One that holds pytest and none of our plugins, which take seconds to load. Returns its site-packages."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/python*/site-packages")
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        shutil.copytree(Path(importlib.util.find_spec(name).origin).parent, site / name)
    for metadata in Path(importlib.util.find_spec("pluggy").origin).parents[1].glob("pluggy-*.dist-info"):
        shutil.copytree(metadata, site / metadata.name)
    shutil.copy(site / "pytest/__main__.py", folder / "bin/pytest")
    shutil.copy(importlib.util.find_spec("py").origin, site)
    # Collecting garbage takes a tenth of so short a run.
    (site / "quick.pth").write_text("import atexit, gc; gc.disable(); atexit.register(gc.freeze)\n")
    script = folder / "bin/pytest"
    script.write_text(f"#!{folder}/bin/python\n{script.read_text()}")
    script.chmod(0o755)
    return site


def told(done):
    """The reason and each claim, a line each."""
    return "\n".join([done.reason, *map(str, getattr(done.evidence, "claims", ()))])


def kinds(done):
    return sorted({flag.partition(":")[0] for flag in done.flags})
