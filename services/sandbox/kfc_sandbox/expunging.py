"""Hiding the credentials in a tree's history. What the snapshot itself holds is source, and stays as it is."""

import hashlib
import os
import re
import zlib
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kfc_runtime.keys import own_mask
from kfc_runtime.masking import Mask
from kfc_schemas.sizes import MIB
from kfc_workspace import credentials, kbuild
from kfc_workspace.git import Answer
from kfc_workspace.screening import small_file
from kfc_workspace.threads import in_thread

HIDDEN = "[hidden, as this file may hold credentials]\n"

_BATCH_BYTES = 32 * MIB

Git = Callable[..., Awaitable[Answer]]
"""Runs git in one repository."""


class _Object(NamedTuple):
    id: bytes
    kind: bytes
    size: int
    path: str


@dataclass(frozen=True)
class Censor:
    snapshot: Path
    own: Mask = field(default_factory=own_mask)

    def mask_for(self, path: str, data: bytes) -> Mask:
        """The path of a commit's message is empty."""
        found = credentials.secrets_in(path, data, will_run=False)
        present = small_file(f"{self.snapshot}/{path}") if found else b""
        return self.own.plus(secret for secret in found if secret not in present)

    def message(self, text: str) -> str:
        return self.mask_for("", text.encode(errors="replace")).text(text)

    def commit(self, shown: str, prefix: str) -> str:
        """For what `git show` prints."""
        message, *files = re.split(r"(?m)^(?=diff --(?:git|cc) )", shown)
        return "".join([self.message(message), *(self._diff(each, prefix) for each in files)])

    def _diff(self, diff: str, prefix: str) -> str:
        header = diff.partition("\n")[0]
        names = re.split(r'"? "?[ab]/|(?<=^diff --cc) "?', header.removesuffix('"'))[1:] or [""]
        if any(map(credentials.is_credential, names)):
            return f"{header}\n{HIDDEN}"
        lines = re.sub(r"(?m)^[-+ ]", "", diff).encode(errors="replace")
        return self.mask_for(names[-1].removeprefix(prefix), lines).text(diff)


async def replace_secrets(git: Git, git_dir: Path, objects: list[bytes], censor: Censor) -> set[bytes]:
    """Gives the ids, among those from `rev-list --objects`, that now have a replacement and must not be copied.

    Commits keep their ids, which a Fixes tag needs. The index must have been compared with the snapshot.
    """
    changed = set((await git("diff-files", "--name-only", "-z")).checked().names)
    entries = (entry.partition("\t") for entry in (await git("ls-files", "--stage", "-z")).checked().names)
    index = {path: about.split()[1].encode() for about, _, path in entries}
    visible = {blob for path, blob in index.items() if path not in changed}
    # Linux's old sources are gigabytes, and public.
    skips_code = kbuild.is_kernel(index)
    unseen = b"".join(line + b"\n" for line in objects if line.partition(b" ")[0] not in visible)
    described = await git("cat-file", "--batch-check=%(objectname) %(objecttype) %(objectsize) %(rest)", stdin=unseen)
    replaced: set[bytes] = set()

    def replace(old: _Object, data: bytes) -> None:
        _write_replacement(git_dir, old, data)
        replaced.add(old.id)

    def examine(batch: list[_Object], output: bytes) -> None:
        end = -1
        for each in batch:
            start = output.index(b"\n", end + 1) + 1
            data = output[start : (end := start + each.size)]
            is_public = skips_code and credentials.is_code(each.path)
            if (masked := (censor.own if is_public else censor.mask_for(each.path, data))(data)) != data:
                replace(each, masked)

    to_read = []
    for name, kind, size, path in re.findall(rb"(?m)^(\w+) (blob|commit) (\d+) (.*)", described.checked().output):
        each = _Object(name, kind, int(size), os.fsdecode(path))
        if each.kind == b"blob" and (credentials.is_credential(each.path) or each.size > _BATCH_BYTES):
            replace(each, HIDDEN.encode())
        elif censor.own.secrets or not (skips_code and credentials.is_code(each.path)):
            to_read.append(each)
    for batch in _batches(to_read):
        answer = await git("cat-file", "--batch", stdin=b"".join(each.id + b"\n" for each in batch))
        await in_thread(partial(examine, batch, answer.checked().output))
    return replaced


def _batches(objects: list[_Object]) -> Iterator[list[_Object]]:
    batch, size = [], 0
    for each in objects:
        batch.append(each)
        if (size := size + each.size) > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _write_replacement(git_dir: Path, old: _Object, data: bytes) -> None:
    """Git reads through the ref, but `stash` and `commit` also want to find something under the old id."""
    whole = b"%s %d\0%s" % (old.kind, len(data), data)
    new = hashlib.new("sha1" if len(old.id) == 40 else "sha256", whole, usedforsecurity=False).hexdigest()
    for name in (new, old.id.decode()):
        (git_dir / "objects" / name[:2]).mkdir(exist_ok=True)
        (git_dir / "objects" / name[:2] / name[2:]).write_bytes(zlib.compress(whole, 1))
    (git_dir / "refs/replace").mkdir(exist_ok=True)
    (git_dir / "refs/replace" / old.id.decode()).write_text(f"{new}\n")
