"""From what a user gives to a submission. All that is quick to check comes before the snapshot."""

import asyncio
import importlib
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from kfc import arguments, bisecting, health, travel
from kfc.inputs import Inputs, is_syzbot_bug
from kfc.progress import listener, note
from kfc.session import is_embedded
from kfc.upkeep.policy import Caps
from kfc_bus.service import blob_of
from kfc_runtime.cache import in_use
from kfc_runtime.home import Home
from kfc_runtime.settings_file import unread_settings
from kfc_schemas.defaults import out_of_range
from kfc_schemas.earlier import Backport, Earlier
from kfc_schemas.errors import BadInput
from kfc_schemas.events import CrashSubmitted
from kfc_schemas.intake import fields_in
from kfc_schemas.sizes import MAX_FILE_BYTES, in_units
from kfc_schemas.spec import Bisect, Repair, Reproduce, Target, Task, Validate, bisect_in
from kfc_schemas.values import Source
from kfc_text.showing import one_line
from kfc_workspace import links
from kfc_workspace.threads import scratch_in
from kfc_workspace.trees import TreeStore


async def prepare(
    tree: Path | str | bytes, commit: str | None, target: arguments.Kernel | arguments.Project, wanted: arguments.Task
) -> tuple[CrashSubmitted, Iterable[bytes]]:
    """Also returns the files that must be stored before the job starts."""
    is_repair, read = isinstance(wanted, arguments.Repair), target.read
    tree = tree if isinstance(tree, bytes) else str(tree)
    match target:
        case arguments.Kernel() if is_repair and is_syzbot_bug(tree):
            from kfc.syzbot_bug import fetch

            bug = await fetch(tree, target, commit)
            tree, commit, read = bug.tree, bug.commit, bug.read
        case arguments.Kernel() if not is_repair and None in (target.config, target.repro):
            doing = "bisecting a kernel" if isinstance(wanted, arguments.Bisect) else "validating a kernel patch"
            raise BadInput(f"{doing} needs --config and --repro")
    if isinstance(tree, bytes):
        raise BadInput("a syzbot mail can only be the start of a kernel's repair")
    files = await asyncio.to_thread(read)
    task = await asyncio.to_thread(_task_of, wanted, files)
    _check(files.target, task)
    task = await preflight(task, files.target)
    store = TreeStore(Home.from_settings().cache)
    if bisect := bisect_in(task):
        bisect = await bisecting.checked(store, tree, commit, bisect, files.target)
        task = bisect if isinstance(task, Bisect) else replace(task, bisect=bisect)
    if isinstance(wanted, arguments.Check):
        source, diff = await _change(store, tree, wanted.base)
        task = Validate(patch=files.keep(diff))
    else:
        patch = files.contents[task.patch] if isinstance(task, Validate) else b""
        source = await store.snapshot(tree, commit, listener(), patch=patch)
    if bisect and source.commit is None:
        raise BadInput(
            f"a job cannot have the history of {tree}: it is not tracked, or holds a key from KFC's settings"
        )
    await _note_gaps(store, source, files.target, task)
    return files.submission(source, task), files.contents.values()


async def sequel(wanted: arguments.Repair, files: Inputs, earlier: Earlier) -> Repair:
    """The checked task of a job that starts from an earlier patch."""
    if wanted.good:
        raise BadInput("a backport or a revision does not bisect")
    task = await asyncio.to_thread(_task_of, wanted, files, earlier)
    _check(files.target, task)
    task = await preflight(task, files.target)
    assert isinstance(task, Repair)
    return task


def _task_of(wanted: arguments.Task, files: Inputs, earlier: Earlier | None = None) -> Task:
    match wanted:
        case arguments.Repair(challenge=True) if files.target.effort == "quick":
            raise BadInput("--quick leaves out the challenger that --challenge asks for; give one of them")
        case arguments.Repair():
            return wanted.stored(files, files.target.kind, earlier)
        case arguments.Bisect():
            return wanted.stored()
        case arguments.Validate():
            return Validate(patch=files.add_patch(wanted.patch))
        case arguments.Check():
            # The patch comes with the snapshot.
            return Validate(patch=blob_of(b""))


def _check(target: Target, task: Task) -> None:
    for _, name, value in (*fields_in(target), *fields_in(task)):
        if problem := out_of_range(name, value):
            raise BadInput(f"{name} {problem}")
    travel.check(target)
    Caps.load()
    if unread := unread_settings():
        note(f"Note: {unread}")


async def _change(store: TreeStore, tree: str, base: str | None) -> tuple[Source, bytes]:
    from kfc_workspace import uncommitted

    cache = Home.from_settings().cache
    async with in_use(cache), scratch_in(cache / "scratch") as scratch:
        source, diff = await uncommitted.split(store, tree, scratch, listener(), base)
    if len(diff) > MAX_FILE_BYTES:
        raise BadInput(f"the change is larger than the limit of {in_units(MAX_FILE_BYTES)}")
    return source, diff


async def _note_gaps(store: TreeStore, source: Source, target: Target, task: Task) -> None:
    if store.withheld:
        names = one_line(", ".join(store.withheld), 500)
        note(f"Note: left out as credentials: {names}. If the tests need one, `git add` it.")
    if isinstance(task, Repair) and (history := (await store.open(source)).history) and history.is_partial:
        lack = "the model can read its log, but not blame lines or show old changes"
        note(f"Note: {source.origin} is a partial clone, so {lack}.")
    snapshot = store.find(source.tree_id) if target.kind == "kernel" else None
    if snapshot and (broken := await asyncio.to_thread(links.out_of_reach, snapshot.path)):
        note(f"Note: {broken}")


async def preflight(task: Task, target: Target | None = None, *, again: bool = False) -> Task:
    """With a server, the services run elsewhere, and make these checks themselves."""
    if not is_embedded():
        return task
    await asyncio.to_thread(lambda: health.require(health.local_requirements(target)))
    if not isinstance(task, Repair) or not task.traits.uses_model or (task.endpoint_checked and not again):
        return task
    # Loading it takes seconds, for which a server that embeds us must not fall silent.
    await asyncio.to_thread(importlib.import_module, "kfc_llm.client")
    from kfc_llm.settings import ModelSettings

    settings = ModelSettings.of(task)
    task = replace(task, reasoning_effort=settings.reasoning_effort)
    if task.traits.has_own_loop:
        from kfc_sandbox.codex.rounds import check

        return replace(task, model=await check(task.model), endpoint_checked=True)
    from kfc_llm.client import check_endpoint

    if not (settings.model or "").strip() and isinstance(task.earlier, Backport):
        note("No model is configured, so a fix that conflicts is not adapted. Set KFC_MODEL for that.")
        return replace(task, driver="history")
    may_do_without = task.aids.planner and not isinstance(task, Reproduce)
    if not (settings.model or "").strip() and may_do_without and await asyncio.to_thread(_has_history):
        note("No model is configured, so only the history's known fixes are tried. Set KFC_MODEL for more.")
        return replace(task, driver="history")
    wire = await check_endpoint(settings, task.tool_mode)
    return replace(task, model=wire.model, protocol=wire.protocol, endpoint_checked=True)


def _has_history() -> bool:
    from kfc_history.store import existing_store

    if store := existing_store(Home.from_settings()):
        store.close()
    return store is not None
