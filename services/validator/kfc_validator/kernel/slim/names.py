"""From the names in a reproducer to the files that answer to them: file systems, devices, link kinds, protocols."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from posixpath import basename

from kfc_validator.kernel.slim.kbuild import Build
from kfc_validator.kernel.slim.kconfig import Read

# The names by which the kernel would load a module, and those that code registers.
_ALIAS = re.compile(r'^MODULE_ALIAS\w*\([^")]*"(?:devname:)?([^"]+)"', re.MULTILINE)
_REGISTERED = re.compile(
    r"struct (?:file_system_type|miscdevice|rtnl_link_ops|genl_family|Qdisc_ops|tcf_proto_ops|tc_action_ops|key_type"
    r"|nft_expr_type|xt_match|xt_target|xt_table|tcp_congestion_ops|tcp_ulp_ops|af_alg_type|net_proto_family"
    r"|inet_protosw)\s[^;(){}=]*=\s*\{([^;]*);"
)
_FIELD = re.compile(r'\.(?:name|nodename|kind|id|family|protocol)\s*=\s*(?:"([^"]+)"|([A-Z]\w+))')
_NETLINK = re.compile(r"netlink_kernel_create\([^,]+,\s*(NETLINK_\w+)")
_MODULE_PREFIX = re.compile(r"^(sch|cls|act|em|xt|nft|af|algif|tcp)_")

_LITERAL = re.compile(r'"((?:[^"\\\n]|\\.)*)"')
_CONSTANT = re.compile(r"\b(?:[AP]F|IPPROTO|NETLINK)_\w+")
_SOCKET_CALL = re.compile(r"socket(?:pair)?\s*[(,]\s*(\w+)\s*,[^,;]+,\s*(\w+)")
_NUMBERS = {
    "AF": "include/linux/socket.h",
    "IPPROTO": "include/uapi/linux/in.h",
    "NETLINK": "include/uapi/linux/netlink.h",
}
_PROTOCOLS = {"AF_INET": "IPPROTO", "AF_INET6": "IPPROTO", "AF_NETLINK": "NETLINK"}
_MAX_FILES_PER_NAME = 4

# A guest has no such hardware, so these devices come from drivers that make them up, which no stack need name.
_VIRTUAL_HARDWARE = {
    "raw_gadget": "USB_DUMMY_HCD",
    "video radio vbi swradio media cec v4l_subdev": "VIDEO_VIVID VIDEO_VIMC VIDEO_VIM2M VIDEO_VICODEC",
    "dri fb": "DRM_VKMS DRM_VGEM FB_VIRTUAL",
    "snd dsp audio midi dmmidi mixer sequencer": "SND_DUMMY SND_ALOOP SND_VIRMIDI SND_PCM_OSS SND_SEQUENCER_OSS",
    "nl80211": "MAC80211_HWSIM",
    "nl802154": "IEEE802154_HWSIM",
    "kvm": "KVM_INTEL KVM_AMD",
    "nullb": "BLK_DEV_NULL_BLK",
    "ram": "BLK_DEV_RAM",
    "input": "INPUT_EVDEV INPUT_MOUSEDEV",
    "tty vcs vcsa": "VT",
}


@dataclass(frozen=True)
class Names:
    files: dict[str, set[str]]
    system_calls: list[str]
    """The files that define one."""

    def files_for(self, names: set[str]) -> set[str]:
        """A name that many files answer to is a common word."""
        found = (self.files.get(name, ()) for name in names)
        return {path for paths in found if len(paths) <= _MAX_FILES_PER_NAME for path in paths}


def read_names(read: Read, build: Build) -> Names:
    names = Names(defaultdict(set), [])
    for path in build.files:
        text = read(path)
        if "\nSYSCALL_DEFINE" in text:
            names.system_calls.append(path)
        for name in _provided(text):
            names.files[_plain(name)].add(path)
    for module in filter(build.modules.get, build.modules):
        source = f"{module.removesuffix('.o')}.c" if module.endswith(".o") else f"{module}/Makefile"
        if (name := _plain(_MODULE_PREFIX.sub("", basename(module).removesuffix(".o")))) not in names.files:
            names.files[name].add(source)
    return names


def mentioned(program: str, read: Read) -> set[str]:
    """Of a program in C or syz. Only whole strings count, since messages are full of common words."""
    code = re.sub(r"/\*.*?\*/", "", program, flags=re.DOTALL)
    strings = [re.split(r"\\0|\\x00", text)[0] for text in _LITERAL.findall(code) + re.findall(r"'([^'\n]{2,})'", code)]
    constants = _CONSTANT.findall(code)
    numbers = {kind: _constants(kind, read(path)) for kind, path in _NUMBERS.items()}
    for family, protocol in _SOCKET_CALL.findall(re.sub(r"\$\w+", "", code)):
        family = numbers["AF"].get(_number(family), family.replace("PF_", "AF_"))
        constants += [family, numbers.get(_PROTOCOLS.get(family, ""), {}).get(_number(protocol), "")]
    # Such a string is for perror.
    calls = set(re.findall(r"__NR_(\w+)", code) + re.findall(r"(\w+)\(", code))
    return as_names([text for text in strings if text not in calls] + constants)


def as_names(strings: list[str]) -> set[str]:
    """`/dev/net/tun` gives itself and its parts, and `/dev/loop%d` or `team0` also their stems."""
    devices = [path for text in strings for path in re.findall(r"/dev/([\w/%#.-]+)", text)]
    words = [*strings, *devices, *(part for path in devices for part in path.split("/"))]
    return {_plain(name) for word in words for name in (word, re.sub(r"(\d+|%\w+|#)$", "", word)) if len(name) > 1}


def virtual_hardware(names: set[str]) -> set[str]:
    rows = _VIRTUAL_HARDWARE.items()
    return {option for devices, options in rows if names.intersection(devices.split()) for option in options.split()}


def _provided(text: str) -> Iterator[str]:
    if "MODULE_ALIAS" in text:
        yield from _ALIAS.findall(text)
    if "netlink_kernel_create" in text:
        yield from _NETLINK.findall(text)
    for body in _REGISTERED.findall(text):
        for literal, constant in _FIELD.findall(body):
            defined = constant and re.search(rf'#define\s+{constant}\s+"([^"]+)"', text)
            yield literal or (defined[1] if defined else constant)


def _plain(name: str) -> str:
    return re.sub("^pf_", "af_", name.lower().replace("-", "_"))


def _constants(kind: str, header: str) -> dict[int | None, str]:
    return {int(value): name for name, value in reversed(re.findall(rf"\b({kind}_\w+)[\s=]+(\d+)\b", header))}


def _number(text: str) -> int | None:
    found = re.fullmatch(r"(0x[0-9a-f]+|[1-9]\d*)[ul]*", text, re.IGNORECASE)
    return int(found[1], 0) if found else None
