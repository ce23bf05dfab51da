"""Keeping credentials out of a snapshot, and putting them back where a patch must meet the user's real files."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from kfc_runtime.keys import own_mask
from kfc_runtime.masking import MARK, Mask, stand_in
from kfc_schemas.sizes import MIB
from kfc_workspace import credentials, kbuild
from kfc_workspace.git import unquote

# Anything larger is data.
_MAX_BYTES = 4 * MIB


@dataclass(frozen=True)
class Screen:
    withheld: set[str]
    """Files that are credentials as a whole."""
    mask: Mask
    """For those within other files."""


def screen(
    folder: Path, paths: Collection[str], tracked: Collection[str], elsewhere: Mapping[str, str], patch: bytes
) -> Screen:
    """A value that the source holds too is no secret. Source is what is tracked, tests, plain code and `patch`."""

    def read(path: str) -> bytes:
        return small_file(elsewhere.get(path) or f"{folder}/{path}")

    own = {path for path in paths if path not in tracked}
    withheld = {*filter(credentials.is_credential, own), *filter(credentials.is_login, paths)}
    suspects = {path for path in own - withheld if not credentials.is_test(path)}
    if kbuild.is_kernel(paths):
        # One that came as an archive has no tracked file, and builds are cached by its exact content.
        suspects = {path for path in suspects if (tracked or "/" not in path) and not credentials.is_code(path)}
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


def restored(patch: bytes, folder: Path) -> bytes:
    """Only a stand-in that the patch found in place counts, so that it cannot ask for a secret by guessing."""
    if MARK not in patch:
        return patch
    secrets = set(own_mask().secrets)
    for name in re.findall(rb'(?m)^--- ("a/.+"|a/[^\t\n]+)', patch):
        path = unquote(os.fsdecode(name)).removeprefix("a/")
        secrets |= credentials.secrets_in(path, small_file(f"{folder}/{path}"), will_run=False)
    old_lines = b"\n".join(re.findall(rb"(?m)^[ -].*", patch))
    for secret in secrets:
        if stand_in(secret) in old_lines:
            patch = patch.replace(stand_in(secret), secret)
    return patch


def _used_by_tests(withheld: set[str], tests: Iterable[bytes]) -> set[str]:
    """Such as a server's throwaway key. Without it the tests would fail, whatever the patch."""
    names = {path: os.fsencode(path.rpartition("/")[2]) for path in withheld if credentials.may_serve_tests(path)}
    unused = _absent_from(tests, set(names.values()))
    return {path for path, name in names.items() if name not in unused}


def _absent_from(files: Iterable[bytes], secrets: set[bytes]) -> set[bytes]:
    for data in files if secrets else ():
        secrets = {secret for secret in secrets if secret not in data}
    return secrets


def small_file(place: str) -> bytes:
    """Whoever takes the file in reports one that cannot be read."""
    try:
        status = os.lstat(place)
        return Path(place).read_bytes() if stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_BYTES else b""
    except OSError:
        return b""
