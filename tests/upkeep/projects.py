"""The demo's project, and what mends it."""

import contextlib
import os
import sys
from pathlib import Path

from kfc_bench.demo import project
from tests.support.kfcctl import PROGRAM
from tests.support.model_server import call

TARGET = ("--test-id", project.TEST_ID)
PATH = f"{Path(sys.executable).parent}:{os.defpath}"
MENDED = "if key not in self._items and len(self._items) >= self.capacity:"
MEND = call("bash", command=f"sed -i 's/if len(self._items) >= self.capacity:/{MENDED}/' cache.py")
SUBMIT = call("submit", subject="cache: evict only for a new key", explanation="An update needs no room.")
PATCH = f"""\
--- a/cache.py
+++ b/cache.py
@@ -19,3 +19,3 @@
     def put(self, key, value):
-        if len(self._items) >= self.capacity:
+        {MENDED}
             self._items.popitem(last=False)
""".encode()


def confined(script, *mounts):
    """A `kfcctl` in a mount namespace of its own."""
    script.write_text(f'#!/bin/sh\nexec bwrap --dev-bind / / --die-with-parent {" ".join(mounts)} {PROGRAM} "$@"\n')
    script.chmod(0o755)
    return script


@contextlib.contextmanager
def serving(kfcctl, *services):
    with kfcctl.started("serve", *services) as running:
        running.wait_for(lambda: '"serving"' in running.err, "the service was up")
        yield running
