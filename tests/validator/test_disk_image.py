"""A user's own disk image and key. Its kernel needs more options, so this also seeds one real base from another."""

import hashlib
import re
import shutil
import subprocess
from pathlib import Path

import asyncssh
import pytest

from kfc_runtime.process import require_program
from kfc_schemas.errors import BadInput
from kfc_schemas.spec import GuestImage, RunPolicy
from tests.support import lab
from tests.validator.jobs import Job

pytestmark = [pytest.mark.kernel, pytest.mark.timeout(lab.KERNEL_TIMEOUT), pytest.mark.usefixtures("kernel")]

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc
echo mine > /written-while-booting
exec dropbear -F -r /etc/host_key
"""
# Crashes only in this image, only on a disk that no earlier run has written to, and only the first time round.
REPRO = b"""
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>
int main(void)
{
	if (access("/written-while-booting", F_OK) || open("/ran", O_CREAT | O_EXCL, 0600) < 0)
		return 1;
	sync();
	return close(eventfd(3, EFD_SEMAPHORE));
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my, images")
    root = folder / "root"
    for name in ("bin", "sbin", "dev", "proc", "etc", "root/.ssh"):
        (root / name).mkdir(parents=True)
    for name in ("busybox", "dropbear"):
        program = shutil.copy(require_program(name), root / "bin")
        linked = subprocess.run(["ldd", program], capture_output=True, text=True, check=False).stdout
        for library in map(Path, re.findall(r"(/\S+) \(0x", linked)):
            (root / library.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
            shutil.copy(library, root / library.relative_to("/"))
    (root / "sbin/init").write_text(INIT)
    (root / "sbin/init").chmod(0o755)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    subprocess.run(["dropbearkey", "-t", "ed25519", "-f", root / "etc/host_key"], check=True, capture_output=True)
    for name in ("other-key", "key"):
        key = asyncssh.generate_private_key("ssh-rsa")
        key.write_private_key(folder / name)
    key.write_public_key(root / "root/.ssh/authorized_keys")
    # In a user namespace, so that the image's files belong to root whoever runs the tests.
    mkfs = ["unshare", "--map-root-user", require_program("mke2fs"), "-qt", "ext4", "-d", root, "disk.img", "64M"]
    subprocess.run(mkfs, cwd=folder, check=True)
    return folder


async def job_with(folder, key):
    image = GuestImage(path=str(folder / "disk.img"), key_path=str(folder / key))
    return await Job.on_lab(image=image, repro=REPRO, policy=RunPolicy(baseline_runs=3, baseline_seconds=10))


async def test_every_run_gets_a_fresh_disk_and_the_image_is_never_written(folder):
    before = hashlib.sha256((folder / "disk.img").read_bytes()).digest()
    done = await (await job_with(folder, "key")).baseline()
    assert (done.title, done.evidence.crashes) == (lab.TITLE, 3)
    assert "CONFIG_IP_PNP=y" in done.evidence.added_options
    assert hashlib.sha256((folder / "disk.img").read_bytes()).digest() == before


async def test_the_wrong_key_is_named_as_the_cause(folder):
    with pytest.raises(BadInput, match="refuses the SSH key for the user root"):
        await (await job_with(folder, "other-key")).baseline()
