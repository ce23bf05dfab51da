"""Which bugs of which data set are asked for, and which of them this machine can run."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace

from kfc import health
from kfc.client import Client
from kfc.progress import note
from kfc.session import is_embedded
from kfc_bench.sets import defects4c, kbench, planted
from kfc_bench.sets.common import Listing, Selection
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.project import ProjectTarget
from kfc_scraper.settings import ScraperSettings
from kfc_scraper.web import Web
from kfc_text.showing import one_line

_OPTIONS_OF = {"suite": (), "kbench": ("clone", "build_image", "syz_execprog"), "defects4c": ("build_image",)}


async def check(client: Client, selection: Selection) -> dict[str, str | None]:
    """For each bug, why it cannot be built and run, or None. Nothing is fetched."""
    with client.scope():
        lack = None
        try:
            health.require(health.local_requirements(project_target(selection)))
        except InfrastructureError as error:
            lack = str(error)
        async with listed(selection) as listing:
            if not is_embedded():
                note("The server's validators would build these, so this machine's tools were not checked.")
            return {bug: entry.obstacle() or lack for bug, entry in listing.items()}


def project_target(selection: Selection) -> ProjectTarget | None:
    """What stands for all the bugs where tools are checked. None stands for a kernel."""
    return ProjectTarget() if selection.data_set == "defects4c" else None


@contextlib.asynccontextmanager
async def listed(selection: Selection) -> AsyncIterator[Listing]:
    data_set, path = selection.data_set, selection.path
    for option in _OPTIONS_OF["kbench"]:
        if getattr(selection, option) and option not in _OPTIONS_OF[data_set]:
            raise BadInput(f"--{option.replace('_', '-')} does not go with the data set {data_set}")
    if data_set == "defects4c":
        yield _selected(defects4c.listing(path, selection.build_image), selection)
    elif data_set == "suite":
        if path:
            raise BadInput("the suite comes with KFC, so it takes no PATH")
        yield _selected(planted.listing(), selection)
    else:
        if path is None:
            raise BadInput("give the folder of kBench's records as PATH")
        settings = ScraperSettings.load(scraper_clone=selection.clone or None)
        async with Web(settings, "syzbot", note) as web:
            yield _selected(kbench.listing(path, web, replace(selection, clone=settings.scraper_clone)), selection)


def _selected(listing: Listing, selection: Selection) -> Listing:
    for start in selection.only:
        if not any(bug.startswith(start) for bug in listing):
            raise BadInput(f"no bug's id starts with {start}; the ids are: {one_line(', '.join(listing))}")
    bugs = [bug for bug in listing if bug.startswith(tuple(selection.only) or "")]
    if not bugs:
        raise BadInput(f"the data set {selection.data_set} has no bugs")
    return {bug: listing[bug] for bug in bugs[: selection.limit]}
