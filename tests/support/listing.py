"""The job list, for tests that have a log and no session."""

import contextlib

from kfc_bus.catalog import Catalog


async def list_jobs(log, checkpoint_file):
    with contextlib.closing(Catalog(log, checkpoint_file)) as catalog:
        return [summary async for summary in catalog.each()]
