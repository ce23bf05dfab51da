"""The `compile` tool: builds only the objects that a workspace's changes touch."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import ClassVar

from pydantic import BaseModel

from kfc_bus.service import Work
from kfc_bus.tools import Output
from kfc_schemas.errors import BadCall
from kfc_schemas.events import ToolCall
from kfc_schemas.job import Job
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build.make import PLAIN_PATH, diagnostics
from kfc_validator.kernel.build.patched import patched
from kfc_validator.kernel.build.records import record_of, sources_by_object
from kfc_validator.kernel.checks.whole_config import compile_whole
from kfc_workspace.diffs import changes
from kfc_workspace.threads import in_thread

_USERS_PER_HEADER = 3
_BUILD_RULES = ("Makefile", "Kbuild")


@dataclass(frozen=True)
class Compile:
    """Compile the files that you have changed with the job's kernel config, and show errors and warnings.

    A header is checked through a few files that include it. This takes seconds; it does not link or run anything.
    """

    name: ClassVar[str] = "compile"
    bench: Bench
    work: Work
    call: ToolCall

    class Args(BaseModel):
        pass

    @staticmethod
    def is_for(job: Job) -> bool:
        return job.spec.target.kind == "kernel"

    async def __call__(self, args: Args) -> Output:
        bench, work, diff, seconds = self.bench, self.work, self.call.diff, self.call.timeout
        if diff is None or not diff.size:
            raise BadCall("No file has been changed yet, so there is nothing to compile.")
        async with patched(bench.storage, await bench.base(work), await work.blobs.get(diff)) as kernel:
            paths = [file.path for file in changes(kernel.diff) if not file.is_removed_file]
            new = {path for path in paths if not (kernel.base.tree.path / path).exists()}
            targets, unbuilt = await in_thread(partial(targets_for, paths, new, kernel.base.output))
            # A cut kernel may leave out what has been changed.
            whole = await compile_whole(bench, work, kernel)
            if whole.failure:
                return Output(
                    f"Failed to compile: {' '.join(whole.files)}\n{diagnostics(whole.failure.text)}", error=True
                )
            unbuilt = [
                path for path in unbuilt if path not in whole.files and not (whole.files and path.endswith(".h"))
            ]
            note = f"Not part of this config's build, so not checked: {', '.join(unbuilt)}." if unbuilt else ""
            if not targets:
                done = f"Compiled: {' '.join(whole.files)}" if whole.files else "Nothing was compiled."
                return Output(f"{done} {note}".strip())
            try:
                built = await asyncio.wait_for(kernel.make(["--keep-going", *targets]), seconds)
            except TimeoutError:
                return Output(f"Compiling {' '.join(targets)} took over {seconds:g} s.", error=True, timed_out=True)
        summary = f"{'Compiled' if built.ok else 'Failed to compile'}: {' '.join(targets)}"
        return Output("\n".join(filter(None, (summary, diagnostics(built.text), note))), error=not built.ok)


def targets_for(paths: Sequence[str], new: set[str], output: Path) -> tuple[list[str], list[str]]:
    """Returns what to make, and the changed files that none of it uses. `output` is the base build."""
    targets: list[str] = []
    included = []
    rules_changed = any(PurePosixPath(path).name in _BUILD_RULES for path in paths)
    for path in map(PurePosixPath, paths):
        compiled = path.with_suffix(".o")
        if path.suffix in (".c", ".S") and (
            record_of(output / compiled).exists() or (rules_changed and str(path) in new)
        ):
            targets.append(str(compiled))
        elif path.name in _BUILD_RULES and path.parent.name and (output / path.parent / "built-in.a").exists():
            targets.append(f"{path.parent}/")
        elif path.name.startswith("Kconfig") or path.name in _BUILD_RULES:
            targets.append("prepare")
        elif str(path) not in new:
            included.append(str(path))
    users = _users_of(included, output) if included else {}
    for name, objects in users.items():
        by_nearness = sorted(objects, key=lambda user: (user not in targets, -_kinship(name, user), user))
        targets += by_nearness[:_USERS_PER_HEADER]
    usable = [target for target in dict.fromkeys(targets) if PLAIN_PATH.fullmatch(target)]
    return usable, [name for name in included if not users[name]]


def _users_of(paths: Sequence[str], output: Path) -> dict[str, list[str]]:
    users: dict[str, list[str]] = {path: [] for path in paths}
    for user, read in sources_by_object(output):
        for path in read.intersection(paths):
            users[path].append(user)
    return users


def _kinship(header: str, user: str) -> int:
    """`fs/eventfd.o` has most to do with `include/linux/eventfd.h`, and then come the header's neighbours."""
    same_name = PurePosixPath(header).stem == PurePosixPath(user).stem
    return 100 * same_name + len(PurePosixPath(os.path.commonpath([header, user])).parts)
