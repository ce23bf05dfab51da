"""A Debian disk that boots with systemd and starts OpenSSH, as a user's own would."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from benchmarks.figures import Unavailable
from benchmarks.kernels import debian
from benchmarks.kernels.cache import command, kept

PACKAGES = "systemd-sysv,udev,openssh-server"
SIZE = "1G"


@dataclass(frozen=True)
class Image:
    folder: Path

    @property
    def disk(self) -> Path:
        return self.folder / "disk.raw"

    @property
    def key(self) -> Path:
        return self.folder / "key"


async def prepare(cache: Path) -> Image:
    return Image(await kept(cache / "image", _make))


async def _make(folder: Path) -> None:
    """It has no network set-up: the kernel takes its address from the command line."""
    for program in ("mmdebstrap", "fakeroot", "ssh-keygen"):
        if not shutil.which(program):
            raise Unavailable(f"the disk needs {program}; run: sudo apt-get install mmdebstrap fakeroot openssh-client")
    image = Image(folder)
    await command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "kfc-benchmark", "-f", image.key)
    archive = folder / "root.tar"
    hooks = (
        'mkdir -p -m 700 "$1/root/.ssh"',
        "upload key.pub /root/.ssh/authorized_keys",
        'echo debian >"$1/etc/hostname"',
        'echo "/dev/vda / ext4 defaults 0 0" >"$1/etc/fstab"',
        # These two describe this machine's network.
        'rm -f "$1/etc/resolv.conf" "$1/etc/apt/sources.list"',
    )
    await command(
        *("mmdebstrap", "--variant=apt", f"--include={PACKAGES}", *(f"--customize-hook={hook}" for hook in hooks)),
        *(debian.SUITE, archive, await debian.source_line(debian.SUITE)),
        cwd=folder,
    )
    # One fakeroot for both steps, so that the files keep their owners whoever runs this.
    script = f'mkdir root && tar -xpf "$1" --numeric-owner -C root && mke2fs -q -t ext4 -d root "$2" {SIZE}'
    await command("fakeroot", "sh", "-c", f"PATH=$PATH:/usr/sbin; {script}", "sh", archive, image.disk, cwd=folder)
    await command("rm", "-rf", folder / "root", archive)
