"""Whether bubblewrap can do here what a job will ask of it, and what to do if not."""

import subprocess
from pathlib import Path

from kfc_runtime.disk import as_disk_full
from kfc_runtime.home import Home
from kfc_runtime.process import find_program
from kfc_runtime.requirements import Requirement
from kfc_text.showing import one_line, readable
from kfc_workspace.confine import Mount, Overlay, sandbox_options
from kfc_workspace.files import scratch_folder

_INSTEAD = "A project's job can do without it, with --environment-backend image or current"
_NEWER = (
    "too old: overlays need version 0.11 or later. Debian has that in its updates (apt-get update && apt-get install "
    "bubblewrap); Ubuntu 24.04 does not, so build it from https://github.com/containers/bubblewrap/releases"
)
_SWITCHES = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
}
"""The value that forbids user namespaces, and one that allows them."""
_SYSCTL = Path("/proc/sys")


def trial_overlay(folder: Path) -> Overlay:
    """It holds one `file`."""
    (folder / "lower").mkdir()
    (folder / "lower/file").touch()
    return Overlay.kept_in(folder, folder / "lower")


def _problem() -> str | None:
    bwrap = find_program("bwrap")
    if bwrap is None:
        return "not installed"
    if b"--overlay-src" not in subprocess.run([bwrap, "--help"], capture_output=True, check=False).stdout:
        return f"{_NEWER}. {_INSTEAD}"
    cache = Home.from_settings().cache
    try:
        with scratch_folder(cache / "rooms") as folder:
            failure = _failure(bwrap, {"/src": trial_overlay(folder)}, "rm /src/file && : >/src/new")
    except OSError as error:
        return str(as_disk_full(error) or f"cannot write to {cache}: {error.strerror}; set KFC_CACHE to another folder")
    if failure is None:
        return None
    if plain := _failure(bwrap, {}):
        return f"cannot start a sandbox ({plain}); {_allowing_namespaces()}. {_INSTEAD}"
    return (
        f"cannot mount an overlay in {cache} ({failure}); set KFC_CACHE to a folder on ext4, XFS or Btrfs, such as a "
        "container's volume, and not on NFS or another overlay. Linux must be 5.11 or later"
    )


def _failure(bwrap: str, mounts: dict[str, Mount], script: str = ":") -> str | None:
    argv = [bwrap, *sandbox_options(mounts), "--", "/bin/sh", "-c", script]
    trial = subprocess.run(argv, capture_output=True, check=False, stdin=subprocess.DEVNULL, env={}, cwd="/")
    return (one_line(readable(trial.stderr)) or f"exit status {trial.returncode}") if trial.returncode else None


def _allowing_namespaces() -> str:
    for name, (forbids, allows) in _SWITCHES.items():
        file = _SYSCTL / name.replace(".", "/")
        if file.exists() and file.read_text().strip() == forbids:
            return f"allow user namespaces with: sudo sysctl {name}={allows}"
    options = " ".join(f"--security-opt {name}=unconfined" for name in ("seccomp", "apparmor", "systempaths"))
    return f"it needs user namespaces, which a container gets with {options}"


BUBBLEWRAP = Requirement(
    "bwrap", "bubblewrap", "confines commands and builds", _problem, package_helps=lambda: not find_program("bwrap")
)
