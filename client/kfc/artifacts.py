"""A job as a folder of files: its result, and everything that led to it. docs/commands.md gives the layout."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from kfc.result import Result
from kfc.session import Session
from kfc_schemas.address import Record
from kfc_schemas.errors import BadInput
from kfc_schemas.events import CodexEvent, PatchSubmitted, ValidationDone
from kfc_schemas.job import Attempt, Job
from kfc_schemas.project import CommandRun, ProjectBaseline
from kfc_schemas.values import Blob
from kfc_schemas.wording import iso_time

MANIFEST = "run_manifest.json"

Artifact = tuple[str, bytes | Blob]

_SUFFIXES = {"diff": ".diff", "findings": ".json", "repro": ".c", "regression": ".c", "config": ".txt"}
_LEFT_OUT = ("dump",)
"""A guest's memory is too large to copy unasked."""


def check_folder(folder: Path) -> None:
    existing = next(place for place in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(place))
    if not existing.is_dir():
        raise BadInput(f"cannot write to {folder}: {existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise BadInput(f"cannot write to {folder}: permission denied")


def set_apart(folder: Path) -> None:
    """For a folder within a project: git, and so later jobs, must not take what it holds for the project's files."""
    if (folder / MANIFEST).exists():
        return
    if folder.exists() and any(folder.iterdir()):
        raise BadInput(f"{folder} is inside the project and holds other files; choose a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")


def record_as_json(record: Record) -> dict[str, Any]:
    """`address` is the NATS subject; `subject` is taken by a patch's own."""
    address = record.address.subject(record.job)
    envelope = {"job": record.job, "seq": record.seq, "at": iso_time(record.at), "address": address}
    return {**msgspec.to_builtins(record.event), **envelope}


async def write(session: Session, job: Job, patch: bytes | None, folder: Path) -> None:
    records = [record async for record in session.bus.log.read(job.id) if record.seq <= job.last_seq]
    _remove_earlier_export(folder)
    digests = {}
    for name, content in _artifacts(replace(await Result.of(session, job), patch=patch), records):
        data = await session.bus.blobs.get(content) if isinstance(content, Blob) else content
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
        digests[name] = hashlib.sha256(data).hexdigest()
    (folder / MANIFEST).write_bytes(_json(_manifest(job, digests)))


def _remove_earlier_export(folder: Path) -> None:
    """Or another job's patch would pass for this one's. A file that was edited since is not ours to remove."""
    try:
        listed = dict(json.loads((folder / MANIFEST).read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return
    for name, digest in listed.items():
        path = folder / name
        is_inside = path.resolve().is_relative_to(folder.resolve()) and path.is_file()
        if is_inside and hashlib.sha256(path.read_bytes()).hexdigest() == digest:
            path.unlink()
            for parent in Path(name).parents[:-1]:
                if not any((folder / parent).iterdir()):
                    (folder / parent).rmdir()


def _artifacts(result: Result, records: Sequence[Record]) -> Iterator[Artifact]:
    job, patch = result.state, result.patch
    extra = {"patch_validation_passed": result.passed, "fault_locations": _locations(job)}
    yield "result.json", _json(result.as_json() | extra)
    yield "baseline.json", _json(job.baseline)
    yield "events.jsonl", _lines([record_as_json(record) for record in records])
    if patch is not None:
        yield "patch.diff", patch
    if result.reproducer is not None:
        yield "reproducer.c", result.reproducer
    for number, candidate in enumerate(job.candidates, 1):
        yield f"search/program-{number}.c", candidate.ran.program
        yield f"search/program-{number}.json", _json(candidate.ran)
        yield from _blobs("search", candidate.ran.run, f"program-{number}")
    yield from _blobs("input", job.spec.target)
    yield from _blobs("baseline", job.baseline and job.baseline.evidence)
    for attempt in job.conversations:
        yield from _attempt(job, attempt, records)
    for record in records:
        match event := record.event:
            case PatchSubmitted() if not event.confirmation:
                yield f"attempts/{event.attempt}/round-{event.round}/raw.diff", event.diff
    for submission in job.submissions:
        folder = f"attempts/{submission.patch.attempt}/round-{submission.patch.round}"
        yield from _validation(folder, submission.validation)
        if submission.review:
            yield f"{folder}/review.json", _json(submission.review)
        for number, comparison in enumerate(submission.comparisons, 1):
            yield (
                f"{folder}/program-{number}.{'c' if job.spec.target.kind == 'kernel' else 'sh'}",
                comparison.done.program,
            )
            yield f"{folder}/program-{number}.json", _json(comparison.done)
        if submission.confirmation:
            yield from _validation(f"{folder}/confirmation", submission.confirmation)


def _attempt(job: Job, attempt: Attempt, records: Sequence[Record]) -> Iterator[Artifact]:
    folder = f"challenges/{-attempt.number}" if attempt.challenge else f"attempts/{attempt.number}"
    folder = "search" if attempt is job.search else folder
    orders = [(turn.request.step, turn.request.codex) for turn in attempt.turns if turn.request.codex]
    for step, order in orders:
        yield f"{folder}/round-{step}/prompt.txt", _text(order.prompt)
    if (brief := job.brief_of(attempt.number)) and attempt.turns:
        yield (
            f"{folder}/prompt.txt",
            _text(orders[0][1].prompt if orders else f"{brief.system}\n\n{brief.task}"),
        )
        yield f"{folder}/turns.jsonl", _lines(attempt.turns)
    said = [r for r in records if isinstance(r.event, CodexEvent) and r.event.attempt == attempt.number]
    if said:
        yield f"{folder}/codex.jsonl", _lines([record_as_json(record) for record in said])
    for result in (result for turn in attempt.turns for result in turn.results):
        if result.full_output:
            yield f"{folder}/step-{result.step}-call-{result.index + 1}.log", result.full_output
    if attempt.diff and attempt.number > 0:
        yield f"{folder}/workspace.diff", attempt.diff


def _validation(folder: str, validation: ValidationDone) -> Iterator[Artifact]:
    yield f"{folder}/validation.json", _json(validation)
    yield from _blobs(folder, validation.evidence)


def _blobs(folder: str, value: Any, *path: str) -> Iterator[Artifact]:
    """Each is named by the fields that lead to it."""
    match value:
        case Blob():
            name = "-".join(path)
            yield f"{folder}/{'applied' if name == 'diff' else name}{_SUFFIXES.get(name, '.log')}", value
        case CommandRun():
            yield f"{folder}/{path[-1]}-{value.stage}.log", value.output
        case msgspec.Struct():
            for field in value.__struct_fields__:
                if field not in _LEFT_OUT:
                    yield from _blobs(folder, getattr(value, field), *path, field)
        case tuple():
            for number, item in enumerate(value, 1):
                yield from _blobs(folder, item, *path, f"{number:02}")


def _project_baseline(job: Job) -> ProjectBaseline:
    evidence = job.baseline and job.baseline.evidence
    return evidence if isinstance(evidence, ProjectBaseline) else ProjectBaseline()


def _locations(job: Job) -> list[dict[str, Any]]:
    places = _project_baseline(job).locations
    return [{"rank": rank, **msgspec.to_builtins(place)} for rank, place in enumerate(places, 1)]


def _manifest(job: Job, files: dict[str, str]) -> dict[str, Any]:
    from importlib.metadata import version

    baseline = _project_baseline(job)
    return {
        "job": job.id,
        "kfc_version": version("kfc"),
        "submitted_at": iso_time(job.submitted_at),
        "source": job.spec.source,
        "target": job.spec.target,
        "task": job.spec.task,
        "plan": baseline.plan,
        "environment": baseline.environment,
        "fault_locations": _locations(job),
        "digests": {
            "source": job.spec.source.tree_id,
            "plan": baseline.plan_digest or None,
            "environment": baseline.environment and baseline.environment.digest,
            "patch": files.get("patch.diff"),
        },
        "files": dict(sorted(files.items())),
    }


def _text(text: str) -> bytes:
    return f"{text}\n".encode(errors="backslashreplace")


def _json(value: Any) -> bytes:
    return _text(json.dumps(msgspec.to_builtins(value), indent=2))


def _lines(values: Sequence[Any]) -> bytes:
    return b"".join(_text(json.dumps(msgspec.to_builtins(value))) for value in values)
