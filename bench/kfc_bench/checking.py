"""What `bench check` does."""

from kfc.session import is_embedded
from kfc_bench import machine
from kfc_bench.selecting import Selection, listed
from kfc_schemas.project import ProjectTarget
from kfcctl.render.terminal import note, say, say_json


async def check(selection: Selection, as_json: bool) -> None:
    lack = machine.lack(ProjectTarget() if selection.data_set == "defects4c" else None)
    async with listed(selection) as listing:
        obstacles = {bug: entry.obstacle() or lack for bug, entry in listing.items()}
    runnable = sum(reason is None for reason in obstacles.values())
    if as_json:
        bugs = [{"id": bug, "runnable": reason is None, "reason": reason} for bug, reason in obstacles.items()]
        say_json({"data_set": selection.data_set, "runnable": runnable, "bugs": bugs})
    else:
        width = max(map(len, obstacles))
        for bug, reason in obstacles.items():
            say(f"{bug:<{width}}  {f'no: {reason}' if reason else 'yes'}")
        say(f"{runnable} of {len(obstacles)} can be built and run, as far as can be told without fetching them")
    if not is_embedded():
        note("The server's validators would build these, so this machine's tools were not checked.")
