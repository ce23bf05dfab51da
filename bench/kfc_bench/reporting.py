"""What `bench report` does."""

from pathlib import Path

import msgspec

from kfc.session import Session, open_session
from kfc_bench.ledger import Ledger, open_ledger
from kfc_bench.report import figures, page
from kfc_bench.report.figures import Report
from kfc_bench.report.outcomes import outcome_of
from kfc_schemas.errors import BadInput
from kfcctl.render.terminal import note, say, say_json
from kfcctl.results import check_writable


async def report(name: str, file: Path, as_json: bool) -> None:
    check_writable(file)
    async with open_session() as session:
        await publish(session, await open_ledger(session.bus.log, name), file, as_json)


async def publish(session: Session, ledger: Ledger, file: Path, as_json: bool) -> Report:
    if ledger.started is None:
        raise BadInput(f"the run {ledger.name} has only been fetched; run it without --fetch-only")
    outcomes = [await outcome_of(ledger, slot, session.bus.blobs) for slot in ledger.slots()]
    made = figures.report(ledger.name, ledger.opened.data_set, ledger.started, outcomes)
    file.write_text(page.html(made), encoding="utf-8", errors="backslashreplace")
    if as_json:
        say_json(msgspec.to_builtins(made) | {"page": str(file)})
    else:
        say(page.text(made))
    note(f"Wrote the report to {file}")
    return made
