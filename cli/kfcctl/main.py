"""The `kfcctl` entry point."""

import atexit
import gc
import io
import itertools
import os
import sys

from kfc_schemas.errors import KfcError
from kfcctl import exits, failures, shortcuts

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Most of a short command is imports, which make many objects and no garbage. Python would search them all for
    # cycles again and again, and once more as it exits.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    sys.exit(_run(sys.argv[1:]))


def _run(words: list[str]) -> int:
    # A command line that does not parse has no options, so its words are asked.
    as_json = "--json" in itertools.takewhile("--".__ne__, words)
    try:
        if (status := shortcuts.run(words, as_json)) is None:
            from kfcctl import app

            status = app.run(words, as_json)
    except KeyboardInterrupt:
        status = exits.INTERRUPTED
    except Exception as error:
        if os.environ.get("KFC_DEBUG") and not isinstance(error, KfcError):
            sys.excepthook(type(error), error, error.__traceback__)
        return failures.failed(*failures.described(error), as_json)
    if as_json and status == exits.INTERRUPTED:
        failures.print_error(status, failures.INTERRUPTED)
    return status
