"""Keeping credentials out of a snapshot, and putting them back where a patch must meet the user's real files."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from kfc_runtime.keys import own_mask
from kfc_runtime.masking import MARK, Mask
from kfc_schemas.sizes import MIB
from kfc_text.diffs import unquote
from kfc_workspace import credentials, kbuild
from kfc_workspace.scan import Change

# Anything larger is data.
_MAX_BYTES = 4 * MIB


@dataclass(frozen=True)
class Screen:
    withheld: set[str]
    """Files that are credentials as a whole."""
    mask: Mask
    """For those within other files."""


def screen(paths: Mapping[str, str], tracked: Collection[str], patch: bytes) -> Screen:
    """`paths` has the place of each file.

    A value that the source holds too is no secret. Source is what is tracked, tests, plain code and `patch`.
    """

    def read(path: str) -> bytes:
        return small_file(paths[path])

    own = {path for path in paths if path not in tracked}
    # A link or a program may have such a name too.
    named = (path for path in filter(credentials.is_credential, own) if _is_data(paths[path]))
    withheld = {*named, *filter(credentials.is_login, paths)}
    suspects = own - withheld
    if kbuild.is_kernel(paths):
        # One that came as an archive has no tracked file, and builds are cached by its exact content.
        suspects = {path for path in suspects if (tracked or "/" not in path) and not credentials.is_code(path)}
    suspects = {path for path in suspects if not credentials.is_test(path)}
    secrets: set[bytes] = set()
    for path in list(suspects):
        data = read(path)
        if not credentials.is_code(path) and credentials.holds_private_key(data):
            withheld.add(path)
        elif b"\0" not in data and (found := credentials.secrets_in(path, data, will_run=True)):
            secrets |= found
        elif credentials.is_code(path):
            suspects.remove(path)
    withheld -= _used_by_tests(withheld, map(read, filter(credentials.is_test, paths)))
    source = (read(path) for path in paths if path not in suspects and path not in withheld)
    return Screen(withheld, own_mask().plus(_absent_from(source, {each for each in secrets if each not in patch})))


def tracked_secrets(snapshot: Path, paths: Collection[str]) -> Mask:
    """Of the credential files that stay in a snapshot, since tests may need them. The model does not."""
    holders = {path for path in paths if credentials.is_credential(path) or path.endswith((".pem", ".key"))}
    secrets: set[bytes] = set()
    for path in holders:
        if not credentials.is_test(path):
            secrets |= credentials.secrets_in(path, small_file(f"{snapshot}/{path}"), will_run=False)
    source = (small_file(f"{snapshot}/{path}") for path in paths if path not in holders)
    return Mask(frozenset(_absent_from(source, secrets)))


def restored(patch: bytes, folder: Path) -> bytes:
    if MARK not in patch:
        return patch
    names = re.findall(rb'(?m)^--- ("a/.+"|a/[^\t\n]+)', patch)
    paths = [unquote(os.fsdecode(name)).removeprefix("a/") for name in names]
    return _mask_of(folder, paths).undo(patch, found_in=b"\n".join(re.findall(rb"(?m)^[ -].*", patch)))


def unmasked(change: Change, folder: Path) -> Change:
    """The change as it is to the user's own file."""
    if not change.old or MARK not in change.old.data.replace(b"\0", b""):
        return change
    undo = partial(_mask_of(folder, [change.path]).undo, found_in=change.old.data)
    old, new = (file and replace(file, data=undo(file.data)) for file in (change.old, change.new))
    return Change(change.path, old, new)


def _mask_of(folder: Path, paths: Iterable[str]) -> Mask:
    found = (credentials.secrets_in(path, small_file(f"{folder}/{path}"), will_run=False) for path in paths)
    return own_mask().plus(secret for secrets in found for secret in secrets)


def _used_by_tests(withheld: set[str], tests: Iterable[bytes]) -> set[str]:
    """Such as a server's throwaway key. Without it the tests would fail, whatever the patch."""
    names = {path: os.fsencode(path.rpartition("/")[2]) for path in withheld if credentials.may_serve_tests(path)}
    unused = _absent_from(tests, set(names.values()))
    return {path for path, name in names.items() if name not in unused}


def _absent_from(files: Iterable[bytes], secrets: set[bytes]) -> set[bytes]:
    for data in files if secrets else ():
        secrets = {secret for secret in secrets if secret not in data}
    return secrets


def _is_data(place: str) -> bool:
    is_program = small_file(place).startswith(b"#!") and not Path(place).name.startswith(".")
    return not (is_program or Path(place).is_symlink())


def small_file(place: str) -> bytes:
    """Whoever takes the file in reports one that cannot be read."""
    try:
        status = os.lstat(place)
        return Path(place).read_bytes() if stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_BYTES else b""
    except OSError:
        return b""
