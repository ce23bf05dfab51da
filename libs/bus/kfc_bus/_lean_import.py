"""Loads nats-py without modules that it can do without, and that would make a short command half as slow again.

It wants aiohttp only for WebSocket URLs, and the packages' metadata only to tell the server its own version.
"""

import sys
import threading

# Another thread might ask for the metadata while it is hidden.
_needless = {"aiohttp", "importlib.metadata"} if threading.active_count() == 1 else {"aiohttp"}
_hidden = _needless - sys.modules.keys()
sys.modules.update(dict.fromkeys(_hidden))  # type: ignore[arg-type]
try:
    import nats  # noqa: F401
finally:
    for _name in _hidden:
        del sys.modules[_name]
