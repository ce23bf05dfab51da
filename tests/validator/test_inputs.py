"""Bad input is refused before any kernel is built."""

import gzip
import struct
import subprocess

import asyncssh
import pytest

from kfc_runtime.home import Home
from kfc_schemas.errors import BadInput
from kfc_schemas.spec import GuestImage
from kfc_validator.kernel.build.programs import compile_program
from kfc_validator.kernel.vm.accelerator import choose
from kfc_validator.kernel.vm.disk import root_device
from kfc_validator.storage import Storage
from kfc_workspace.trees import TreeStore
from tests.validator.jobs import Job

PROGRAM = "#include <math.h>\nint main(int n, char **v) { return sqrt(49 * n); }\n"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """Shared, so that the guest's own programs are compiled once."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def refusal(tmp_path, cache):
    async def refusal(**target):
        (tmp_path / "tree").mkdir()
        (tmp_path / "tree/Makefile").write_text("all:\n")
        home = Home(tmp_path / "state", cache)
        job = Job(home, await TreeStore(home.cache).snapshot(str(tmp_path / "tree")), **target)
        with pytest.raises(BadInput) as refused:
            await job.baseline()
        assert "\n" not in str(refused.value)
        return str(refused.value)

    return refusal


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (
            {"repro": b"int main() {\n return x; }"},
            "the reproducer does not compile: reproducer.c:2:9: error: 'x' undecl",
        ),
        ({"repro": b"r0 = eventfd2(0x3, 0x1)\nclose(r0)\n"}, "a syz program must be turned into C"),
        ({"repro": b"\x7fELF\x02"}, "is a damaged program"),
        ({"repro": b'#include "/etc/hostname"\n'}, "No such file"),
        ({"regression": b"int main() { missing(); }"}, "the regression program does not compile: "),
        ({"config": b"CONFIG_RISCV=y\n"}, "only x86-64"),
        ({}, "not a Linux kernel for x86: it has no Kconfig"),
    ],
)
async def test_bad_files(refusal, target, message):
    assert message in await refusal(**target)


@pytest.mark.parametrize(
    ("key", "message"), [("key", "no file system"), ("key.pub", "private key"), ("no", "cannot read")]
)
async def test_bad_images_and_keys(refusal, tmp_path, key, message):
    pair = asyncssh.generate_private_key("ssh-ed25519")
    pair.write_private_key(tmp_path / "key")
    pair.write_public_key(tmp_path / "key.pub")
    (tmp_path / "image").write_bytes(gzip.compress(bytes(1 << 20)))
    assert message in await refusal(image=GuestImage(path=str(tmp_path / "image"), key_path=str(tmp_path / key)))


async def test_an_unknown_accelerator(refusal, monkeypatch):
    monkeypatch.setenv("KFC_ACCEL", "hvf")
    assert "KFC_ACCEL" in await refusal()


@pytest.mark.parametrize(
    "saved",
    [
        PROGRAM.replace("\n", "\r\n").encode("utf-8-sig"),
        PROGRAM.encode("utf-16"),
        gzip.compress(PROGRAM.encode()),
        b"/* caf\xe9 */" + PROGRAM.rstrip().encode(),
    ],
)
async def test_a_program_compiles_however_it_was_saved(tmp_path, saved):
    program = tmp_path / "program"
    program.write_bytes(await compile_program(Storage(tmp_path / "cache"), "reproducer", saved))
    program.chmod(0o700)
    assert subprocess.run([program], check=False).returncode == 7


def test_the_root_is_the_largest_linux_partition():
    entries = [(0x83, 100), (0x82, 9000), (0x83, 5000), (0, 0)]
    mbr = bytes(446) + b"".join(struct.pack("<4xB7xI", *entry) for entry in entries) + b"\x55\xaa"
    assert root_device(mbr) == "/dev/vda3"
    header = (b"EFI PART".ljust(72, b"\0") + struct.pack("<QII", 2, 128, 128)).ljust(512, b"\0")
    table = b"".join(struct.pack("<16s16xQQ80x", b"kind", *span) for span in [(34, 99), (100, 9999)])
    assert root_device(mbr + header + table) == "/dev/vda2"


@pytest.mark.parametrize(("works", "chosen"), [(True, "kvm"), (False, "tcg")])
async def test_kvm_is_chosen_by_one_probe_whose_answer_is_kept(tmp_path, works, chosen):
    probes = []

    async def probe():
        probes.append(works)
        return works

    device = tmp_path / "device"
    assert await choose("auto", tmp_path, probe, device) == "tcg"
    device.touch()
    assert await choose("tcg", tmp_path, probe, device) == "tcg"
    assert not probes
    assert [await choose("auto", tmp_path, probe, device) for _ in range(2)] == [chosen] * 2
    assert len(probes) == 1
