"""The files that a command leaves for a CI system."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from kfc.reports import junit, markdown
from kfcctl.failures import described
from kfcctl.results import Delivery, check_writable


@contextlib.contextmanager
def reporting(delivery: Delivery) -> Iterator[None]:
    """If the block ends in an error, the reports say so."""
    files = [(file, form) for file, form in ((delivery.junit, junit), (delivery.summary, markdown)) if file]
    for file, form in files:
        check_writable(file)
        _remove_earlier(file, form.OPENING.encode())
    try:
        yield
    except BaseException as error:
        for file, form in files:
            with contextlib.suppress(OSError):
                file.write_bytes(form.of_error(described(error)[1]).encode())
        raise


def _remove_earlier(file: Path, opening: bytes) -> None:
    """It would pass for this run's if we were killed, and `check` would take it for a part of the change."""
    with contextlib.suppress(OSError):
        if file.is_file() and not file.is_symlink() and file.read_bytes().startswith(opening):
            file.unlink()
