"""The demo's kernel for tests, and patches that earn each verdict.

Trees and base builds stay in KFC_TEST_CACHE between runs. It defaults to the product's own cache, so the demo and
the tests share one base build.
"""

import asyncio
import difflib
import functools
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kfc_bench.demo.lab import BUGGY_FILE, prepare
from kfc_runtime.home import Home

CACHE = Path(os.environ.get("KFC_TEST_CACHE") or Path.home() / ".cache/kfc").expanduser().resolve()

# The same on every machine, and safe on a virtual host whose KVM is broken.
os.environ["KFC_ACCEL"] = "tcg"

KERNEL_TIMEOUT = 3600
"""For `pytest.mark.timeout`: whichever test comes first builds the kernel."""

TITLE = "KASAN: use-after-free Read in eventfd_release"

QUIET_REPRO = b"#include <sys/eventfd.h>\nint main(void) { return eventfd(0, 0) < 0; }\n"

_PUT = "\twake_up_poll(&ctx->wqh, EPOLLHUP);\n\teventfd_ctx_put(ctx);\n"
_DRAIN = "\t\tctx->count = 0;\n\t\tspin_unlock_irq(&ctx->wqh.lock);\n\t}\n"
_IDA = "static DEFINE_IDA(eventfd_ida);\n"
_FLAGS_CHECK = "\tif (flags & ~EFD_FLAGS_SET)\n"

FIX = [(_PUT, "\twake_up_poll(&ctx->wqh, EPOLLHUP);\n"), (_DRAIN, _DRAIN + "\teventfd_ctx_put(ctx);\n")]

EDITS = {
    "right-fix": FIX,
    "no-op": [(_IDA, "/* Hands out the ids that fdinfo shows. */\n" + _IDA)],
    "does-not-compile": [(_PUT, _PUT.replace("put(ctx)", "put(context)"))],
    "breaks-boot": [
        *FIX,
        (
            _IDA,
            _IDA + '\nstatic int __init eventfd_init(void)\n{\n\tpanic("eventfd: no ids");\n}\n'
            "core_initcall(eventfd_init);\n",
        ),
    ],
    "another-crash": [*FIX, ("\tif (pending) {\n", "\tif (WARN_ON(pending)) {\n")],
    "blocks-quietly": [
        (_FLAGS_CHECK, "\tif (count == 3 && schedule_timeout_killable(3600 * HZ))\n\t\treturn -EINTR;\n" + _FLAGS_CHECK)
    ],
    "masks-symptom": [("\tkfree(ctx);\n", "")],
    "breaks-feature": [(_FLAGS_CHECK, "\tif (flags & (~EFD_FLAGS_SET | EFD_SEMAPHORE))\n")],
}
"""Exact replacements in BUGGY_FILE, as (old, new)."""


def home(state):
    return Home(Path(state), CACHE)


@functools.cache
def lab():
    """Callable with or without a running event loop."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: asyncio.run(prepare(home(CACHE), print))).result()


def faulty_line():
    """The line of BUGGY_FILE that uses the freed object."""
    return (lab().tree / BUGGY_FILE).read_text().split("\n").index("\tif (pending) {") + 2


def patch(name):
    return diff_of(BUGGY_FILE, EDITS[name])


def diff_of(path, edits):
    before = after = (lab().tree / path).read_text()
    for old, new in edits:
        assert after.count(old) == 1, f"{old!r} must occur once in {path}"
        after = after.replace(old, new)
    lines = difflib.unified_diff(before.splitlines(True), after.splitlines(True), f"a/{path}", f"b/{path}")
    return f"diff --git a/{path} b/{path}\n{''.join(lines)}".encode()
