"""Which bugs of which data set a command is about."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kfc_bench.sets.common import Listing
from kfc_schemas.errors import BadInput
from kfc_text.showing import one_line
from kfcctl.render.terminal import note

_OPTIONS_OF = {"suite": (), "kbench": ("clone", "build_image", "syz_execprog"), "defects4c": ("build_image",)}


@dataclass(frozen=True, kw_only=True)
class Selection:
    data_set: str
    path: Path | None
    only: Sequence[str]
    limit: int | None
    options: dict[str, str]
    """Those that were given of `clone`, `build_image` and `syz_execprog`."""


@contextlib.asynccontextmanager
async def listed(selection: Selection) -> AsyncIterator[Listing]:
    from kfc_bench.sets import defects4c, kbench, planted
    from kfc_scraper.settings import ScraperSettings
    from kfc_scraper.web import Web

    data_set, path, options = selection.data_set, selection.path, selection.options
    if unused := [option for option in options if option not in _OPTIONS_OF[data_set]]:
        raise BadInput(f"--{unused[0].replace('_', '-')} does not go with the data set {data_set}")
    if data_set == "defects4c":
        yield _selected(defects4c.listing(path, options.get("build_image")), selection)
    elif data_set == "suite":
        if path:
            raise BadInput("the suite comes with KFC, so it takes no PATH")
        yield _selected(planted.listing(), selection)
    else:
        if path is None:
            raise BadInput("give the folder of kBench's records as PATH")
        settings = ScraperSettings.load(scraper_clone=options.get("clone"))
        given = kbench.Options(settings.scraper_clone, options.get("build_image"), options.get("syz_execprog"))
        async with Web(settings, "syzbot", note) as web:
            yield _selected(kbench.listing(path, web, given), selection)


def _selected(listing: Listing, selection: Selection) -> Listing:
    for start in selection.only:
        if not any(bug.startswith(start) for bug in listing):
            raise BadInput(f"no bug's id starts with {start}; the ids are: {one_line(', '.join(listing))}")
    bugs = [bug for bug in listing if bug.startswith(tuple(selection.only) or "")]
    if not bugs:
        raise BadInput(f"the data set {selection.data_set} has no bugs")
    return {bug: listing[bug] for bug in bugs[: selection.limit]}
