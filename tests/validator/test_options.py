import gzip

import pytest

from kfc_schemas.errors import BadInput
from kfc_validator.kernel.build.options import over, request_for

FRAGMENT = '# Mine\nCONFIG_KASAN=y\nCONFIG_FOO=m\n# CONFIG_SMP is not set\nCONFIG_CMDLINE="a # b"\n'
FULL = (
    'CONFIG_X86=y\nCONFIG_HAVE_PCI=y\nCONFIG_64BIT=y\nCONFIG_KERNEL_XZ=y\nCONFIG_SYSTEM_TRUSTED_KEYS="debian/x.pem"\n'
)


def request(text, **options):
    data = text if isinstance(text, bytes) else text.encode()
    return request_for(data, **({"disk_image": False, "has_pahole": True} | options))


@pytest.mark.parametrize(
    "saved",
    [
        FRAGMENT,
        FRAGMENT.replace("\n", "\r\n"),
        FRAGMENT.encode("utf-8-sig"),
        FRAGMENT.encode("utf-16"),
        gzip.compress(FRAGMENT.encode()),
        FRAGMENT.rstrip(),
        FRAGMENT.replace("CONFIG_KASAN=y", "  CONFIG_KASAN = y  # the detector"),
        "CONFIG_KASAN=n\n" + FRAGMENT,
    ],
)
def test_a_config_reads_the_same_however_it_was_saved(saved):
    assert request(saved).given == {"KASAN": "y", "FOO": "y", "SMP": "n", "CMDLINE": '"a # b"'}


def test_a_fragment_gets_a_floor_that_it_can_overrule():
    asked = request(FRAGMENT + "CONFIG_SLAB=y\n")
    assert (asked.is_fragment, asked.modules_built_in) == (True, 1)
    merged = over({"SLOB": "y", "EMBEDDED": "y"}, asked.wanted)
    assert [merged.get(name) for name in ("SMP", "DEBUG_KERNEL", "SLAB", "SLUB", "SLOB")] == ["n", "y", "y", None, "n"]


def test_a_full_config_gets_only_what_the_guest_needs_and_all_of_it_is_recorded():
    asked = request(
        FULL + "# CONFIG_VIRTIO_NET is not set\nCONFIG_KMSAN=y\nCONFIG_DEBUG_INFO_BTF=y\n", has_pahole=False
    )
    assert not asked.is_fragment
    assert "SMP" not in asked.wanted
    resolved = {name: value for name, value in asked.wanted.items() if name not in ("KMSAN", "HAVE_PCI")}
    added = set(asked.added(resolved))
    assert {"CONFIG_VIRTIO_NET=y", 'CONFIG_SYSTEM_TRUSTED_KEYS=""', "# CONFIG_DEBUG_INFO_BTF is not set"} <= added
    assert not {"CONFIG_64BIT=y", "CONFIG_IP_PNP=y"} & added
    assert asked.dropped(resolved) == ("CONFIG_KMSAN=y",)
    assert asked.unmet(resolved) == ()
    assert asked.unmet(resolved | {"PCI": "n"}) == ("CONFIG_PCI=y",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CONFIG_RISCV=y\nCONFIG_64BIT=y\n", "CONFIG_RISCV=y, and KFC builds only x86-64 and arm64"),
        ("CONFIG_ARM64=y\nCONFIG_CPU_BIG_ENDIAN=y\n", "CONFIG_CPU_BIG_ENDIAN=y"),
        ("CONFIG_ARM64=y\nCONFIG_X86=y\n", "both CONFIG_X86=y and CONFIG_ARM64=y"),
        ("CONFIG_X86=y\nCONFIG_X86_32=y\n", "only x86-64"),
        ("# CONFIG_64BIT is not set\n", "only x86-64"),
        ("CONFIG_BUG=y\nint main(void)\n", "line 2 is not a CONFIG_ option: 'int main"),
        ("# nothing\n", "holds no CONFIG_ option"),
    ],
)
def test_a_config_that_cannot_work_is_refused(text, message):
    with pytest.raises(BadInput, match=message):
        request(text)
