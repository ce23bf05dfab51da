"""What a guest's kernel is told on its command line, and how long its watchdogs then take to speak. Pure."""

import re

from kfc_crash.report import Report
from kfc_validator.kernel.arches import arch_of
from kfc_validator.kernel.build.options import Options

DELAYS = ("hung-task", "rcu-stall", "soft-lockup", "hard-lockup")
"""Kinds of report that a watchdog makes."""

_USUAL_STALL_SECONDS = 21
_USUAL_THRESHOLD = 10
# In the order of syzbot's, which take five times as long, so that a stall keeps its title.
_QUICK_WATCHDOGS = (
    f"rcupdate.rcu_cpu_stall_timeout={_USUAL_STALL_SECONDS} watchdog_thresh=12 workqueue.watchdog_thresh=30 "
    "sysctl.net.core.netdev_unregister_timeout_secs=30"
)
_OWN_ADDRESS = "ip=10.0.2.15::10.0.2.2:255.255.255.0::eth0:off"


def kernel_arguments(given: Options, reported: Report | None, *, users_disk: bool) -> str:
    """Watchdogs are hurried only to look for a stall: under emulation, honest work can take as long."""
    is_stall = reported is not None and (reported.kind in DELAYS or reported.title.startswith("unregister_netdevice"))
    parts = [
        _OWN_ADDRESS if users_disk else "rootfstype=ext4",
        # Hundreds of devices, which slow the boot.
        "" if given.get("LEGACY_PTYS") == "y" else "pty.legacy_count=0",
        _QUICK_WATCHDOGS if is_stall else "",
    ]
    return " ".join(filter(None, parts))


def ignored_built_in(options: Options) -> str:
    """CONFIG_CMDLINE, where a kernel would drop it for ours. A crash may need it, as it may need panic_on_warn."""
    return "" if arch_of(options).obeys_built_in_args else _built_in(options)


def _built_in(options: Options) -> str:
    return re.sub(r"\\(.)", r"\1", options.get("CMDLINE", "").removeprefix('"').removesuffix('"'))


def watchdog_delay(options: Options, arguments: str) -> int:
    """How many seconds later than usual this kernel reports a processor that is stuck."""
    values = dict(word.partition("=")[::2] for word in f"{_built_in(options)} {arguments}".split())

    def number(*texts: str | None) -> int:
        return next((int(text) for text in texts if text and text.isdecimal()), 0)

    stall = number(values.get("rcupdate.rcu_cpu_stall_timeout"), options.get("RCU_CPU_STALL_TIMEOUT"))
    lockup = 2 * number(values.get("watchdog_thresh"), str(_USUAL_THRESHOLD))
    return max(stall, lockup, _USUAL_STALL_SECONDS) - _USUAL_STALL_SECONDS
