"""Command lines and model replies for whole jobs on the lab's kernel."""

import shlex

from kfc_bench.demo.lab import QUICK_BOOT
from tests.support import lab
from tests.support.model_server import call


def target():
    kernel = lab.lab()
    return [kernel.tree, "--config", kernel.config, "--repro", kernel.repro, "--kernel-args", QUICK_BOOT, "--quick"]


def apply_command(name, *, reverse=False):
    return f"printf %s {shlex.quote(lab.patch(name).decode())} | patch -p1 {'-R' if reverse else ''}"


def applying(name, *, undoing=None):
    commands = [apply_command(undoing, reverse=True)] if undoing else []
    return call("bash", command=" && ".join([*commands, apply_command(name)]))


def submitting():
    return call("submit", subject="eventfd: drop the reference last", explanation="It was used after the put.")
